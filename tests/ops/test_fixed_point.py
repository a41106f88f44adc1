import numpy as np
import pytest
from support.lowering import computed

from tosmith import ops
from tosmith.errors import ConversionError
from tosmith.ir import DType


def extremes(dtype, rng):
    info = np.iinfo(dtype)
    return np.concatenate(
        [[info.min, info.max], np.arange(-9, 9), rng.integers(info.min, info.max, 80)]
    ).astype(dtype)


def test_multipliers_hold_any_scale():
    scales = np.array([0, 1e-30, 2**-32, 1e-3, 1 - 2**-40, 1, 1e6])
    multiplier, shift = ops.fixed_multiplier(scales)
    np.testing.assert_allclose(multiplier / 2.0**shift, scales, rtol=2**-31, atol=1e-29)
    assert ops.fixed_multiplier(1e30) == (2**31 - 1, 2)
    with pytest.raises(ConversionError, match="finite and not negative"):
        ops.fixed_multiplier([1, np.nan])


@pytest.mark.parametrize("source", ["int8", "int16", "int32"])
@pytest.mark.parametrize("target", ["int8", "int16"])
@pytest.mark.parametrize("scale", [0, 1e-12, 0.003, 1, 7.3, 1e5, 1e20, [1e-8, 3e3]])
def test_rescale_rounds_and_saturates_within_tosas_rules(rng, source, target, scale):
    x, info = extremes(source, rng).reshape(-1, 2), np.iinfo(target)
    zero_point = 0 if source == "int32" else -5
    actual = computed(lambda v: ops.rescale(v, scale, DType.of(target), input_zp=zero_point, output_zp=9), x)
    wanted = np.clip((x.astype(float) - zero_point) * scale + 9, info.min, info.max)
    assert np.abs(actual - wanted).max() <= 0.5001


@pytest.mark.parametrize("source", ["int8", "int16"])
@pytest.mark.parametrize("target", ["int8", "int16"])
def test_a_table_follows_its_function(source, target):
    given, info = np.iinfo(source), np.iinfo(target)
    x, step = np.arange(given.min, given.max + 1).astype(source), 4 / given.max
    actual = computed(
        lambda v: ops.tabulated(np.tanh, v, (step, 3), (1.1 / info.max, -2), DType.of(target)), x
    )
    error = np.abs(actual - (np.tanh((x - 3.0) * step) * info.max / 1.1 - 2)).max()
    assert error <= (2 if source == target == "int16" else 0.51)


def test_a_jump_stays_within_what_table_defines():
    x = np.arange(-32768, 32768).astype(np.int16)
    actual = computed(lambda v: ops.tabulated(lambda r: 1 / r, v, (1e-6, 0), (1e-9, 0), DType.INT16), x)
    assert (actual[x < -256] == -32768).all() and (actual[x > 256] == 32767).all()


@pytest.mark.parametrize("source", ["int8", "int16"])
@pytest.mark.parametrize(("target", "output_q"), [("int8", (1 / 255, -128)), ("int16", (1 / 32767, 0))])
@pytest.mark.parametrize(("classes", "span"), [(1, 9), (7, 20), (600, 0.1), (5000, 0.1)])
def test_softmax_takes_any_axis_and_output_scale(rng, source, target, output_q, classes, span):
    info = np.iinfo(source)
    x, step = rng.integers(info.min, info.max, (classes, 3)).astype(source), span / 2**info.bits
    actual = computed(
        lambda v: ops.integer_softmax(v, (step, 0), output_q, DType.of(target), beta=1.5, axis=0), x
    )
    shares = np.exp(x * step * 1.5) / np.exp(x * step * 1.5).sum(0)
    assert np.abs(actual - (shares / output_q[0] + output_q[1])).max() <= (
        5 if source == target == "int16" else 0.6
    )
