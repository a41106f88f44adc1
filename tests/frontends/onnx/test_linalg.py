import numpy as np
import pytest
from support.onnx_models import Const, assert_matches_onnxruntime, run_tosmith, single

import tosmith


@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 4), (4, 5)], [(4,), (4,)], [(4,), (2, 4, 5)], [(2, 3, 4), (4,)], [(2, 3, 4), (4, 5)],
        [(2, 1, 3, 4), (5, 4, 2)], [(3, 0), (0, 2)],
    ],
)  # fmt: skip
def test_matmul_broadcasts_as_numpy_does(rng, shapes):
    assert_matches_onnxruntime(
        *single("MatMul", *(rng.standard_normal(shape, np.float32) for shape in shapes))
    )


@pytest.mark.parametrize("bias", [None, (), (5,), (3, 1), (3, 5)])
@pytest.mark.parametrize("attrs", [{}, {"transA": 1, "alpha": 0.5}, {"transB": 1, "beta": -2.0}])
def test_gemm(rng, attrs, bias):
    a = rng.standard_normal((4, 3) if "transA" in attrs else (3, 4), np.float32)
    b = rng.standard_normal((5, 4) if "transB" in attrs else (4, 5), np.float32)
    c = None if bias is None else rng.standard_normal(bias, np.float32)
    assert_matches_onnxruntime(*single("Gemm", a, Const(b), c, **attrs))


def test_gemm_ignores_its_bias_when_beta_is_zero():
    ones = np.ones((2, 2), np.float32)
    assert_matches_onnxruntime(*single("Gemm", ones, ones, ones * np.nan, beta=0.0))


def test_gemm_keeps_leading_axes_in_the_newest_opsets(rng):
    a, b = rng.standard_normal((2, 4, 3), np.float32), rng.standard_normal((4, 5), np.float32)
    got = run_tosmith(*single("Gemm", a, b, opset=29, transA=1))["y0"]
    np.testing.assert_allclose(got, a.swapaxes(1, 2) @ b, atol=1e-5)


def test_a_bias_larger_than_the_product_is_refused():
    ones = np.ones((2, 2), np.float32)
    with pytest.raises(tosmith.ConversionError, match="does not broadcast to the product"):
        tosmith.load(single("Gemm", ones[:1], ones, ones)[0])
