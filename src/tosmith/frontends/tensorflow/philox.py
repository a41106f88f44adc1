"""The Philox generator of Salmon et al. (2011), and the distributions that TensorFlow draws from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tosmith.ir import Array, DType

_LOW = 0xFFFFFFFF
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_SEED_MIXING_KEY = 0x02461E29_3EC8F720
_WORDS_RESERVED_PER_SAMPLE = 256
_GROUPS_AT_ONCE = 1 << 13
_FRACTION_BITS = {DType.BF16: 7, DType.FP16: 10, DType.FP32: 23, DType.FP64: 52}


@dataclass(frozen=True)
class Philox:
    key: int  # of 64 bits
    counter: int  # of 128 bits

    @staticmethod
    def from_stateless_seed(first: int, second: int) -> "Philox":
        mixing = Philox(_SEED_MIXING_KEY, first % 2**64 | second % 2**64 << 64)
        a, b, c, d = map(int, mixing.blocks(np.zeros(1, np.uint64))[0])
        return Philox(a | b << 32, (c | d << 32) << 64)

    def blocks(self, offsets: Array) -> Array:
        """Four 32-bit words for each offset from the counter."""
        low = offsets.astype(np.uint64) + np.uint64(self.counter % 2**64)
        high = (low < offsets).astype(np.uint64) + np.uint64(self.counter >> 64)
        a, b, c, d = low & _LOW, low >> 32, high & _LOW, high >> 32
        for round in range(10):
            keys = [((self.key >> 32 * k) + round * step) & _LOW for k, step in enumerate(_KEY_STEPS)]
            left, right = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
            a, b, c, d = right >> 32 ^ b ^ keys[0], right & _LOW, left >> 32 ^ d ^ keys[1], left & _LOW
        return np.stack([a, b, c, d], -1)


# From the numbers of some groups of samples to a row for each.
Distribution: TypeAlias = Callable[[Philox, Array, DType], Array]


def draw(distribution: Distribution, generator: Philox, count: int, dtype: DType) -> Array:
    """A few groups at a time: the working takes many times the memory of its result."""
    size = _group_size(dtype)
    samples = np.empty((-(-count // size), size), dtype.numpy)
    for first in range(0, len(samples), _GROUPS_AT_ONCE):
        rows = samples[first : first + _GROUPS_AT_ONCE]
        rows[:] = distribution(generator, np.arange(first, first + len(rows), dtype=np.uint64), dtype)
    return samples.ravel()[:count]


def uniform(generator: Philox, groups: Array, dtype: DType) -> Array:
    return _fractions(generator.blocks(groups), dtype)


def normal(generator: Philox, groups: Array, dtype: DType) -> Array:
    return _normals(generator.blocks(groups), dtype)


def truncated_normal(generator: Philox, groups: Array, dtype: DType) -> Array:
    """Each group of samples redraws from a stretch of its own, until all lie within two deviations."""
    size = _group_size(dtype)
    starts = groups * (size * _WORDS_RESERVED_PER_SAMPLE // 4)
    samples, filled = np.zeros((len(groups), size), dtype.numpy), np.zeros(len(groups), int)
    while (short := np.flatnonzero(filled < size)).size:
        for column in _normals(generator.blocks(starts[short]), dtype).T:
            kept = (np.abs(column) < 2) & (filled[short] < size)
            samples[short[kept], filled[short[kept]]] = column[kept]
            filled[short[kept]] += 1
        starts += 1
    return samples


def _group_size(dtype: DType) -> int:
    return 2 if dtype is DType.FP64 else 4


def _fractions(words: Array, dtype: DType) -> Array:
    """In [0, 1), from as many low bits as the type has for its fraction."""
    if dtype is DType.FP64:
        words = words[:, 0::2] << 32 | words[:, 1::2]
    steps = 1 << _FRACTION_BITS[dtype]
    return np.asarray(words % steps / steps).astype(dtype.numpy)


def _normals(words: Array, dtype: DType) -> Array:
    """By Box and Muller. The narrow floats are drawn as float32."""
    wide = dtype if dtype is DType.FP64 else DType.FP32
    fractions = _fractions(words, wide)
    radius = np.sqrt(-2 * np.log(np.maximum(fractions[:, 0::2], 1e-7)))
    angle = (2 * np.pi * fractions[:, 1::2].astype(np.float64)).astype(wide.numpy)
    return np.stack([np.sin(angle) * radius, np.cos(angle) * radius], -1).reshape(
        len(words), fractions.shape[1]
    )
