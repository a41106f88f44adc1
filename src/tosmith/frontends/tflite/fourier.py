"""The Fourier transform and complex tensors, which are a pair of float ones until a layer makes them real."""

import functools
from dataclasses import dataclass
from typing import Any

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import static_ints
from tosmith.frontends.registry import Converter
from tosmith.frontends.tflite.operands import floats
from tosmith.frontends.tflite.registry import converts
from tosmith.ir import Value

# These only move elements, and so treat both parts alike.
_MOVERS = {
    "BROADCAST_TO", "CONCATENATION", "EXPAND_DIMS", "GATHER", "GATHER_ND", "PACK", "PAD", "RESHAPE",
    "REVERSE_V2", "SLICE", "SPLIT", "SPLIT_V", "SQUEEZE", "STRIDED_SLICE", "TILE", "TRANSPOSE", "UNPACK",
}  # fmt: skip
_AWARE = {"RFFT2D", "REAL", "IMAG", "COMPLEX_ABS", "STABLEHLO_COMPOSITE"}


@dataclass(frozen=True)
class Complex:
    real: Value
    imaginary: Value


def complex_converter(op: str, converter: Converter) -> Converter:
    """The converter for a layer that reads or writes a complex tensor."""
    if op in _AWARE:
        return converter
    require(
        op in _MOVERS or op == "SHAPE",
        "it works on complex numbers, which tosmith only moves about or takes REAL, IMAG and COMPLEX_ABS of",
    )

    @functools.wraps(converter.function)
    def on_both_parts(*operands: Any, **options: Any) -> Any:
        real, imaginary = (
            converter.function(*(vars(x)[part] if isinstance(x, Complex) else x for x in operands), **options)
            for part in ("real", "imaginary")
        )
        if op == "SHAPE":
            return real
        return list(map(Complex, real, imaginary)) if isinstance(real, list) else Complex(real, imaginary)

    return Converter(on_both_parts)


def _complex(x: Any) -> Complex:
    require(isinstance(x, Complex), "the input must be complex")
    assert isinstance(x, Complex)
    return x


@converts("RFFT2D")
def rfft_2d(x: Value, lengths: Value) -> Complex:
    """The last two axes are first cropped or padded to `lengths`."""
    sizes = static_ints(lengths, "the length of the transform")
    require(floats(x).rank >= 2 == len(sizes) and min(sizes) > 0, f"the lengths {sizes} do not fit {x.type}")
    x = ops.pad(x, [(0, size - dim) for size, dim in zip((*x.shape[:-2], *sizes), x.shape, strict=True)])
    return Complex(*ops.dft(*ops.real_dft(x, -1), -2))


@converts("REAL")
def real(x: Complex) -> Value:
    return _complex(x).real


@converts("IMAG")
def imaginary(x: Complex) -> Value:
    return _complex(x).imaginary


@converts("COMPLEX_ABS")
def magnitude(x: Complex) -> Value:
    """Very large and very small parts are scaled first, or their squares would leave float32."""
    a, b = _complex(x).real, x.imaginary
    larger = ops.maximum(ops.absolute(a), ops.absolute(b))
    is_large, is_small = ops.greater(larger, 2.0**40), ops.less(larger, 2.0**-40)
    one = ops.full((), 1, a.dtype)
    scale, back = (
        ops.where(is_large, one * 2.0**-n, ops.where(is_small, one * 2.0**n, one)) for n in (80, -80)
    )
    a, b = a * scale, b * scale
    return ops.sqrt(a * a + b * b) * back
