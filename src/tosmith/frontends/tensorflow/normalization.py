"""Batch and local response normalization."""

from tosmith import ops
from tosmith.frontends.common.operands import floats
from tosmith.frontends.tensorflow.data_formats import DataFormat
from tosmith.frontends.tensorflow.registry import converts
from tosmith.frontends.tensorflow.tensor_list import Unknowable
from tosmith.ir import Value, tosa


@converts("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def fused_batch_norm(
    x: Value,
    scale: Value,
    offset: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> tuple[Value, Value, Value, Unknowable, Unknowable, Unknowable]:
    """The result, and the running mean and variance. In training it normalizes by the batch's own."""
    form = DataFormat.of(floats(x), data_format)
    wide = ops.cast(x, scale.dtype)
    gain, shift = form.along_channels(scale, x, "the scale"), form.along_channels(offset, x, "the offset")
    if is_training:
        axes = [axis for axis in range(x.rank) if axis != form.channels]
        y = ops.normalize(wide, axes, epsilon) * gain + shift
        center, count = ops.reduce_mean(wide, axes, keepdims=True), x.size // scale.size
        unbiased = ops.reduce_sum((wide - center) * (wide - center), axes) * (1 / max(count - 1, 1))
        mean = _moved(mean, ops.reshape(center, [-1]), exponential_avg_factor)
        variance = _moved(variance, unbiased, exponential_avg_factor)
    else:
        gain = gain * tosa.RSQRT(form.along_channels(variance, x, "the variance") + epsilon)
        y = (wide - form.along_channels(mean, x, "the mean")) * gain + shift
    reserved = Unknowable("it reads what a batch normalization keeps for its gradient")
    return ops.cast(y, x.dtype), mean, variance, reserved, reserved, reserved


def _moved(running: Value, seen: Value, factor: float) -> Value:
    """With a factor of 1, `running` may be empty."""
    return seen if factor == 1 else running * (1 - factor) + seen * factor


@converts("BatchNormWithGlobalNormalization")
def global_batch_norm(
    x: Value,
    mean: Value,
    variance: Value,
    beta: Value,
    gamma: Value,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Value:
    scale = gamma if scale_after_normalization else ops.full(beta.shape, 1, beta.dtype)
    return fused_batch_norm(x, scale, beta, mean, variance, epsilon=variance_epsilon, is_training=False)[0]


@converts("LRN")
def local_response_norm(
    x: Value, *, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Value:
    return ops.local_response_norm(
        x, before=depth_radius, after=depth_radius, bias=bias, alpha=alpha, beta=beta
    )
