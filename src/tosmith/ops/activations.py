"""Activations. Those that others must treat whole are composites."""

import math

import numpy as np

from tosmith.ir import Array, Operand, Value, composite, tosa
from tosmith.ir.arithmetic import aligned
from tosmith.ir.operators.elementwise import erf
from tosmith.ir.operators.rules import widen
from tosmith.ops.elementwise import clamp, less, where

__all__ = ["gelu", "hard_sigmoid", "hard_swish", "parametric_relu", "prelu"]

_CUBIC = 0.044715
_TANH_SCALE = math.sqrt(2 / math.pi)


@composite(lambda x, slope: np.where(x < 0, widen(x) * widen(slope), widen(x)), elementwise=True)
def parametric_relu(x: Value, slope: Value) -> Value:
    return where(less(x, 0), x * slope, x)


def prelu(x: Value, slope: Operand) -> Value:
    return parametric_relu(*aligned(x, slope))


def hard_sigmoid(x: Value, alpha: float = 1 / 6, beta: float = 0.5) -> Value:
    return clamp(x * alpha + beta, 0, 1)


@composite(lambda x: widen(x) * np.clip(widen(x) / 6 + 0.5, 0, 1), elementwise=True)
def hard_swish(x: Value) -> Value:
    return x * hard_sigmoid(x)


def _gelu(x: Array, *, approximate: bool) -> Array:
    x = widen(x)
    gate = np.tanh(_TANH_SCALE * (x + _CUBIC * x**3)) if approximate else erf(x * math.sqrt(0.5))
    return np.asarray(0.5 * x * (1 + gate))


@composite(_gelu, elementwise=True)
def gelu(x: Value, *, approximate: bool = False) -> Value:
    """`approximate` is the tanh form."""
    if approximate:
        gate = tosa.TANH(x * (x * x * (_CUBIC * _TANH_SCALE) + _TANH_SCALE))
    else:
        gate = tosa.ERF(x * math.sqrt(0.5))
    return x * (gate * 0.5 + 0.5)
