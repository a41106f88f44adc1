import math
from statistics import NormalDist

import numpy as np
import pytest

from tosmith import ops
from tosmith.ir import constant

TYPES = pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-5), (np.float64, 1e-12)])


def assert_close(function, reference, points, dtype, error, floor=0):
    x = np.array(points, dtype)
    expected = [reference(float(each)) for each in x]
    np.testing.assert_allclose(function(constant(x)).data, expected, error, floor)


@TYPES
def test_erfc_keeps_its_digits_far_into_the_tail(dtype, error):
    assert_close(ops.erfc, math.erfc, np.linspace(-5, 9 if dtype is np.float32 else 26, 300), dtype, error)
    assert_close(ops.erfcx, lambda x: math.exp(x * x) * math.erfc(x), np.linspace(-3, 20, 99), dtype, error)


@TYPES
def test_the_inverses_reach_the_least_probability(dtype, error):
    tails = np.geomspace(np.finfo(dtype).tiny, 0.4, 300)
    assert_close(
        ops.normal_quantile, NormalDist().inv_cdf, [*tails, *np.linspace(0.4, 0.999, 99)], dtype, error
    )
    x = np.array([*np.geomspace(1e-30, 0.9, 99), -0.5], dtype)
    np.testing.assert_allclose([math.erf(y) for y in ops.erfinv(constant(x)).data], x, error)


@TYPES
def test_lgamma_on_both_sides_of_zero(dtype, error):
    points = [*np.geomspace(1e-30, 1e30, 99), *np.linspace(-9.03, 9, 200), -1e-9, 1, 2]
    assert_close(ops.lgamma, math.lgamma, points, dtype, error, floor=error)


@TYPES
def test_digamma_at_whole_numbers_and_halves(dtype, error):
    def digamma(x):
        """From ψ(1) or ψ(½), by ψ(x + 1) = ψ(x) + 1 / x."""
        start = x % 1 or 1
        first = -np.euler_gamma - (start < 1) * 2 * math.log(2)
        return first + sum(1 / np.arange(start, x)) - sum(1 / np.arange(x, start))

    assert_close(ops.digamma, digamma, [*np.arange(0.5, 30, 0.5), *np.arange(-9.5, 0)], dtype, error, error)
