import numpy as np
import pytest
from support.rewriting import noise, optimized

from tosmith import ops
from tosmith.ir import DType, tosa

X = noise(4, 6)
X[0, :3] = np.nan, np.inf, -np.inf


def round_trip(x, dtype):
    return tosa.CAST(tosa.CAST(x, dtype=dtype), dtype=x.dtype)


CASES = {
    "neutral": (lambda x: tosa.IDENTITY((x * 1 + np.zeros(6)) - 0), X, {}),
    "broadcasting zero": (lambda x: x + np.zeros((2, 4, 6)), np.stack([X, X]), {"RESHAPE": 1, "ADD": 1}),
    "zero minus": (lambda x: 0 - x, -X, {"SUB": 1}),
    "reshapes": (lambda x: ops.reshape(ops.reshape(x, [24]), [3, 8]), X.reshape(3, 8), {"RESHAPE": 1}),
    "transposes": (lambda x: ops.transpose(ops.transpose(x, (1, 0)), (1, 0)), X, {}),
    "slices": (lambda x: ops.narrow(ops.narrow(x, 1, 1, 4), 1, 2, 2), X[:, 3:5], {"SLICE": 1}),
    "pads": (lambda x: ops.pad(ops.pad(x, [(1, 0)] * 2), [(0, 1)] * 2), np.pad(X, 1), {"PAD": 1}),
    "unlike pads": (lambda x: ops.pad(ops.pad(x, [(1, 0)] * 2, 3), [(0, 1)] * 2), None, {"PAD": 2}),
    "cropped pad": (lambda x: ops.narrow(ops.pad(x, [(0, 0), (2, 2)]), 1, 2, 6), X, {}),
    "only padding": (lambda x: ops.narrow(ops.pad(x, [(0, 0), (2, 2)], 5), 1, 0, 2), np.full((4, 2), 5), {}),
    "bounds": (lambda x: ops.minimum(1, ops.maximum(x, 0)), np.clip(X, 0, 1), {"CLAMP": 1}),
    "NaN bound": (lambda x: ops.maximum(x, np.nan), X * np.nan, {"MAXIMUM": 1}),
    "disjoint clamps": (lambda x: ops.clamp(ops.clamp(x, 0, 1), 2, 3), np.clip(X, 2, 2), {"CLAMP": 1}),
    "lossless casts": (lambda x: round_trip(x, DType.FP64), X, {}),
    "lossy casts": (lambda x: round_trip(x, DType.FP16), X.astype(np.float16), {"CAST": 2}),
    "twins": (lambda x: x * 3 + x * 3, 6 * X, {"MUL": 1, "ADD": 1}),
}


@pytest.mark.parametrize(("function", "wanted", "left"), CASES.values(), ids=CASES)
def test_what_is_left(function, wanted, left):
    assert optimized(function, X, wanted=wanted) == left
