"""The float operators that ONNX Runtime's optimizer leaves in the models that it saves."""

from collections.abc import Callable, Sequence

from onnx import TensorProto

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.onnx import activations
from tosmith.frontends.onnx.convolution import conv
from tosmith.frontends.onnx.linalg import gemm
from tosmith.frontends.onnx.registry import converts
from tosmith.frontends.onnx.spatial import Ints
from tosmith.ir import DType, Value, tosa

# Each with the names of its parameters, in the order in which a fused layer lists them.
_ACTIVATIONS: dict[str, tuple[Callable[..., Value], tuple[str, ...]]] = {
    "": (lambda x: x, ()),
    "Relu": (ops.relu, ()),
    "Tanh": (tosa.TANH, ()),
    "Sigmoid": (tosa.SIGMOID, ()),
    "Softplus": (ops.softplus, ()),
    "Softsign": (ops.softsign, ()),
    "HardSwish": (ops.hard_swish, ()),
    "Clip": (ops.clamp, ("low", "high")),
    "Elu": (activations.elu, ("alpha",)),
    "Selu": (activations.selu, ("alpha", "gamma")),
    "LeakyRelu": (activations.leaky_relu, ("alpha",)),
    "ThresholdedRelu": (activations.thresholded_relu, ("alpha",)),
    "HardSigmoid": (activations.hard_sigmoid, ("alpha", "beta")),
}


def _activated(x: Value, activation: str, listed: Sequence[float] = (), **named: float | None) -> Value:
    ops.check_choice("the activation", activation, _ACTIVATIONS)
    function, names = _ACTIVATIONS[activation]
    given = dict(zip(names, listed, strict=False)) | {k: v for k, v in named.items() if v is not None}
    require(
        given.keys() == set(names) and (len(listed) <= len(names) or not names),
        f"the activation {activation!r} takes the parameters {list(names)}, and has {list(listed) or given}",
    )
    return function(x, **given)


@converts("com.microsoft.Gelu", "com.microsoft.BiasGelu")
def gelu(x: Value, bias: Value | None = None) -> Value:
    return ops.gelu(x if bias is None else x + bias)


@converts("com.microsoft.FastGelu")
def fast_gelu(x: Value, bias: Value | None = None) -> Value:
    return ops.gelu(x if bias is None else x + bias, approximate=True)


@converts("com.microsoft.QuickGelu")
def quick_gelu(x: Value, *, alpha: float = 1.702) -> Value:
    return activations.swish(x, alpha=alpha)


@converts("com.microsoft.FusedConv")
def fused_conv(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    y = conv(
        x, weight, bias, auto_pad=auto_pad, dilations=dilations, group=group, kernel_shape=kernel_shape,
        pads=pads, strides=strides,
    )  # fmt: skip
    return _activated(y if residual is None else y + residual, activation, activation_params)


@converts("com.microsoft.FusedGemm")
def fused_gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    y = gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return _activated(y, activation, alpha=activation_alpha, beta=activation_beta, gamma=activation_gamma)


def _matrices(x: Value, rows_first: int, transposed: int) -> Value:
    if rows_first:
        require(x.rank >= 3, f"an operand with a transposed batch must have rank 3 or more, and is {x.type}")
        x = ops.move_axis(x, 0, -2)
    return ops.move_axis(x, -1, -2) if transposed and x.rank > 1 else x


@converts("com.microsoft.FusedMatMul")
def fused_matmul(
    a: Value,
    b: Value,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Value:
    product = ops.matmul(_matrices(a, transBatchA, transA), _matrices(b, transBatchB, transB))
    return product if alpha == 1 else product * alpha


def _inverse_root_mean_square(x: Value, axes: Sequence[int], epsilon: float) -> Value:
    return ops.cast(tosa.RSQRT(ops.reduce_mean(x * x, axes, keepdims=True) + epsilon), DType.FP32)


@converts("SimplifiedLayerNormalization")  # ONNX Runtime puts it in the standard domain
def simplified_layer_normalization(
    x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = TensorProto.FLOAT
) -> list[Value]:
    require(stash_type == TensorProto.FLOAT, f"stash_type must be {TensorProto.FLOAT}, and is {stash_type}")
    axes = range(ops.normalize_axis(axis, x.rank), x.rank)
    y = ops.cast(ops.normalize(x, axes, epsilon, center=False), scale.dtype) * scale
    require(y.shape == x.shape, f"{scale.type} does not broadcast to {x.type}")
    return [y, _inverse_root_mean_square(ops.as_real(x), axes, epsilon)]


def _skip_normalization(
    x: Value, skip: Value, gamma: Value, beta: Value | None, bias: Value | None, epsilon: float, center: bool
) -> list[Value]:
    """The result, the mean, the inverse deviation, and the sum that was normalized."""
    total = ops.as_real(x) + ops.as_real(skip)
    total = total if bias is None else total + ops.as_real(bias)
    y = ops.normalize(total, [-1], epsilon, center) * ops.as_real(gamma)
    y = y if beta is None else y + ops.as_real(beta)
    require(y.shape == x.shape, f"its other inputs do not broadcast to {x.type}")
    mean = ops.reduce_mean(total, [-1], keepdims=True) if center else ops.full((*x.shape[:-1], 1), 0, y.dtype)
    inverse = _inverse_root_mean_square(total - mean, [-1], epsilon)
    return [ops.cast(y, x.dtype), ops.cast(mean, DType.FP32), inverse, ops.cast(total, x.dtype)]


@converts("com.microsoft.SkipLayerNormalization")
def skip_layer_normalization(
    x: Value,
    skip: Value,
    gamma: Value,
    beta: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Value]:
    return _skip_normalization(x, skip, gamma, beta, bias, epsilon, center=True)


@converts("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_simplified_layer_normalization(
    x: Value, skip: Value, gamma: Value, bias: Value | None = None, *, epsilon: float = 1e-12
) -> list[Value]:
    return _skip_normalization(x, skip, gamma, None, bias, epsilon, center=False)
