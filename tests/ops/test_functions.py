import numpy as np
import pytest

from tosmith import ConversionError, ops, passes
from tosmith.ir import Graph, constant, interpret, placeholder, tosa

SPECIAL = np.float32([-np.inf, -1e30, -3, -2, -1, -0.5, -0.0, 0, 0.5, 1, 2, 2.5, 3, 1e30, np.inf, np.nan])
SWEEP = np.float32([sign * size for size in np.geomspace(1e-12, 80, 400) for sign in (-1, 1)])


def lowered(function, *arrays):
    inputs = [placeholder(constant(array).type) for array in arrays]
    return passes.legalize(Graph.of(inputs, [function(*inputs)]))


def compute(function, *arrays):
    """The reference interpreter raises on any operand that TOSA leaves undefined."""
    return interpret(lowered(function, *arrays), arrays)[0]


def assert_same_floats(got, want):
    np.testing.assert_allclose(got, want, rtol=2e-6, strict=True)
    np.testing.assert_array_equal(np.signbit(got)[~np.isnan(want)], np.signbit(want)[~np.isnan(want)])


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def test_power_is_c_pow_for_every_pair_of_special_values():
    a, b = SPECIAL[:, None], SPECIAL[None]
    assert_same_floats(compute(ops.power, a, b), np.power(a, b))


@pytest.mark.parametrize("number", [*SPECIAL, 7, -16, 17, -33, 1.5])
def test_power_with_a_constant_operand_is_c_pow(number):
    number = np.float32(number)
    exponents = np.full_like(SPECIAL, number)  # given one number, NumPy may take a root
    assert_same_floats(compute(lambda x: ops.power(x, number), SPECIAL), np.power(SPECIAL, exponents))
    assert_same_floats(compute(lambda x: ops.power(number, x), SPECIAL), np.power(number, SPECIAL))


@pytest.mark.parametrize("exponent", [2, 3, -2, 0.5, -0.5])
def test_simple_constant_exponents_need_no_pow_and_still_broadcast(exponent):
    x, exponents = np.float32([0.3, 1, 7]), np.full((2, 1), exponent, np.float32)
    graph = lowered(lambda x: ops.power(x, exponents), x)
    assert tosa.POW not in {node.op for node in graph.nodes}
    assert_same_floats(interpret(graph, [x])[0], x**exponents)


def test_the_root_of_a_mean_square_needs_no_guard():
    x = np.float32([[3, -4]])
    graph = lowered(lambda x: ops.power(ops.reduce_mean(ops.power(x, 2), [1]) + 3.5, -0.5), x)
    assert tosa.SELECT not in {node.op for node in graph.nodes}
    assert_same_floats(interpret(graph, [x])[0], np.float32([0.25]))


def test_integer_powers_are_exact_and_negative_ones_truncate():
    pairs = [
        (a, b) for a in range(-7, 8) for b in range(-3, 32) if abs(a) ** max(b, 0) < 2**31 and (a or b >= 0)
    ]
    pairs += [(a, b) for a in (-1, 0, 1) for b in (64, 65, 2**31 - 1)]
    a, b = np.int32(pairs).T
    assert compute(ops.power, a, b).tolist() == [int(a**b) for a, b in pairs]


@pytest.mark.parametrize(
    ("function", "meaning"),
    [
        (ops.expm1, np.expm1),
        (ops.log1p, np.log1p),
        (ops.softplus, lambda x: np.logaddexp(x, 0)),
        (ops.mish, lambda x: x * np.tanh(np.logaddexp(x, 0))),
        (ops.softsign, lambda x: x / (1 + np.abs(x))),
        (ops.elu, lambda x: np.where(x < 0, np.expm1(x), x)),
        (ops.sign, np.sign),
    ],
)
def test_functions_keep_their_relative_accuracy_from_tiny_to_infinite(function, meaning):
    x = np.concatenate([SWEEP, SPECIAL])
    np.testing.assert_allclose(compute(function, x), meaning(x.astype(np.float64)), rtol=2e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_rounding_sends_ties_to_even(dtype):
    halves = (np.arange(-9, 10) / 2).astype(dtype)
    large = [2**23 - 0.5, 2**23 + 1, -(2**24) + 1, 1023.5, 2047]
    x = np.concatenate([halves, np.nextafter(halves, 9), np.nextafter(halves, -9), large, SPECIAL]).astype(
        dtype
    )
    assert_same_floats(compute(ops.round_half_even, x), np.rint(x))


def test_float_functions_refuse_integers():
    with pytest.raises(ConversionError, match=r"must be a float, and is int32\[2\]"):
        compute(ops.softplus, np.int32([1, 2]))
