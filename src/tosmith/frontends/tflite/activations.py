"""Activations and normalizations."""

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common.operands import floats
from tosmith.frontends.tflite.operands import activated
from tosmith.frontends.tflite.registry import converts
from tosmith.ir import Value, tosa

_SMALLEST_NORM = 1e-6


@converts("RELU")
def relu(x: Value) -> Value:
    return ops.relu(x)


@converts("RELU6")
def relu6(x: Value) -> Value:
    return ops.clamp(x, 0, 6)


@converts("RELU_N1_TO_1")
def relu_n1_to_1(x: Value) -> Value:
    return ops.clamp(x, -1, 1)


@converts("RELU_0_TO_1")
def relu_0_to_1(x: Value) -> Value:
    return ops.clamp(x, 0, 1)


@converts("LEAKY_RELU")
def leaky_relu(x: Value, *, alpha: float = 0.0) -> Value:
    return ops.prelu(floats(x), alpha)


@converts("PRELU")
def prelu(x: Value, slope: Value) -> Value:
    return ops.prelu(floats(x), slope)


@converts("ELU")
def elu(x: Value) -> Value:
    return ops.elu(x)


@converts("GELU")
def gelu(x: Value, *, approximate: bool = False) -> Value:
    return ops.gelu(floats(x), approximate=approximate)


@converts("HARD_SWISH")
def hard_swish(x: Value) -> Value:
    return ops.hard_swish(floats(x))


@converts("LOGISTIC")
def logistic(x: Value) -> Value:
    return tosa.SIGMOID(floats(x))


@converts("TANH")
def tanh(x: Value) -> Value:
    return tosa.TANH(floats(x))


@converts("SOFTMAX")
def softmax(x: Value, *, beta: float) -> Value:
    if beta != 1:  # scaling large logits first would round away their differences
        x = (floats(x) - ops.reduce_max(x, [-1], keepdims=True)) * beta
    return ops.softmax(x)


@converts("LOG_SOFTMAX")
def log_softmax(x: Value) -> Value:
    return ops.log_softmax(x)


@converts("L2_NORMALIZATION")
def l2_normalization(x: Value, *, fused_activation_function: str = "NONE") -> Value:
    squares = ops.reduce_sum(floats(x) * x, [-1], keepdims=True)
    return activated(x * tosa.RSQRT(ops.clamp(squares, _SMALLEST_NORM**2)), fused_activation_function)


@converts("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(x: Value, *, radius: int, bias: float, alpha: float, beta: float) -> Value:
    """As in TensorFlow and LiteRT's default kernel. Its reference kernel stops one channel short."""
    require(x.rank, f"the input must have an axis of channels, and is {x.type}")
    return ops.local_response_norm(x, before=radius, after=radius, bias=bias, alpha=alpha, beta=beta)
