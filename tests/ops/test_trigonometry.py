import numpy as np
import pytest
from support.lowering import computed

from tosmith import ops

SIZES = np.concatenate([np.geomspace(1e-30, 3e38, 2000), np.linspace(0, 4, 2001), [89.3, np.inf, np.nan]])
NEAR_ONE = 1 + np.arange(-20, 20) * 2.0**-23
X = np.concatenate([SIZES, NEAR_ONE, -SIZES, -NEAR_ONE]).astype(np.float32)


@pytest.mark.parametrize("name", ["tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"])
def test_the_relative_error_is_small_everywhere(name):
    with np.errstate(all="ignore"):
        want = getattr(np, name.replace("a", "arc", name[0] == "a"))(X.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(computed(getattr(ops, name), X), want, rtol=1e-6, strict=True)


def test_atan2_knows_every_quadrant_zero_and_infinity():
    x = np.float32([0, 1e-40, 1e-3, 1, 2, 3e38, np.inf, np.nan])
    x = np.append(x, -x)
    np.testing.assert_allclose(computed(ops.atan2, x[:, None], x), np.arctan2(x[:, None], x), 1e-6, 1e-37)
