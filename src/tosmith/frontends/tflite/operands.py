"""Operands and options that several families of operators share."""

from collections.abc import Sequence

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import static_ints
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


def floats(x: Value, what: str = "the input", rank: int | None = None) -> Value:
    require(x.dtype.is_float, f"{what} must be a float, and is {x.type}")
    require(rank in (None, x.rank), f"{what} must have rank {rank}, and is {x.type}")
    return x


def padded(x: Value, widths: Sequence[tuple[int, int]], fill: Value) -> Value:
    """`ops.pad` with a value that may depend on the data."""
    require(fill.size == 1 and fill.dtype is x.dtype, f"the value must be one {x.dtype}, and is {fill.type}")
    if fill.data is not None:
        return ops.pad(x, widths, fill.data.item())
    inside = ops.pad(ops.full(x.shape, True, DType.BOOL), widths)
    return ops.where(inside, ops.pad(x, widths), ops.reshape(fill, ()))


def index_dtype(name: str) -> DType:
    require(name in ("INT32", "INT64"), f"the output type must be INT32 or INT64, and is {name}")
    return DTYPES[name]


def static_int(value: Value, what: str) -> int:
    require(value.size == 1, f"{what} must be one number, and is {value.type}")
    return static_ints(value, what)[0]


def static_pairs(value: Value, what: str) -> list[tuple[int, int]]:
    """(before, after) for each axis."""
    numbers = static_ints(value, what)
    require(value.shape[1:] == (2,) or not numbers, f"{what} must be a list of pairs, and is {value.type}")
    require(min(numbers, default=0) >= 0, f"{what} must not be negative, and is {numbers}")
    return list(zip(numbers[::2], numbers[1::2], strict=True))
