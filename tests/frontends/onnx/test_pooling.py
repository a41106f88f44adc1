import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support.onnx_models import assert_matches_onnxruntime, run_tosmith, single

import tosmith


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def random_window(rng, axes):
    kernel = rng.integers(1, 4, axes)
    attrs = {"kernel_shape": kernel.tolist(), "ceil_mode": int(rng.integers(2))}
    attrs["auto_pad"] = str(rng.choice(["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]))
    if attrs["auto_pad"].startswith("SAME"):  # ONNX Runtime keeps to the specification only thus far
        return attrs | {"strides": rng.integers(1, kernel + 1).tolist()}
    if attrs["auto_pad"] == "NOTSET":
        attrs["pads"] = rng.integers(0, np.tile(kernel, 2)).tolist()
    return attrs | {
        "strides": rng.integers(1, 4, axes).tolist(),
        "dilations": rng.integers(1, 3, axes).tolist(),
    }


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("MaxPool", {}),
        ("AveragePool", {"count_include_pad": 0}),
        ("AveragePool", {"count_include_pad": 1}),
        ("LpPool", {"p": 2}),
        ("LpPool", {"p": 3}),
    ],
)
def test_random_pools_match_onnxruntime(rng, op, attrs, axes):
    for _ in range(12):
        x = normal(rng, 2, 2, *rng.integers(5, 9, axes))
        window = random_window(rng, axes)
        if attrs.get("count_include_pad") and window["ceil_mode"]:
            window.pop("dilations", None)
        assert_matches_onnxruntime(*single(op, x, opset=19, **attrs, **window))


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("storage_order", [0, 1])
def test_indices_name_the_first_maximum(rng, axes, storage_order):
    for _ in range(8):
        ties = np.round(normal(rng, 2, 2, *rng.integers(5, 9, axes)))
        attrs = random_window(rng, axes)
        assert_matches_onnxruntime(*single("MaxPool", ties, outputs=2, storage_order=storage_order, **attrs))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("dilation", [1, 2])
def test_max_pool_takes_bytes(rng, dtype, dilation):
    x = rng.integers(0, 256, (1, 2, 6, 6)).astype(dtype)
    attrs = {"kernel_shape": [2, 3], "pads": [1, 1, 1, 1], "dilations": [dilation] * 2}
    assert_matches_onnxruntime(*single("MaxPool", x, **attrs))


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_a_kernel_past_the_level_limit_is_cut_into_parts(rng, op):
    assert_matches_onnxruntime(
        *single(op, normal(rng, 1, 1, 8300), kernel_shape=[8200], strides=[50], pads=[3, 0])
    )


def test_same_padding_counts_the_dilation_and_says_that_onnxruntime_does_not(rng):
    attrs = {"kernel_shape": [3, 2], "dilations": [2, 2], "auto_pad": "SAME_UPPER"}
    model, feeds = single("MaxPool", normal(rng, 1, 2, 5, 6), **attrs)
    np.testing.assert_array_equal(
        run_tosmith(model, feeds)["y0"], ReferenceEvaluator(model).run(None, feeds)[0]
    )
    assert any("ONNX Runtime's result differs" in note for note in tosmith.load(model).notes)


@pytest.mark.parametrize("shape", [(2, 3, 7), (1, 3, 4, 5), (1, 2, 3, 4, 5)])
@pytest.mark.parametrize(
    ("op", "attrs"),
    [("GlobalAveragePool", {}), ("GlobalMaxPool", {}), *(("GlobalLpPool", {"p": p}) for p in (1, 2, 3))],
)
def test_global_pools_match_onnxruntime(rng, op, attrs, shape):
    assert_matches_onnxruntime(*single(op, normal(rng, *shape), **attrs))


@pytest.mark.parametrize(
    ("op", "attrs", "reason"),
    [
        ("MaxPool", {"kernel_shape": [5, 5]}, "the kernel spans 5"),
        ("AveragePool", {"kernel_shape": [2]}, "kernel must be 2 numbers"),
        ("LpPool", {"kernel_shape": [2, 2], "p": 0}, "p must be positive"),
    ],
)
def test_impossible_attributes_are_refused(rng, op, attrs, reason):
    with pytest.raises(tosmith.TosmithError, match=reason):
        tosmith.load(single(op, normal(rng, 1, 2, 4, 4), **attrs)[0])


def test_a_dilated_average_whose_divisor_is_disputed_is_refused(rng):
    attrs = {"kernel_shape": [2], "strides": [2], "dilations": [2], "ceil_mode": 1, "count_include_pad": 1}
    assert_matches_onnxruntime(*single("AveragePool", normal(rng, 1, 2, 7), opset=19, **attrs))
    with pytest.raises(tosmith.TosmithError, match="divide differently"):
        tosmith.load(single("AveragePool", normal(rng, 1, 2, 8), opset=19, **attrs)[0])
