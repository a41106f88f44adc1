"""Writes sobel.onnx, an edge detector for 640 × 480 RGBA with channels first, and shapes.png to try."""

import numpy as np
import onnx
from onnx import numpy_helper, parser
from PIL import Image, ImageDraw

model = parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 21]>
    sobel (float[1,4,480,640] image) => (float[1,1,478,638] edges) {
        gx = Conv(image, across)
        gy = Conv(image, down)
        gx2 = Mul(gx, gx)
        gy2 = Mul(gy, gy)
        sum = Add(gx2, gy2)
        edges = Sqrt(sum)
    }
""")
luma = np.array([0.299, 0.587, 0.114, 0])[None, :, None, None]
kernel = np.outer([1, 2, 1], [-1, 0, 1])
for name, weights in (("across", luma * kernel), ("down", luma * kernel.T)):
    model.graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), name))
onnx.save(model, "sobel.onnx")

picture = Image.new("RGB", (640, 480), "midnightblue")
draw = ImageDraw.Draw(picture)
draw.rectangle((60, 80, 280, 240), "gold")
draw.ellipse((340, 60, 580, 300), "tomato")
draw.polygon([(120, 430), (300, 280), (440, 430)], "white")
picture.save("shapes.png")
