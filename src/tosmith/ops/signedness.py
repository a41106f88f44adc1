"""An unsigned integer as the signed one that is half its range lower, which is how TOSA computes with it."""

from typing import Any

from tosmith.ir import DType, Value, tosa
from tosmith.ops.elementwise import cast

__all__ = ["SIGNED", "signed_source", "to_signed", "to_unsigned"]

SIGNED = {DType.UINT8: DType.INT8, DType.UINT16: DType.INT16}
_UNSIGNED = {signed: unsigned for unsigned, signed in SIGNED.items()}


def _shifting(dtype: DType, unsigned_side: str) -> dict[str, Any]:
    """The attributes of a RESCALE that only moves the zero point."""
    attrs = {"multiplier": (1 << 30,), "shift": (30,), "dtype": dtype, "input_zp": 0, "output_zp": 0}
    return attrs | {f"{unsigned_side}_zp": dtype.lowest, f"{unsigned_side}_unsigned": True}


def to_signed(x: Value) -> Value:
    """It costs nothing after `to_unsigned`."""
    dtype = SIGNED[x.dtype]
    return signed_source(x) or tosa.RESCALE(cast(x, dtype), **_shifting(dtype, "input"))


def to_unsigned(x: Value) -> Value:
    return cast(tosa.RESCALE(x, **_shifting(x.dtype, "output")), _UNSIGNED[x.dtype])


def signed_source(x: Value) -> Value | None:
    """What `to_unsigned` made this value from, if it did."""
    outer = x.made_by(tosa.CAST)
    node = outer.input.made_by(tosa.RESCALE) if outer else None
    if not node or node.input.dtype is not SIGNED.get(x.dtype):
        return None
    return node.input if _shifting(node.input.dtype, "output").items() <= node.attrs.items() else None
