"""FFT2D and RFFT2D."""

from typing import Any

import numpy as np

from tosmith.errors import require
from tosmith.ir.graph import Node
from tosmith.ir.limits import Level
from tosmith.ir.operator import Kind, Op, Param
from tosmith.ir.operators.rules import F32, check_limit, check_ranks, widen
from tosmith.ir.types import Array, TensorType

_LOCAL_BOUND = Param("local_bound", Kind.BOOL, False)


def _check_planes(x: TensorType) -> None:
    check_ranks([x], [3])
    require(all(size.bit_count() == 1 for size in x.shape[1:]), "height and width must be powers of two")


def _limits(node: Node) -> None:
    check_limit("a transform's length", node.input.shape[1:], Level.KERNEL)


def _fft_types(real: TensorType, imaginary: TensorType, **_: Any) -> list[TensorType]:
    _check_planes(real)
    require(real == imaginary, "both parts must have the same type")
    return [real, real]


def _fft(real: Array, imaginary: Array, *, inverse: bool, local_bound: bool) -> list[Array]:
    """Neither direction divides by the size."""
    signal = widen(real).astype(np.complex128)
    signal.imag = imaginary
    spectrum = np.fft.ifft2(signal, norm="forward") if inverse else np.fft.fft2(signal)
    return [spectrum.real, spectrum.imag]


FFT2D = Op(
    "FFT2D", 6, ("input_real", "input_imag"), (Param("inverse", Kind.BOOL, False), _LOCAL_BOUND),
    _fft_types, _fft, {(F32,) * 4: "fft"}, _limits,
)  # fmt: skip


def _rfft_types(x: TensorType, **_: Any) -> list[TensorType]:
    _check_planes(x)
    return [TensorType(x.dtype, (*x.shape[:2], x.shape[2] // 2 + 1))] * 2


def _rfft(x: Array, **_: Any) -> list[Array]:
    spectrum = np.fft.rfft2(widen(x))
    return [spectrum.real, spectrum.imag]


RFFT2D = Op("RFFT2D", 9, ("input_real",), (_LOCAL_BOUND,), _rfft_types, _rfft, {(F32,) * 3: "fft"}, _limits)
