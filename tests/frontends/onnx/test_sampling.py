import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support.onnx_models import Const, assert_matches_onnxruntime, run_onnxruntime, run_tosmith, single

import tosmith

BOXES = np.float32(
    [
        [0, 0, 8, 6], [1.3, 0.4, 5.1, 4.7], [2, 2, 2.2, 2.1], [3, 3, 3, 3], [-4.2, -3.1, 3.3, 2.6],
        [-61.3, -90.7, 83.1, 70.9], [30, 30, 41, 45], [2.5, 0.5, 6.5, 4.5],
    ]
)  # fmt: skip
PICTURES = np.arange(len(BOXES)) % 2


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("opset", "mode", "sizes"),
    [
        (16, "bilinear", (4, 5)), (16, "bicubic", (4, 5)), (20, "nearest", (4, 5)),
        (22, "linear", (2, 3, 4)), (22, "nearest", (3, 2, 4)),
    ],
)  # fmt: skip
def test_grid_sample(rng, opset, mode, sizes, padding_mode, align_corners):
    grid = normal(rng, 2, *[5] * len(sizes), len(sizes)) * 2
    grid[0] = np.round(grid[0] * 4) / 4  # ties and edges
    attrs = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    assert_matches_onnxruntime(*single("GridSample", normal(rng, 2, 3, *sizes), grid, opset=opset, **attrs))


@pytest.mark.parametrize(
    ("mode", "sizes"), [("linear", (5,)), ("cubic", (3, 2, 3)), ("linear", (2, 2, 3, 2))]
)
def test_grid_sample_of_ranks_that_onnxruntime_lacks(rng, mode, sizes):
    grid = normal(rng, 1, *[2] * len(sizes), len(sizes))
    model, feeds = single("GridSample", normal(rng, 1, 2, *sizes), grid, opset=20, mode=mode)
    (expected,) = ReferenceEvaluator(model).run(None, feeds)
    np.testing.assert_allclose(run_tosmith(model, feeds)["y0"], expected, atol=1e-5, strict=True)


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int32, np.float16])
def test_nearest_sampling_keeps_any_type(rng, dtype):
    x, grid = rng.integers(0, 256, (1, 2, 3, 4)).astype(dtype), normal(rng, 1, 4, 4, 2)
    floats = run_onnxruntime(*single("GridSample", x.astype(np.float32), grid, opset=20, mode="nearest"))
    got = run_tosmith(*single("GridSample", x, grid, opset=20, mode="nearest"))
    np.testing.assert_array_equal(got["y0"], floats["y0"].astype(dtype), strict=True)


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize(("padding_mode", "far"), [("zeros", 0), ("border", 1), ("reflection", None)])
def test_wild_coordinates_read_nothing_out_of_range(mode, padding_mode, far):
    grid = np.float32([np.nan, np.inf, -np.inf, 3e38, -1e20, 5e9]).reshape(1, 1, 6, 1).repeat(2, -1)
    x = np.ones((1, 1, 3, 4), np.float32)
    y = run_tosmith(*single("GridSample", x, grid, opset=20, mode=mode, padding_mode=padding_mode))["y0"]
    if far is not None:
        np.testing.assert_array_equal(y.ravel()[1:], far)


def test_an_infinite_edge_does_not_leak_into_the_zeros_beyond_it():
    x, grid = np.full((1, 1, 2, 2), np.inf, np.float32), np.float32([[[[3, 3], [0, 0]]]])
    assert_matches_onnxruntime(*single("GridSample", x, grid))


@pytest.mark.parametrize("stored", [np.asarray, Const])
@pytest.mark.parametrize("sampling_ratio", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(
    ("opset", "attrs"),
    [(10, {}), (16, {"spatial_scale": 0.5}), (16, {"coordinate_transformation_mode": "output_half_pixel"})],
)
def test_roi_align(rng, opset, attrs, mode, sampling_ratio, stored):
    x = normal(rng, 2, 3, 6, 8) - 1
    attrs = {**attrs, "mode": mode, "sampling_ratio": sampling_ratio, "output_height": 2, "output_width": 3}
    assert_matches_onnxruntime(*single("RoiAlign", x, stored(BOXES), stored(PICTURES), opset=opset, **attrs))


@pytest.mark.parametrize("sampling_ratio", [0, 2])
def test_roi_align_keeps_infinities_in_the_bins_that_hold_them(rng, sampling_ratio):
    x = normal(rng, 2, 3, 6, 8)
    x[0, :, 1, 1] = np.inf, -np.inf, np.nan
    boxes = np.float32([[0.3, 0.3, 6.9, 5.2]] * 2)
    attrs = {"sampling_ratio": sampling_ratio, "output_height": 3, "output_width": 3}
    assert_matches_onnxruntime(*single("RoiAlign", x, boxes, np.arange(2), **attrs))


def test_in_a_file_a_box_of_no_picture_gives_nan(rng, tmp_path):
    source, feeds = single("RoiAlign", normal(rng, 2, 1, 4, 4), BOXES[:3], np.array([-1, 1, 2]))
    tosmith.load(source).save(tmp_path / "net.tosa")
    y = run_tosmith(tmp_path / "net.tosa", feeds)["y0"]
    assert np.isnan(y).ravel().tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("pooled_shape", "scale"), [((1, 1), 1.0), ((2, 3), 0.5), ((7, 7), 1.0), ((3, 6), 2.0)]
)
def test_max_roi_pool(rng, pooled_shape, scale):
    boxes = np.concatenate([BOXES, rng.uniform(-4, 20, (40, 4))])
    rois = np.column_stack([np.arange(len(boxes)) % 2, boxes]).astype(np.float32)
    x = normal(rng, 2, 3, 13, 16) - 2
    assert_matches_onnxruntime(*single("MaxRoiPool", x, rois, pooled_shape=pooled_shape, spatial_scale=scale))


@pytest.mark.parametrize(("group", "offset_group"), [(1, 1), (2, 3), (6, 2)])
def test_deform_conv(rng, group, offset_group):
    x, weight, bias = normal(rng, 2, 6, 6, 7), Const(normal(rng, 6, 6 // group, 2, 3)), Const(normal(rng, 6))
    offset, mask = normal(rng, 2, offset_group * 12, 3, 6) * 2, normal(rng, 2, offset_group * 6, 3, 6)
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 2, 0, 1]}
    model = single(
        "DeformConv",
        x,
        weight,
        offset,
        bias,
        mask,
        opset=19,
        group=group,
        offset_group=offset_group,
        **window,
    )
    assert_matches_onnxruntime(*model)


@pytest.mark.parametrize("axes", [1, 3])
def test_deform_conv_moved_by_whole_elements_is_a_convolution(rng, axes):
    x, weight = normal(rng, 1, 2, *[4] * axes), normal(rng, 3, 2, *[2] * axes)
    offset = np.zeros((1, 2**axes * axes, *[3] * axes), np.float32)
    offset[:, ::axes] = -1
    expected = run_onnxruntime(*single("Conv", x, weight, pads=[1] + [0] * (2 * axes - 1)))["y0"][:, :, :-1]
    got = run_tosmith(*single("DeformConv", x, weight, offset, opset=19))["y0"]
    np.testing.assert_allclose(got, expected, atol=1e-5, strict=True)


X = np.zeros((1, 2, 4, 4), np.float32)
LARGE = np.zeros((1, 8, 300, 300), np.float32)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("GridSample", (X, X), {}, "the grid must have"),
        ("GridSample", (X, X[..., :2]), {"padding_mode": "wrap"}, "padding_mode must be one of"),
        ("RoiAlign", (X, BOXES, Const(PICTURES)), {}, "outside the batch of 1"),
        ("RoiAlign", (X, BOXES, PICTURES), {"sampling_ratio": 2**40}, "would take 8,192 GiB"),
        ("RoiAlign", (LARGE, BOXES, PICTURES), {"mode": "max", "output_width": 99}, "small sampling ratio"),
        ("MaxRoiPool", (X, BOXES), {"pooled_shape": [2, 2]}, "rows of 5"),
        ("DeformConv", (X, X, X), {}, "the offsets must have a batch of 1, 32 channels"),
    ],
)
def test_refusals(op, inputs, attrs, message):
    with pytest.raises(tosmith.TosmithError, match=message):
        tosmith.load(single(op, *inputs, opset=22, **attrs)[0])


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("size", [(1, 3, 4, 5), (2, 1, 2, 3), (1, 1, 2, 3, 4)])
def test_affine_grid(rng, size, align_corners):
    theta = rng.standard_normal((size[0], len(size) - 2, len(size) - 1), np.float32)
    model = single("AffineGrid", theta, Const(np.int64(size)), opset=20, align_corners=align_corners)
    assert_matches_onnxruntime(*model)
