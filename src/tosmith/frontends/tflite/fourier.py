"""The Fourier transform, and the layers that take complex tensors."""

import functools
from typing import Any

from tosmith.errors import require
from tosmith.frontends.common import complex_numbers, fourier
from tosmith.frontends.registry import Converter
from tosmith.frontends.tflite.registry import converts

# These only move elements, and so treat both parts alike.
_MOVERS = {
    "BROADCAST_TO", "CONCATENATION", "EXPAND_DIMS", "GATHER", "GATHER_ND", "PACK", "PAD", "RESHAPE",
    "REVERSE_V2", "SLICE", "SPLIT", "SPLIT_V", "SQUEEZE", "STRIDED_SLICE", "TILE", "TRANSPOSE", "UNPACK",
}  # fmt: skip
_AWARE = {"RFFT2D", "REAL", "IMAG", "COMPLEX_ABS", "STABLEHLO_COMPOSITE"}


def complex_converter(op: str, converter: Converter) -> Converter:
    """The converter for a layer that reads or writes a complex tensor."""
    if op in _AWARE:
        return converter
    require(
        op in _MOVERS or op == "SHAPE",
        "it works on complex numbers, which tosmith only moves about or takes REAL, IMAG and COMPLEX_ABS of",
    )

    @functools.wraps(converter.function)
    def convert(*operands: Any, **options: Any) -> Any:
        if op == "SHAPE":
            return converter.function(operands[0].real, **options)
        return complex_numbers.on_both_parts(converter.function, operands, options)

    return Converter(convert)


converts("RFFT2D")(functools.partial(fourier.real_transform, 2))
converts("REAL")(complex_numbers.real)
converts("IMAG")(complex_numbers.imaginary)
converts("COMPLEX_ABS")(complex_numbers.magnitude)
