import numpy as np
import pytest
from support.quantized_tflite import NARROW, Case

import tosmith

pytestmark = pytest.mark.parametrize("dtype", NARROW)


def same_format(case, op, *inputs, **options):
    """Tuples among the inputs are the shapes of tensors that share the output's scale and zero point."""
    format = case.format()
    operands = [case.input(x, **format) if isinstance(x, tuple) else x for x in inputs]
    return case.op(op, *operands, to=case.output(**format), **options)


@pytest.mark.parametrize("op", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
@pytest.mark.parametrize(("padding", "taps", "activation"), [("SAME", 4, "NONE"), ("VALID", 2, "RELU")])
def test_pools_are_exact(tmp_path, rng, dtype, op, padding, taps, activation):
    case = Case(tmp_path, rng, dtype)
    window = {"padding": padding, "stride_h": 2, "stride_w": 1, "filter_height": taps, "filter_width": 3}
    case.check(same_format(case, op, (2, 13, 12, 5), fused_activation_function=activation, **window))


@pytest.mark.parametrize(("op", "span"), [("MEAN", 3), ("SUM", 60)])
@pytest.mark.parametrize(("axes", "keep"), [([1, 2], True), ([-1], False), ([0, 1, 1], False)])
def test_means_and_sums_are_exact(tmp_path, rng, dtype, op, span, axes, keep):
    case = Case(tmp_path, rng, dtype)
    case.check(case.op(op, case.input((3, 7, 5, 200)), axes, to=case.output(span), keep_dims=keep))


@pytest.mark.parametrize("option", ["align_corners", "half_pixel_centers", None])
@pytest.mark.parametrize(("shape", "size"), [((5, 9), [10, 18]), ((5, 9), [17, 33]), ((12, 1), [7, 4])])
def test_bilinear_resizing(tmp_path, rng, dtype, option, shape, size):
    case = Case(tmp_path, rng, dtype)
    y = same_format(case, "RESIZE_BILINEAR", (2, *shape, 3), size, **({option: True} if option else {}))
    by_powers_of_two = size == ([17, 33] if option == "align_corners" else [10, 18])
    case.check(y, steps=int(dtype != "int8" and not by_powers_of_two), share=0.1)


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("RESIZE_NEAREST_NEIGHBOR", [(1, 4, 5, 2), [9, 7]], {"half_pixel_centers": True}),
        ("PAD", [(2, 3), [[1, 0], [2, 2]]], {}),
        ("MIRROR_PAD", [(3, 3), [[1, 0], [2, 2]]], {}),
        ("SPACE_TO_BATCH_ND", [(1, 3, 4, 2), [2, 2], [[1, 0], [2, 2]]], {}),
        ("RESHAPE", [(2, 3), [6]], {}),
        ("TRANSPOSE", [(2, 3), [1, 0]], {}),
        ("GATHER", [(5, 3), [4, 0]], {}),
        ("STRIDED_SLICE", [(5, 6), [0, 1], [5, 6], [2, 2]], {}),
        ("CONCATENATION", [(2, 3), (1, 3)], {}),
        ("PACK", [(2, 3), (2, 3)], {"values_count": 2, "axis": 1}),
        ("MAXIMUM", [(9, 9), (9,)], {}),
        ("MINIMUM", [(9, 9), (9,)], {}),
        ("REDUCE_MAX", [(9, 9), [1]], {}),
        ("REDUCE_MIN", [(9, 9), [0]], {}),
    ],
)
def test_moving_and_picking_are_exact(tmp_path, rng, dtype, op, inputs, options):
    case = Case(tmp_path, rng, dtype)
    assert not case.check(same_format(case, op, *inputs, **options)).notes


def test_joining_requantizes(tmp_path, rng, dtype):
    """LiteRT does so only for uint8, where it is the judge."""

    case = Case(tmp_path, rng, dtype)
    x = case.input(case.every_value(), scale=0.02, zero_point=3 * (dtype != "int16"))
    y = case.op("CONCATENATION", x, x, to=case.output(scale=0.03, zero_point=0))
    if dtype == "uint8":
        case.check(y)
    else:
        model = tosmith.load(case.net.save(tmp_path, y))
        (actual,) = tosmith.compile(model, engine="reference").run(case.feeds).values()
        wanted = (case.feeds["x0"] - 3.0 * (dtype != "int16")) * 2 / 3
        np.testing.assert_array_equal(actual, np.rint(np.tile(wanted, 2)))
