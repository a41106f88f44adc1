"""The real values that a quantized tensor can take, and how a range is chosen for them."""

from dataclasses import dataclass

import numpy as np

from tosmith import ops
from tosmith.ir import Array, DType, Quantization, Value

METHODS = ("minmax", "percentile", "mse")
BINS = 2048
_TAIL = 1e-4  # the share of the values that `percentile` clips at each end
_SHARES = np.geomspace(1 / 256, 1, 128)  # of each end of the range, which `mse` tries
FINEST_SCALE = 2.0**-40  # the product of two scales must still be a normal float32


@dataclass(frozen=True)
class Grid:
    """real = (stored − zero_point) × scale"""

    dtype: DType
    scale: float
    zero_point: int

    @staticmethod
    def covering(low: float, high: float, dtype: DType) -> "Grid":
        """0 is always on the grid. int16 is symmetric, because TOSA gives it no zero point."""
        low, high = min(low, 0.0), max(high, 0.0)
        if low == high:
            high = 1.0
        if dtype is DType.INT16:
            return Grid(dtype, _stored(max(-low, high) / dtype.highest), 0)
        scale = _stored((high - low) / (dtype.highest - dtype.lowest))
        return Grid(dtype, scale, min(dtype.lowest - round(low / scale), dtype.highest))

    @property
    def ends(self) -> tuple[float, float]:
        below, above = self._steps
        return below * self.scale, above * self.scale

    @property
    def _steps(self) -> tuple[int, int]:
        return self.dtype.lowest - self.zero_point, self.dtype.highest - self.zero_point

    @property
    def quantization(self) -> Quantization:
        return Quantization((self.scale,), (self.zero_point,))

    def quantize(self, x: Value) -> Value:
        return ops.quantize(x, self.scale, self.zero_point, self.dtype)

    def dequantize(self, stored: Value) -> Value:
        return ops.dequantize(stored, self.scale, self.zero_point)

    def real(self, stored: Array) -> Array:
        return (stored.astype(np.float32) - self.zero_point) * self.scale

    def nearest(self, x: Array) -> Array:
        return np.asarray(np.clip(np.rint(x / self.scale), *self._steps) * self.scale)


def _stored(scale: float) -> float:
    return float(np.float32(max(scale, FINEST_SCALE)))


def clipped_range(counts: Array, low: float, high: float, method: str, dtype: DType) -> tuple[float, float]:
    """From a histogram of the values other than 0, between `low` ≤ 0 and `high` ≥ 0."""
    edges = np.linspace(low, high, BINS + 1)
    if method == "percentile":
        below = np.cumsum(counts) / counts.sum()
        return edges[np.searchsorted(below, _TAIL)], edges[np.searchsorted(below, 1 - _TAIL) + 1]
    centres = (edges[:-1] + edges[1:]) / 2
    lows, highs = low * _SHARES, high * _SHARES
    under = _clipping_errors(centres, counts, lows)
    over = _clipping_errors(-centres[::-1], counts[::-1], -highs)
    spans = 2 * np.maximum.outer(-lows, highs) if dtype is DType.INT16 else np.add.outer(-lows, highs)
    rounding = np.square(spans / (dtype.highest - dtype.lowest)) / 12 * counts.sum()
    errors = np.add.outer(under, over) + rounding
    best_low, best_high = np.unravel_index(np.argmin(errors), errors.shape)
    return float(lows[best_low]), float(highs[best_high])


def _clipping_errors(centres: Array, counts: Array, floors: Array) -> Array:
    """For each floor, the sum of (floor − value)² over the values below it. `centres` ascend."""
    depths, reaches = centres - centres[0], floors - centres[0]  # from the tail, so that little cancels
    below = np.searchsorted(centres, floors)
    count, first, second = (np.append(0, np.cumsum(counts * depths**power))[below] for power in range(3))
    return np.asarray(reaches**2 * count - 2 * reaches * first + second)
