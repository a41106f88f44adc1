"""uint8 as the int8 that is 128 lower, which is how TOSA computes with it."""

from tosmith.ir import DType, Value, tosa
from tosmith.ops.elementwise import cast

__all__ = ["signed_source", "to_signed", "to_unsigned"]

_UNSCALED = {"multiplier": (1 << 30,), "shift": (30,), "dtype": DType.INT8}
_TO_UNSIGNED = {**_UNSCALED, "input_zp": 0, "output_zp": -128, "output_unsigned": True}


def to_signed(x: Value) -> Value:
    """x − 128, which costs nothing after `to_unsigned`."""
    return signed_source(x) or tosa.RESCALE(
        cast(x, DType.INT8), **_UNSCALED, input_zp=-128, input_unsigned=True
    )


def to_unsigned(x: Value) -> Value:
    return cast(tosa.RESCALE(x, **_TO_UNSIGNED), DType.UINT8)


def signed_source(x: Value) -> Value | None:
    """What `to_unsigned` made this value from, if it did."""
    outer = x.made_by(tosa.CAST) if x.dtype is DType.UINT8 else None
    node = outer.input.made_by(tosa.RESCALE) if outer else None
    if node and node.input.dtype is DType.INT8 and all(node.attrs[k] == v for k, v in _TO_UNSIGNED.items()):
        return node.input
    return None
