import numpy as np
import pytest
from onnx import helper
from support.onnx_models import assert_matches_onnxruntime, single

import tosmith


def microsoft(rng, op, *shapes, **attrs):
    inputs = [shape and rng.standard_normal(shape).astype(np.float32) for shape in shapes]
    model, feeds = single(op, *inputs, domain="com.microsoft", **attrs)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, feeds


@pytest.mark.parametrize(
    ("op", "shapes", "attrs"),
    [
        ("Gelu", [(3, 8)], {}),
        ("BiasGelu", [(3, 8), (8,)], {}),
        ("FastGelu", [(3, 8)], {}),
        ("FastGelu", [(3, 8), (8,)], {}),
        ("QuickGelu", [(3, 8)], {}),
        ("QuickGelu", [(3, 8)], {"alpha": 1.0}),
        ("FusedMatMul", [(2, 4, 3), (5, 4)], {"transA": 1, "transB": 1, "alpha": 0.5}),
        ("FusedMatMul", [(4,), (4, 5)], {"transA": 1}),
        ("FusedMatMul", [(3, 2, 6, 4), (5, 2, 6, 4)], {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
        ("SkipLayerNormalization", [(2, 3, 8), (3, 8), (8,)], {}),
        ("SkipLayerNormalization", [(2, 3, 8), (2, 3, 8), (8,), (8,), (8,)], {"epsilon": 0.1, "outputs": 4}),
        ("SkipLayerNormalization", [(3, 8), (3, 8), (8,), None, (8,)], {}),
        ("SkipSimplifiedLayerNormalization", [(2, 3, 8), (1, 3, 8), (8,)], {}),
        ("SkipSimplifiedLayerNormalization", [(2, 3, 8), (2, 3, 8), (8,), (8,)], {"outputs": 4}),
    ],
)
def test_operator(rng, op, shapes, attrs):
    assert_matches_onnxruntime(*microsoft(rng, op, *shapes, **attrs))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", None), ("Tanh", None), ("Sigmoid", None), ("LeakyRelu", [0.3]), ("Clip", [-1.0, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)  # fmt: skip
def test_fused_conv_adds_its_residual_before_the_activation(rng, activation, parameters):
    shapes = (1, 4, 5, 5), (6, 2, 3, 3), (6,), (1, 6, 5, 5)
    attrs = {"activation": activation, "activation_params": parameters, "group": 2, "pads": [1] * 4}
    assert_matches_onnxruntime(*microsoft(rng, "FusedConv", *shapes, **attrs))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", []), ("Softplus", []), ("Softsign", []), ("Elu", ["alpha"]), ("LeakyRelu", ["alpha"]),
        ("ThresholdedRelu", ["alpha"]), ("Selu", ["alpha", "gamma"]), ("HardSigmoid", ["alpha", "beta"]),
    ],
)  # fmt: skip
def test_fused_gemm(rng, activation, parameters):
    attrs = {f"activation_{name}": 0.3 + k / 4 for k, name in enumerate(parameters)}
    attrs |= {"activation": activation, "transB": 1, "beta": 2.0}
    assert_matches_onnxruntime(*microsoft(rng, "FusedGemm", (3, 4), (5, 4), (5,), **attrs))


@pytest.mark.parametrize("axis", [-1, 1])
def test_simplified_layer_normalization(rng, axis):
    x, scale = (rng.standard_normal(shape).astype(np.float32) for shape in ((2, 3, 4), (2, 3, 4)[axis:]))
    assert_matches_onnxruntime(*single("SimplifiedLayerNormalization", x, scale, axis=axis, outputs=2))


@pytest.mark.parametrize(
    ("activation", "message"), [("Mish", "must be one of"), ("Clip", "takes the parameters")]
)
def test_an_unknown_or_incomplete_activation_is_refused(rng, activation, message):
    with pytest.raises(tosmith.TosmithError, match=message):
        tosmith.load(microsoft(rng, "FusedConv", (1, 1, 2, 2), (1, 1, 1, 1), activation=activation)[0])
