import numpy as np
import pytest
from support.lowering import computed

from tosmith import ops

SPECIAL = np.float32([0, -0.0, 1, -1, 0.1, 3, -7, 49, 1e-45, 3e38, np.inf, -np.inf, np.nan])


def any_floats(rng, dtype, count=20_000):
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)


@pytest.mark.parametrize("floored", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_float_remainders_are_exact_for_any_quotient(rng, dtype, floored):
    with np.errstate(all="ignore"):
        a, b = (np.append(any_floats(rng, dtype), x.astype(dtype)) for x in np.meshgrid(SPECIAL, SPECIAL))
        want = (np.mod if floored else np.fmod)(a, b)
    got = computed(lambda a, b: ops.remainder(a, b, floored), a, b)
    np.testing.assert_array_equal(got, want, strict=True)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("number", [1e-44, 0.1, -6.2831855, 3e38])
def test_either_operand_may_be_a_constant(rng, number):
    x = any_floats(rng, np.float32, 2000)
    with np.errstate(all="ignore"):
        want = [np.mod(x, np.float32(number)), np.mod(np.float32(number), x)]
    got = computed(lambda x: [ops.remainder(x, number, True), ops.remainder(number, x, True)], x)
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("floored", [False, True])
@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_integer_remainders_reach_the_extremes(dtype, floored):
    b = np.array([np.iinfo(dtype).min, -7, -1, 1, 3, np.iinfo(dtype).max], dtype)
    a = np.append(b, dtype(0))[:, None]
    with np.errstate(all="ignore"):
        want = (np.mod if floored else np.fmod)(a, b)
    np.testing.assert_array_equal(
        computed(lambda a, b: ops.remainder(a, b, floored), a, b), want, strict=True
    )


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.float32])
def test_floor_divide_is_numpys(dtype):
    a = np.arange(-100, 100).astype(dtype)[:, None]
    b = np.array([-49, -3, 1, 7, 41, *([0.1, -0.3] if dtype is np.float32 else [])], dtype)
    np.testing.assert_array_equal(computed(ops.floor_divide, a, b), a // b, strict=True)
