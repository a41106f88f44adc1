"""Models written with `author`. Each function returns an `onnx.ModelProto`."""

from tosmith.zoo.edges import sobel
from tosmith.zoo.mobilenet import mobilenet_v1

__all__ = ["mobilenet_v1", "sobel"]
