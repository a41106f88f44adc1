"""float64 keeps its range and digits, and wide integers their last bits, in every converter."""

import math

import numpy as np
import onnx
import pytest
from support.onnx_models import Const, assert_matches_onnxruntime, run_onnxruntime, run_tosmith, single
from support.onnx_samples import from_layers

import tosmith

SIZES = np.float64(
    [1e-100, 1e-9, 0.01, 0.124, 0.126, 0.41, 0.42, 0.999, 1.001, 2.5, 30, 8200, 1.3e8, 1700000050.5, 1e50]
)
FUNCTIONS = {
    "Acos": np.arccos, "Acosh": np.arccosh, "Asin": np.arcsin, "Asinh": np.arcsinh, "Atan": np.arctan,
    "Atanh": np.arctanh, "Cosh": np.cosh, "Sinh": np.sinh, "Tan": np.tan,
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "LeakyRelu": lambda x: np.where(x < 0, x * np.float32(0.01), x),
}  # fmt: skip


@pytest.mark.parametrize("engine", ["reference", "cpu"])
def test_functions_of_float64(engine, tmp_path):
    x = np.r_[SIZES, -SIZES]
    layers = " ".join(f"y{op} = {op}(x)" for op in FUNCTIONS)
    model = tosmith.load(from_layers(22, f"double[{x.size}] x", "", layers))
    for name, got in tosmith.compile(model, engine).run({"x": x}).items():
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(got, FUNCTIONS[name[1:]](x), 1e-14, err_msg=name)
    model.save(tmp_path / "net.tosa")


@pytest.mark.parametrize("length", [12, 128, 600])
def test_transforms_of_float64(rng, length):
    x = rng.normal(size=(1, length, 2)) * 1e50
    got = run_tosmith(*single("DFT", x))["y0"]
    np.testing.assert_allclose(got @ [1, 1j], np.fft.fft(x @ [1, 1j]), rtol=0, atol=1e38)


def test_statistics_of_float64(rng):
    x = rng.normal(size=(2, 5)) * 1e-4
    assert_matches_onnxruntime(*single("LayerNormalization", x, np.ones(5)), rtol=1e-12, atol=0)
    layers = "y = ai.onnx.ml.Scaler<offset=[1700000000.0], scale=[2.0]>(x)"
    assert_matches_onnxruntime(from_layers(18, "double[1] x", "", layers), {"x": np.float64([1700000050.5])})


def test_a_float64_constant_is_not_taken_for_one_nearby():
    layers = "g = HardSigmoid<alpha=0.16666667, beta=0.5>(x) y = Mul(x, g)"
    got = run_tosmith(from_layers(22, "double[1] x", "", layers), {"x": np.float64([2])})["y"]
    np.testing.assert_allclose(got, 2 * (2 * float(np.float32(1 / 6)) + 0.5), 1e-15)


def test_float64_is_clipped_to_its_last_finite_number(tmp_path):
    source, feeds = single("Clip", np.float64([np.inf, 1e300, -5]), Const(np.float64(0)))
    assert_matches_onnxruntime(source, feeds, rtol=0, atol=0)
    tosmith.load(source).save(tmp_path / "net.tosa")


def test_hard_swish_is_written_with_the_digits_of_float64(tmp_path):
    source, feeds = single("HardSwish", np.float64([2]), opset=22)
    tosmith.load(source).save(tmp_path / "net.onnx")
    np.testing.assert_allclose(run_onnxruntime(onnx.load(tmp_path / "net.onnx"), feeds)["y0"], 5 / 3, 1e-15)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_a_mean_of_64_bits_does_not_wrap(rng, dtype):
    info = np.iinfo(dtype)
    x = rng.integers(info.min, info.max, (40, 8), dtype) >> rng.choice([0, 60], (40, 1)).astype(dtype)
    x[:3] = np.array([[1_700_000_000_123_456_789], [info.max], [info.min]], dtype)
    sums = [sum(row) for row in x.tolist()]
    got = run_tosmith(*single("ReduceMean", x, axes=[1], keepdims=0))["y0"]
    assert got.tolist() == [total // 8 if total > 0 else -(-total // 8) for total in sums]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_norms_and_means_of_integers_are_exact_in_a_file_too(rng, dtype, tmp_path):
    x = (rng.integers(-(2**30), 2**30, (40, 3)) >> rng.integers(0, 31, (40, 1))).astype(dtype)
    x[0], x[1] = 0, [3 * 100_000_007, 0, 4 * 100_000_007]
    layers = "y0 = ReduceL2<axes=[1], keepdims=0>(x) y1 = ReduceMean<axes=[1], keepdims=0>(x)"
    source = from_layers(17, f"{x.dtype}[40,3] x", "", layers)
    tosmith.load(source).save(tmp_path / "net.tosa")
    for model in (source, tmp_path / "net.tosa"):
        norms, means = run_tosmith(model, {"x": x}).values()
        assert norms.tolist() == [math.isqrt(sum(k * k for k in row)) for row in x.tolist()]
        assert means.tolist() == [int(sum(row) / 3) for row in x.tolist()]


def test_integers_that_pass_through_a_float_keep_their_digits():
    x = np.int64([[3 * 2**40 + 3, 4 * 2**40 + 4]])
    assert run_tosmith(*single("ReduceL2", x))["y0"].item() == 5 * 2**40 + 5
    assert_matches_onnxruntime(*single("Pow", np.int32([2**30 + 77]), np.float32([0.999])))
    resize = single(
        "Resize",
        x + 1,
        None,
        None,
        Const(np.int64([1, 3])),
        mode="linear",
        coordinate_transformation_mode="align_corners",
    )
    assert run_tosmith(*resize)["y0"].tolist() == [[3 * 2**40 + 4, 7 * 2**39 + 4, 4 * 2**40 + 5]]


@pytest.mark.parametrize("length", [5, 3000])
@pytest.mark.parametrize("engine", ["reference", "cpu"])
def test_running_products_overflow_only_where_the_sources_do(length, engine):
    x = np.resize(np.float32([1e-30, 1e30, 1e30, 0, 1e30]), length)
    got = run_tosmith(*single("CumProd", x, Const(np.int64(0)), opset=26), engine)["y0"]
    np.testing.assert_array_equal(got, np.cumprod(x))


def test_the_smallest_and_largest_float32_divide():
    x = np.float32([1e-39, 3e38, 1e-45, 4])
    assert_matches_onnxruntime(*single("Div", x, x), rtol=0, atol=0)
