"""The defaults of float attributes, as ONNX and TensorFlow define them."""

from functools import cache, partial

import numpy as np

from tosmith.frontends.registry import Converter


@cache
def with_float32_defaults(converter: Converter) -> Converter:
    """Such an attribute is a float32 even beside float64 tensors, which would show the difference."""
    rounded = {
        name: float(np.float32(keyword.default))
        for name, keyword in converter.keywords.items()
        if isinstance(keyword.default, float)
    }
    return Converter(partial(converter.function, **rounded)) if rounded else converter
