"""Tiny and huge arguments, signed zeros, infinities and NaN, each compared by its own size."""

import itertools
import math
from functools import partial

import numpy as np
import pytest
from support.torch_cases import as_module, assert_same, expected_of, results_of, through_file

import tosmith

pytestmark = pytest.mark.frameworks

SIZES = [
    0,
    1e-30,
    1e-9,
    1e-4,
    0.1,
    0.3,
    0.5,
    0.9,
    0.9999,
    1,
    1.5,
    2,
    2.5,
    4,
    9,
    30,
    80,
    1e4,
    1e18,
    1e30,
    math.inf,
]
ENDS = [*SIZES, *(-size for size in map(float, SIZES)), math.nan]


def assert_equal_at_the_ends(functions, *inputs, rtol=2e-5, atol=1e-37):
    module = as_module(lambda *operands: [function(*operands) for function in functions])
    model, expected = tosmith.load(module, example_inputs=inputs), expected_of(module, inputs)
    for results in (results_of(model, inputs, "cpu"), results_of(through_file(model), inputs)):
        assert_same(results, expected, rtol, atol)


def test_functions_of_one_number(torch):
    names = (
        "abs acos acosh asin asinh atan atanh ceil cosh erf erfc erfinv exp exp2 expm1 floor frac log log10"
    )
    names += (
        " log1p log2 logit reciprocal round rsqrt sigmoid sign signbit sinh sqrt tanh trunc angle nan_to_num"
    )
    special = torch.special
    functions = [getattr(torch, name) for name in names.split()]
    functions += [special.erfcx, special.ndtri, special.log_ndtr, special.entr, torch.frexp]
    assert_equal_at_the_ends(
        [*functions, lambda x: x**0.5, lambda x: x**-0.5, lambda x: x**3], torch.tensor(ENDS)
    )


def test_circular_and_gamma_functions(torch):
    x = torch.tensor([end for end in ENDS if not 100 < abs(end) < math.inf])
    assert_equal_at_the_ends([torch.sin, torch.cos, torch.tan], x)
    assert_equal_at_the_ends([torch.lgamma, torch.digamma], torch.tensor(ENDS), atol=1e-6)


def test_activations(torch, functional):
    names = (
        "celu elu hardshrink hardsigmoid hardtanh leaky_relu logsigmoid mish relu relu6 selu silu softplus"
    )
    functions = [getattr(functional, name) for name in [*names.split(), "softshrink", "softsign"]]
    assert_equal_at_the_ends(functions, torch.tensor(ENDS))


def test_functions_of_two_numbers(torch):
    names = "atan2 copysign fmax fmin hypot logaddexp maximum minimum pow xlogy heaviside"
    ends = [0.0, -0.0, 1e-30, -1e-9, 0.5, 1, -1, 2, -3, 100, -100, 1e30, math.inf, -math.inf, math.nan]
    a, b = torch.tensor(list(itertools.product(ends, ends))).T.contiguous()
    assert_equal_at_the_ends([getattr(torch, name) for name in names.split()], a, b)


def test_whole_quotients_and_remainders(torch):
    ends = [0.0, 0.1, -0.1, 1, -1, 2, 7.5, -7.5, 1e4, math.inf, -math.inf, math.nan]
    a, b = torch.tensor(list(itertools.product(ends, ends))).T.contiguous()
    truncated = lambda a, b: torch.div(a, b, rounding_mode="trunc")  # noqa: E731
    assert_equal_at_the_ends([torch.floor_divide, torch.remainder, torch.fmod, truncated], a, b, rtol=0)


def test_a_zero_keeps_its_sign(torch):
    names = "asin asinh atan atanh erfinv expm1 log1p neg round sinh sqrt tan tanh trunc abs"
    module = as_module(lambda x: [getattr(torch, name)(x) for name in names.split()])
    x = torch.tensor([0.0, -0.0])
    results = results_of(tosmith.load(module, example_inputs=(x,)), [x])
    np.testing.assert_array_equal(np.signbit(results), np.signbit(expected_of(module, [x])))


def test_the_logarithm_of_a_power_of_its_base_is_whole(torch):
    twos, tens = 2.0 ** torch.arange(-120, 120), torch.tensor([10.0**k for k in range(-9, 30)])
    assert_equal_at_the_ends([torch.log2], twos, rtol=0)
    assert_equal_at_the_ends([torch.log10], tens, rtol=0)


def test_reductions_of_rows_with_infinities(torch):
    inf = math.inf
    rows = torch.tensor(
        [[-inf, -inf, -inf], [inf, 1, inf], [-inf, 90, 100], [1, math.nan, 3], [-200, -300, 0]]
    )
    names = (
        "logsumexp logcumsumexp softmax log_softmax cummax cummin max min median nanmedian argmax nansum sort"
    )
    assert_equal_at_the_ends([partial(getattr(torch, name), dim=1) for name in names.split()], rows)
