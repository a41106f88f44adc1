"""Activations that have composites or kernels, or that PyTorch's decomposition would make larger."""

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.pytorch.axes import along, at_least_1d
from tosmith.frontends.pytorch.promotion import Operand, as_value, converted
from tosmith.frontends.pytorch.refusals import DROPOUT, RANDOM_SLOPES
from tosmith.frontends.pytorch.registry import aten
from tosmith.ir import DType, Value, tosa

aten("relu")(ops.relu)
aten("relu6")(lambda x: ops.clamp(x, 0, 6))
aten("hardswish")(lambda x: ops.hard_swish(x))
aten("hardsigmoid")(lambda x: ops.hard_sigmoid(x))
aten("mish")(lambda x: ops.mish(x))


@aten("gelu")
def gelu(x: Value, *, approximate: str) -> Value:
    ops.check_choice("approximate", approximate, ("none", "tanh"))
    return ops.gelu(x, approximate=approximate == "tanh")


@aten("leaky_relu")
def leaky_relu(x: Value, slope: Operand) -> Value:
    return ops.prelu(x, as_value(slope, x.dtype))


@aten("rrelu_with_noise_functional")
def random_leaky_relu(x: Value, noise: Value, lower: float, upper: float, training: bool) -> list[Value]:
    require(not training, RANDOM_SLOPES)
    return [ops.prelu(x, (lower + upper) / 2), noise]


@aten("native_dropout")
def dropout(x: Value, share: float, train: bool | None) -> list[Value]:
    require(train is False or not share, DROPOUT)
    return [x, ops.full(x.shape, True, DType.BOOL)]


@aten("prelu")
def prelu(x: Value, slope: Value) -> Value:
    return ops.prelu(x, along(slope, 1, x.rank) if slope.size > 1 else ops.reshape(slope, ()))


@aten("elu")
def elu(x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    x = ops.wide_float(x)
    return ops.where(ops.less(x, 0), ops.expm1(x * input_scale) * (alpha * scale), x * scale)


@aten("celu")
def celu(x: Value, alpha: float) -> Value:
    return ops.celu(x, alpha)


@aten("softmax.int", "_softmax")
def softmax(x: Value, dim: int, _which_type: object, *, dtype: DType) -> Value:
    return ops.reshape(ops.softmax(at_least_1d(converted(x, dtype)), dim), x.shape) if x.size else x


@aten("log_softmax.int", "_log_softmax")
def log_softmax(x: Value, dim: int, _which_type: object, *, dtype: DType) -> Value:
    return ops.reshape(ops.log_softmax(at_least_1d(converted(x, dtype)), dim), x.shape) if x.size else x


@aten("silu")
def silu(x: Value) -> Value:
    x = ops.wide_float(x)
    return x * tosa.SIGMOID(x)
