"""Fourier transforms and the mel scale. The last axis of a signal holds its real and imaginary parts."""

import math

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import static_number
from tosmith.frontends.onnx.registry import converts
from tosmith.frontends.onnx.tensors import element_type
from tosmith.ir import Value, constant, reserve


@converts("DFT")
def dft_by_attribute(
    x: Value, length: Value | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Value:
    real, imaginary = _parts(x)
    axis = ops.normalize_axis(axis, x.rank)
    require(axis < real.rank, "the axis must not be the last, which holds the real and imaginary parts")
    to_real = inverse and onesided
    count = 2 * (x.shape[axis] - 1) if to_real else x.shape[axis]
    count = static_number(length, "dft_length") if length else count
    require(count > 0, f"the length must be positive, and is {count}")
    kept = count // 2 + 1 if to_real else count
    widths = [(0, kept - dim if k == axis else 0) for k, dim in enumerate(real.shape)]
    real, imaginary = ops.pad(real, widths), imaginary and ops.pad(imaginary, widths)
    if to_real:
        return ops.unsqueeze(_real_signal(real, imaginary, axis, count), [-1])
    if onesided:
        require(imaginary is None, f"a one-sided transform takes a real signal, and has {x.type}")
        return ops.stack(ops.real_dft(real, axis), -1)
    return ops.stack(ops.dft(real, imaginary, axis, bool(inverse)), -1)


@converts("DFT", since=20)
def dft(
    x: Value, length: Value | None = None, axis: Value | None = None, *, inverse: int = 0, onesided: int = 0
) -> Value:
    along = static_number(axis, "axis") if axis else -2
    return dft_by_attribute(x, length, axis=along, inverse=inverse, onesided=onesided)


def _parts(x: Value) -> tuple[Value, Value | None]:
    require(
        x.rank > 1 and x.shape[-1] in (1, 2),
        f"the last axis must be of size 1 or 2, and the signal is {x.type}",
    )
    real, *imaginary = ops.unstack(x, -1)
    return real, imaginary[0] if imaginary else None


def _real_signal(real: Value, imaginary: Value | None, axis: int, count: int) -> Value:
    """The upper frequencies of a real signal are the conjugates of the lower ones, backwards."""

    def upper(part: Value) -> Value:
        return ops.reverse(ops.narrow(part, axis, 1, (count - 1) // 2), axis)

    imaginary = imaginary and ops.concat([imaginary, -upper(imaginary)], axis)
    return ops.dft(ops.concat([real, upper(real)], axis), imaginary, axis, inverse=True)[0]


@converts("STFT")
def stft(
    x: Value,
    frame_step: Value,
    window: Value | None = None,
    frame_length: Value | None = None,
    *,
    onesided: int = 1,
) -> Value:
    require(x.rank in (2, 3), f"the signal must be [batch, samples, 1 or 2], and is {x.type}")
    x = x if x.rank == 3 else ops.unsqueeze(x, [2])  # PyTorch exports a real signal without its last axis
    batch, samples, parts = x.shape
    step = static_number(frame_step, "frame_step")
    length = (
        static_number(frame_length, "frame_length") if frame_length else window.size if window else samples
    )
    require(step > 0, f"frame_step must be positive, and is {step}")
    require(0 < length <= samples, f"a frame must have 1 to {samples} samples, and has {length}")
    count = (samples - length) // step + 1
    # Frames start and end on multiples of `chunk`, so far fewer indices than samples are stored.
    chunk = math.gcd(step, length)
    chunks = ops.reshape(
        ops.narrow(x, 1, 0, samples - samples % chunk), (batch, samples // chunk, chunk * parts)
    )
    reserve(f"the indices of {count} frames of {length} samples", 8 * count * (length // chunk))
    places = constant(np.arange(count)[:, None] * (step // chunk) + np.arange(length // chunk))
    frames = ops.reshape(ops.gather(chunks, places, 1), (batch, count, length, parts))
    if window:
        require(window.shape == (length,), f"the window must have {length} samples, and is {window.type}")
        frames = frames * ops.unsqueeze(window, [1])
    return dft_by_attribute(frames, axis=2, onesided=onesided)


@converts("MelWeightMatrix")
def mel_weight_matrix(
    bands: Value,
    dft_length: Value,
    sample_rate: Value,
    lowest: Value,
    highest: Value,
    *,
    output_datatype: int = 1,
) -> Value:
    count, length = static_number(bands, "num_mel_bins"), static_number(dft_length, "dft_length")
    rate = static_number(sample_rate, "sample_rate")
    hertz = [static_number(lowest, "lower_edge_hertz"), static_number(highest, "upper_edge_hertz")]
    bins = length // 2 + 1
    require(
        min(count, length, rate) > 0,
        f"the sizes and the rate must be positive, and are {[count, length, rate]}",
    )
    reserve(f"a matrix of {bins} by {count}", 8 * bins * count)
    require(
        0 <= hertz[0] <= hertz[1] < bins * rate / (length + 1),
        f"the edges must rise from 0 to half of the sample rate {rate}, and are {hertz}",
    )
    # Even steps of log(1 + f / 700) are even on the mel scale. ONNX stops one step short of the upper edge.
    low, high = np.log1p(np.divide(hertz, 700))
    corners = (length + 1) * 700 * np.expm1(np.linspace(low, high, count + 2, endpoint=False)) // rate
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    offset = np.arange(bins)[:, None] - peak
    reach = np.maximum(np.where(offset < 0, peak - left, right - peak), 1)
    return ops.cast(constant(np.maximum(1 - np.abs(offset) / reach, 0)), element_type(output_datatype))
