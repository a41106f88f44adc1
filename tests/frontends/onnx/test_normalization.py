import numpy as np
import pytest
from support.onnx_models import Const, assert_matches_onnxruntime, run_tosmith, single

import tosmith


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def parameters(rng, count, *shape):
    return [Const(np.abs(normal(rng, *shape)) + 0.1) for _ in range(count)]


@pytest.mark.parametrize("shape", [(4, 3), (2, 3, 5), (2, 3, 4, 5)])
@pytest.mark.parametrize("opset", [7, 9, 15])
def test_batch_normalization_in_inference(rng, shape, opset):
    x = normal(rng, *shape)
    assert_matches_onnxruntime(
        *single("BatchNormalization", x, *parameters(rng, 4, 3), epsilon=0.01, opset=opset)
    )


def test_batch_normalization_with_statistics_for_each_element(rng):
    x = normal(rng, 2, 3, 4, 5)
    assert_matches_onnxruntime(
        *single("BatchNormalization", x, *parameters(rng, 4, 3, 4, 5), spatial=0, opset=7)
    )


def test_batch_normalization_in_training(rng):
    operands = [normal(rng, 2, 3, 4, 5), *(constant.array for constant in parameters(rng, 4, 3))]
    assert_matches_onnxruntime(
        *single("BatchNormalization", *operands, training_mode=1, momentum=0.7, outputs=3)
    )


@pytest.mark.parametrize("shape", [(2, 3, 5), (2, 3, 4, 5), (1, 3, 2, 3, 4)])
def test_instance_normalization(rng, shape):
    assert_matches_onnxruntime(*single("InstanceNormalization", normal(rng, *shape), *parameters(rng, 2, 3)))


@pytest.mark.parametrize(("opset", "count"), [(18, 2), (21, 6)])
def test_group_normalization_scales_groups_and_later_channels(rng, opset, count):
    x, (scale, bias) = normal(rng, 2, 6, 3, 4), parameters(rng, 2, count)
    groups = x.reshape(2, 2, -1)
    unit = ((groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)).reshape(
        2, count, -1
    )
    got = run_tosmith(*single("GroupNormalization", x, scale, bias, num_groups=2, opset=opset))["y0"]
    np.testing.assert_allclose(
        got, (unit * scale.array[:, None] + bias.array[:, None]).reshape(x.shape), 1e-4, 1e-5
    )


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(("operands", "outputs"), [(1, 1), (2, 3)])
def test_layer_normalization_and_its_statistics(rng, axis, operands, outputs):
    x = normal(rng, 2, 3, 4)
    weights = parameters(rng, operands, *x.shape[axis:])
    assert_matches_onnxruntime(*single("LayerNormalization", x, *weights, axis=axis, outputs=outputs))


@pytest.mark.parametrize("axis", [1, -1])
def test_rms_normalization(rng, axis):
    x = normal(rng, 2, 3, 4)
    assert_matches_onnxruntime(
        *single("RMSNormalization", x, *parameters(rng, 1, *x.shape[axis:]), axis=axis, opset=23)
    )


def test_float16_statistics_do_not_overflow(rng):
    x, scale = (normal(rng, 2, 64) * 1000).astype(np.float16), Const(np.ones(64, np.float16))
    assert_matches_onnxruntime(*single("LayerNormalization", x, scale), rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("axis", [0, -1])
def test_lp_normalization_leaves_zeros_as_zeros(rng, p, axis):
    x = normal(rng, 3, 4, 5)
    x[:, 1] = 0
    assert_matches_onnxruntime(*single("LpNormalization", x, p=p, axis=axis))


@pytest.mark.parametrize("attrs", [{}, {"axes": [1, 2, 3]}])
def test_mean_variance_normalization(rng, attrs):
    assert_matches_onnxruntime(*single("MeanVarianceNormalization", normal(rng, 2, 3, 4, 5), **attrs))


@pytest.mark.parametrize("size", [1, 3, 5, 21])
@pytest.mark.parametrize("beta", [0.5, 0.75, 1.3])
def test_local_response_normalization(rng, size, beta):
    assert_matches_onnxruntime(
        *single("LRN", normal(rng, 2, 6, 3, 3), size=size, alpha=0.7, beta=beta, bias=1.5)
    )


def test_an_even_response_window_reaches_further_ahead(rng):
    x = normal(rng, 1, 5, 3)
    sums = np.stack([np.square(x[:, max(c - 1, 0) : c + 3]).sum(1) for c in range(5)], 1)
    got = run_tosmith(*single("LRN", x, size=4, alpha=2.0))["y0"]
    np.testing.assert_allclose(got, x / (1 + sums / 2) ** 0.75, 1e-5)


@pytest.mark.parametrize(
    ("op", "count", "attrs", "reason"),
    [
        ("BatchNormalization", 4, {}, "does not fit the 6 channels"),
        ("GroupNormalization", 2, {"num_groups": 4}, "6 channels do not make 4 groups"),
        ("LayerNormalization", 2, {}, "do not broadcast"),
        ("LpNormalization", 0, {"p": 3}, "p must be 1 or 2"),
        ("LRN", 0, {"size": 0}, "size must be positive"),
    ],
)
def test_impossible_layers_are_refused(rng, op, count, attrs, reason):
    with pytest.raises(tosmith.TosmithError, match=reason):
        tosmith.load(single(op, normal(rng, 2, 6, 3), *parameters(rng, count, 5), opset=21, **attrs)[0])


def test_lrn_takes_whole_powers_of_a_negative_base(rng):
    x = rng.uniform(-1, 1, (1, 4, 2, 2)).astype(np.float32)
    assert_matches_onnxruntime(*single("LRN", x, size=3, bias=-1.5, alpha=0.3, beta=1.0))
