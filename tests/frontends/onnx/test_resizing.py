import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support.onnx_models import Const, assert_matches_onnxruntime, run_tosmith, single

import tosmith

COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
FILTERS = [
    *({"nearest_mode": way} for way in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")),
    {"mode": "linear"},
    {"mode": "linear", "antialias": 1},
    {"mode": "cubic"},
    {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
    {"mode": "cubic", "antialias": 1},
]


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def floats(*numbers):
    return Const(np.array(numbers, np.float32))


def ints(*numbers):
    return Const(np.array(numbers, np.int64))


def assert_matches_onnx_reference(model, feeds):
    (want,) = ReferenceEvaluator(model).run(None, feeds)
    np.testing.assert_allclose(run_tosmith(model, feeds)["y0"], want, 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("attrs", FILTERS)
def test_random_resizes_match_onnxruntime(rng, coordinates, attrs):
    attrs = attrs | {"coordinate_transformation_mode": coordinates, "opset": 19}
    for _ in range(3):
        x, scales = normal(rng, 1, 2, *rng.integers(3, 20, 2)), rng.choice([0.5, 0.6, 0.7, 1, 1.5, 2, 3], 2)
        assert_matches_onnxruntime(*single("Resize", x, None, floats(1, 1, *scales), **attrs), atol=5e-5)
        sizes = ints(1, 2, *rng.integers(1, 40, 2))
        assert_matches_onnxruntime(*single("Resize", x, None, None, sizes, **attrs), atol=5e-5)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize(("size", "count"), [(14, 19), (14, 39), (18, 21), (18, 39)])
def test_ties_that_float32_misses_break_as_in_onnxruntime(rng, rounding, size, count):
    assert_matches_onnxruntime(
        *single("Resize", normal(rng, size), None, None, ints(count), nearest_mode=rounding)
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_region_of_interest_extrapolates(rng, mode):
    attrs = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0, "mode": mode}
    roi = floats(0, 0, -0.21, 0.33, 1, 1, 0.82, 1.27)
    assert_matches_onnxruntime(
        *single("Resize", normal(rng, 1, 2, 6, 7), roi, None, ints(1, 2, 9, 4), **attrs)
    )


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_axes_and_the_aspect_ratio_policy(rng, policy):
    attrs = {"axes": [3, -2], "keep_aspect_ratio_policy": policy, "mode": "linear", "opset": 19}
    assert_matches_onnx_reference(
        *single("Resize", normal(rng, 1, 2, 5, 7), None, None, ints(9, 13), **attrs)
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "scales", [(2,), (3, 0.5), (1, 1, 2), (1, 2, 3, 1), (2, 1, 1, 2), (1, 1, 2, 1), (1, 1, 2, 0.5, 3)]
)
def test_any_axes_of_any_rank_resize(rng, mode, scales):
    x = normal(rng, *rng.integers(2, 6, len(scales)))
    assert_matches_onnx_reference(*single("Resize", x, None, floats(*scales), mode=mode, opset=19))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32])
def test_nearest_moves_integers_exactly(rng, dtype):
    x = rng.integers(0, 2**31, (1, 2, 3, 4)).astype(dtype)
    assert_matches_onnxruntime(*single("Resize", x, None, floats(1, 1, 2, 1.5)))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_interpolated_integers_round_and_saturate(rng, mode):
    x = rng.choice([0, 101, 255], (1, 1, 4, 4)).astype(np.uint8)
    assert_matches_onnx_reference(*single("Resize", x, None, floats(1, 1, 2, 2), mode=mode, opset=19))


def test_opset_11_has_empty_operands_and_a_mode_of_its_own(rng):
    attrs = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor", "opset": 11}
    assert_matches_onnxruntime(
        *single("Resize", normal(rng, 1, 2, 5, 7), floats(), floats(), ints(1, 2, 3, 9), **attrs)
    )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_the_forms_before_opset_11(rng, mode):
    x = normal(rng, 1, 2, 10, 7)
    assert_matches_onnxruntime(*single("Upsample", x, scales=[1.0, 1.0, 2.0, 1.5], mode=mode, opset=7))
    assert_matches_onnxruntime(*single("Upsample", x, floats(1, 1, 3, 2), mode=mode, opset=9))
    assert_matches_onnxruntime(*single("Resize", x, floats(1, 1, 0.7, 1.5), mode=mode, opset=10))


def test_a_scale_that_keeps_the_size_still_resamples_and_says_so(rng):
    model, feeds = single(
        "Resize", normal(rng, 1, 1, 4, 4), None, floats(1, 1, 1.1, 1), mode="linear", opset=19
    )
    assert_matches_onnx_reference(model, feeds)
    assert any("keeps its size" in note for note in tosmith.load(model).notes)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_random_pads_match_onnxruntime(rng, mode):
    for rank in [1, 2, 3, 4] * 3:
        x, pads = normal(rng, *rng.integers(5, 7, rank)), ints(*rng.integers(-1, 3, 2 * rank))
        assert_matches_onnxruntime(*single("Pad", x, pads, floats(1.5), mode=mode, opset=19))


def test_pad_takes_axes_and_a_value_from_an_input(rng):
    x, fill = normal(rng, 2, 3, 4), np.array(2.5, np.float32)
    assert_matches_onnxruntime(*single("Pad", x, ints(2, -1, 1, 2), fill, ints(-1, 0), opset=18))


def test_pad_before_opset_11_has_attributes(rng):
    assert_matches_onnxruntime(*single("Pad", normal(rng, 2, 3), pads=[1, 0, 2, 3], value=-1.0, opset=9))


@pytest.mark.parametrize(
    ("op", "operands", "attrs", "reason"),
    [
        ("Resize", [], {}, "either scales or sizes"),
        ("Resize", [None, floats(1, 2), ints(2, 6)], {}, "either scales or sizes"),
        ("Resize", [None, floats(1, -2)], {}, "scales must be positive"),
        ("Resize", [None, floats(2)], {}, "1 scales do not fit 2 axes"),
        ("Resize", [None, floats(1e6, 1e6)], {}, "above 2 GiB"),
        ("Resize", [None, floats(1, 2)], {"mode": "area"}, "the mode must be"),
        ("Resize", [None, np.ones(2, np.float32)], {}, "scales comes from input 'x2'"),
        ("Pad", [ints(1, 1)], {}, "pads must be 4 numbers"),
        ("Pad", [ints(-2, 0, 1, 0)], {"mode": "edge"}, "no elements to pad with"),
        ("Pad", [ints(0, 0, 0, 2**40)], {"mode": "wrap"}, "would take 8,192 GiB"),
    ],
)
def test_impossible_operands_are_refused(rng, op, operands, attrs, reason):
    with pytest.raises(tosmith.TosmithError, match=reason):
        tosmith.load(single(op, normal(rng, 2, 3), *operands, opset=19, **attrs)[0])
