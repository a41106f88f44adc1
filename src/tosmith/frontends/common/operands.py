"""Checks on operands that several families of operators share."""

from collections.abc import Sequence

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import static_ints
from tosmith.ir import DType, Value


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


def static_int(value: Value, what: str) -> int:
    require(value.size == 1, f"{what} must be one number, and is {value.type}")
    return static_ints(value, what)[0]


def static_pairs(value: Value, what: str) -> list[tuple[int, int]]:
    """(before, after) for each axis."""
    numbers = static_ints(value, what)
    require(value.shape[1:] == (2,) or not numbers, f"{what} must be a list of pairs, and is {value.type}")
    require(min(numbers, default=0) >= 0, f"{what} must not be negative, and is {numbers}")
    return list(zip(numbers[::2], numbers[1::2], strict=True))
