"""Operands and options that several families of operators share."""

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.tflite.source import DTYPES
from tosmith.ir import DType, Value

_ACTIVATION_RANGES = {"RELU": (0, float("inf")), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


def activated(x: Value, function: str) -> Value:
    return x if function == "NONE" else ops.clamp(x, *activation_range(function))


def activation_range(function: str) -> tuple[float, float]:
    """The schema also lists TANH and SIGN_BIT, which LiteRT's kernels skip or reject."""
    require(
        function in ("NONE", *_ACTIVATION_RANGES),
        f"a fused activation must be {', '.join(_ACTIVATION_RANGES)} or NONE, and is {function}",
    )
    return _ACTIVATION_RANGES.get(function, (-float("inf"), float("inf")))


def index_dtype(name: str) -> DType:
    require(name in ("INT32", "INT64"), f"the output type must be INT32 or INT64, and is {name}")
    return DTYPES[name]
