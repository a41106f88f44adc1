"""Activations, and the softmax family."""

import math
from collections.abc import Callable

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.onnx.registry import converts
from tosmith.ir import DType, Value, constant, tosa


@converts("Relu")
def relu(x: Value) -> Value:
    return ops.relu(x)


@converts("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return ops.prelu(x, alpha)


@converts("PRelu")
def prelu(x: Value, slope: Value) -> Value:
    return ops.prelu(x, slope)


@converts("ThresholdedRelu")
def thresholded_relu(x: Value, *, alpha: float = 1.0) -> Value:
    return ops.where(ops.greater(x, alpha), x, 0)


@converts("Shrink")
def shrink(x: Value, *, bias: float = 0.0, lambd: float = 0.5) -> Value:
    real = x if x.dtype.is_float else ops.cast(x, DType.FP32)
    above = ops.where(ops.greater(real, lambd), real - bias, 0)
    return ops.cast(ops.where(ops.less(real, -lambd), real + bias, above), x.dtype)


@converts("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return ops.hard_sigmoid(x, alpha, beta)


@converts("HardSwish")
def hard_swish(x: Value) -> Value:
    return ops.hard_swish(x)


@converts("Swish")
def swish(x: Value, *, alpha: float = 1.0) -> Value:
    return x * tosa.SIGMOID(x if alpha == 1 else x * alpha)


@converts("Elu")
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return ops.elu(x, alpha)


@converts("Selu")
def selu(x: Value, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Value:
    return ops.selu(x, alpha, gamma)


@converts("Celu")
def celu(x: Value, *, alpha: float = 1.0) -> Value:
    return ops.celu(x, alpha)


@converts("Softplus")
def softplus(x: Value) -> Value:
    return ops.softplus(x)


@converts("Softsign")
def softsign(x: Value) -> Value:
    return ops.softsign(x)


@converts("Mish")
def mish(x: Value) -> Value:
    return ops.mish(x)


@converts("Gelu")
def gelu(x: Value, *, approximate: str = "none") -> Value:
    require(approximate in ("none", "tanh"), f"approximate must be 'none' or 'tanh', and is {approximate!r}")
    return ops.gelu(x, approximate=approximate == "tanh")


def _hardmax(x: Value, axis: int) -> Value:
    if not x.size:
        return x
    places = ops.reshape(ops.positions(x.shape[axis]), (-1, *[1] * (x.rank - axis - 1)))
    return ops.where(ops.equal(ops.arg_max(x, axis, keepdims=True), places), constant(1, x.dtype), 0)


def _along_an_axis(op: str, function: Callable[[Value, int], Value]) -> None:
    @converts(op)
    def flattened(x: Value, *, axis: int = 1) -> Value:
        """Before opset 13, all axes from `axis` on count as one."""
        axis = ops.normalize_axis(axis, x.rank)
        longer = [k for k in range(axis, x.rank) if x.shape[k] != 1]
        if len(longer) <= 1:
            return function(x, max(longer, default=axis))
        merged = ops.reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:])))
        return ops.reshape(function(merged, axis), x.shape)

    @converts(op, since=13)
    def single(x: Value, *, axis: int = -1) -> Value:
        return function(x, ops.normalize_axis(axis, x.rank))


_along_an_axis("Softmax", ops.softmax)
_along_an_axis("LogSoftmax", ops.log_softmax)
_along_an_axis("Hardmax", _hardmax)
