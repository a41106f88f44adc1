"""A model whose names, types and scales TOSA cannot hold. The fixtures of each release are files of it."""

import numpy as np

import tosmith
from tosmith.ir import DType, Graph, Quantization, TensorSpec, TensorType, placeholder, tosa
from tosmith.ir.annotations import Annotation, Normalization, annotated

PIXELS = TensorSpec(np.dtype(np.uint8), (2, 3), Quantization((0.1, 0.25, 2.0), (128, 0, 255), axis=1))
INPUTS = {"pixels": PIXELS, "ids": TensorSpec(np.dtype(np.int64), (2,))}
OUTPUTS = {
    "ids": INPUTS["ids"],
    "mirrored": TensorSpec(np.dtype(np.uint8), (2, 3), Quantization((0.5,), (3,))),
}


def graph():
    pixels, ids = placeholder(TensorType(DType.INT8, (2, 3))), placeholder(TensorType(DType.INT32, (2,)))
    return Graph({"pixels": pixels, "ids": ids}, {"ids": ids + 1, "mirrored": tosa.REVERSE(pixels, axis=1)})


def assert_opens(path):
    model = tosmith.load(path)
    assert (list(model.inputs.items()), list(model.outputs.items())) == (
        [*INPUTS.items()],
        [*OUTPUTS.items()],
    )
    inputs = {"pixels": np.uint8([[0, 128, 255], [1, 2, 200]]), "ids": np.int64([-5, 7])}
    outputs = tosmith.compile(model, engine="reference").run(inputs)
    np.testing.assert_array_equal(outputs["ids"], inputs["ids"] + 1, strict=True)
    np.testing.assert_array_equal(outputs["mirrored"], inputs["pixels"][:, ::-1], strict=True)


def classifier(classes=3):
    """With each thing that a description can hold. Its scores are the picture's first bytes."""
    picture = placeholder(TensorType(DType.INT8, (1, 1, classes, 3)))
    red = tosa.SLICE(picture, start=(0, 0, 0, 0), size=(1, 1, classes, 1))
    scale = Quantization((0.5,), (128,))
    inputs, outputs = annotated(
        {"picture": TensorSpec(np.dtype(np.uint8), picture.shape, scale)},
        {"scores": TensorSpec(np.dtype(np.uint8), (1, classes), scale)},
        {
            "picture": Annotation(Normalization((1.0, 2.0, 3.0), (4.0,))),
            "scores": Annotation(labels=tuple(f'"clàss"\0 {k}' for k in range(classes))),
        },
    )
    return Graph({"picture": picture}, {"scores": tosa.RESHAPE(red, shape=(1, classes))}), inputs, outputs
