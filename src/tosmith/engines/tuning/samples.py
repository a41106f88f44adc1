"""Inputs to time a model on."""

import numpy as np

from tosmith.ir import Array, DType, Shape


def random_array(rng: np.random.Generator, dtype: DType, shape: Shape, is_quantized: bool) -> Array:
    """Other wide integers are indices, masks or divisors, and 1 is safe as each of those."""
    if dtype.is_float:
        return np.asarray(rng.random(shape)).astype(dtype.numpy)
    low, high = (dtype.lowest, dtype.highest) if dtype.bits <= 8 or is_quantized else (1, 1)
    return np.asarray(rng.integers(low, high, shape, endpoint=True)).astype(dtype.numpy)
