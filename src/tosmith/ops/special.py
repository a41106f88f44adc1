"""The tails and inverses of the error function, and the gamma function's logarithm and its slope."""

import functools
import itertools
import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from tosmith.ir import DType, Value, tosa
from tosmith.ops.division import divide, sqrt
from tosmith.ops.elementwise import absolute, equal, greater, less, where
from tosmith.ops.functions import in_float32, polynomial, round_half_even
from tosmith.ops.trigonometry import tan

__all__ = ["digamma", "erfc", "erfcx", "erfinv", "lgamma", "normal_quantile"]

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B₂, B₄, …
# Where the fits of erfinv meet. The last two are √−log of the least float32 and normal float64.
_DEPTHS = (0, 2, 4, 10.2, 26.6)


def _by_type(x: Value, single: int, double: int) -> int:
    return double if x.dtype is DType.FP64 else single


@functools.cache
def _coefficients(function: Callable[[float], float], low: float, high: float, degree: int) -> list[float]:
    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(function), degree, domain=[low, high])
    return [float(c) for c in np.polynomial.chebyshev.cheb2poly(fit.coef)]


def _fitted(function: Callable[[float], float], x: Value, low: float, high: float) -> Value:
    """`function(x)` from `low` to `high`, as the polynomial that meets it at Chebyshev's points."""
    unit = (x - (low + high) / 2) * (2 / (high - low))
    return polynomial(unit, _coefficients(function, low, high, _by_type(x, 11, 25)))


def _scaled_tail(t: float) -> float:
    """erfcx(x) / t, for t = 2 / (2 + x)"""
    x = 2 / t - 2
    if x < 8:
        return math.exp(x * x) * math.erfc(x) / t
    terms = (math.prod(range(1, 2 * k, 2)) / (-2 * x * x) ** k for k in range(20))
    return sum(terms) / (x * math.sqrt(math.pi) * t)


def _erfcx_of_size(x: Value) -> Value:
    t = tosa.RECIPROCAL(absolute(x) * 0.5 + 1)
    return t * _fitted(_scaled_tail, t, 0, 1)


@in_float32
def erfcx(x: Value) -> Value:
    """exp(x²) × erfc(x)"""
    tail = _erfcx_of_size(x)
    return where(less(x, 0), tosa.EXP(x * x) * 2 - tail, tail)


@in_float32
def erfc(x: Value) -> Value:
    """1 − erf(x), also where that difference would round to 0."""
    return where(less(x, 0.5), 1 - tosa.ERF(x), tosa.EXP(-(x * x)) * _erfcx_of_size(x))


def _inverse_ratio(depth: float) -> float:
    """erfinv(x) / x, for depth = √−log(1 − x²)"""
    x = math.sqrt(-math.expm1(-(depth**2)))
    tail = math.exp(-(depth**2)) / (2 + 2 * x)
    if x < 0.5:  # the tail rounds x, which the ratio must not see
        x = 1 - 2 * tail
    return -NormalDist().inv_cdf(tail) / (math.sqrt(2) * x)


def _erfinv(x: Value, rest: Value) -> Value:
    """`rest` is 1 − x², which the caller can compute without cancelling."""
    depth = sqrt(absolute(tosa.LOG(rest)))
    *pieces, last = itertools.pairwise(_DEPTHS[: _by_type(x, 4, 5)])
    ratio = _fitted(_inverse_ratio, depth, *last)
    for low, high in reversed(pieces):
        ratio = where(less(depth, high), _fitted(_inverse_ratio, depth, low, high), ratio)
    return x * where(equal(rest, 0), math.inf, ratio)


@in_float32
def erfinv(x: Value) -> Value:
    return _erfinv(x, (1 - x) * (1 + x))


@in_float32
def normal_quantile(p: Value) -> Value:
    return _erfinv(p * 2 - 1, p * 4 * (1 - p)) * math.sqrt(2)


def _lgamma_without_roots(x: float) -> float:
    return math.lgamma(x) / ((x - 1) * (x - 2))


def _stirling(x: Value) -> Value:
    """For x above 3. A float64 needs a larger one, to which Γ(x + 1) = x Γ(x) leads."""
    steps = _by_type(x, 0, 8)
    far = x + steps
    inverse = tosa.RECIPROCAL(far)
    terms = [number / (2 * k * (2 * k - 1)) for k, number in enumerate(_BERNOULLI[: _by_type(x, 4, 7)], 1)]
    series = inverse * polynomial(inverse * inverse, terms) + (math.log(2 * math.pi) - 1) / 2
    total = (far - 0.5) * (tosa.LOG(far) - 1) + series
    for step in range(steps):
        total = total - tosa.LOG(x + step)
    return where(equal(x, math.inf), x, total)


def _positive_lgamma(x: Value) -> Value:
    is_small = less(x, 1)
    roots = where(is_small, x, x - 2) * (x - 1)
    near = roots * _fitted(_lgamma_without_roots, where(is_small, x + 1, x), 1, 3)
    return where(greater(x, 3), _stirling(x), where(is_small, near - tosa.LOG(x), near))


@in_float32
def lgamma(x: Value) -> Value:
    """log |Γ(x)|. Below 0, by Γ(x) Γ(−x) = −π / (x sin πx)."""
    size, angle = absolute(x), absolute(x - round_half_even(x)) * math.pi
    # TOSA bounds only the absolute error of SIN.
    log_sine = where(less(angle, 1e-3), tosa.LOG(angle) - angle * angle * (1 / 6), tosa.LOG(tosa.SIN(angle)))
    positive = _positive_lgamma(size)
    reflected = math.log(math.pi) - tosa.LOG(size) - log_sine - positive
    return where(less(x, 0), where(greater(angle, 0), reflected, math.inf), positive)


@in_float32
def digamma(x: Value) -> Value:
    """The recurrence leads to where the asymptotic series holds. Below 0, ψ(x) = ψ(1 − x) − π / tan πx."""
    is_reflected, steps = less(x, 0), _by_type(x, 6, 12)
    start = where(is_reflected, 1 - x, x)
    inverse = tosa.RECIPROCAL(start + steps)
    terms = [number / (2 * k) for k, number in enumerate(_BERNOULLI[: _by_type(x, 3, 7)], 1)]
    total = tosa.LOG(start + steps) - inverse * (inverse * polynomial(inverse * inverse, terms) + 0.5)
    for step in reversed(range(steps)):
        total = total - tosa.RECIPROCAL(start + step if step else start)
    turn = x - round_half_even(x)
    reflected = where(equal(turn, 0), math.nan, total - divide(math.pi, tan(turn * math.pi)))
    return where(is_reflected, reflected, total)
