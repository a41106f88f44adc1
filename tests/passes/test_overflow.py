"""What a TOSA file would get wrong is refused when it is written, and still runs."""

from contextlib import nullcontext

import numpy as np
import pytest
from support.onnx_models import assert_matches_onnxruntime, run_onnxruntime
from support.onnx_samples import from_layers

import tosmith

_CONSTANTS = "int64 big = {1000003}, int64 k = {61}, int64 huge = {1099511627776}"
_FEEDS = {"x": np.int64([5, 40000])}


def _source(layers):
    return from_layers(18, "int64[2] x", _CONSTANTS, layers)


@pytest.mark.parametrize(
    "layers",
    [
        "y = Mul(x, big)",
        "a = Mul(x, k) b = Add(a, x) c = Mul(k, b) d = Add(c, x) y = Mul(d, k)",
        "y = Add(x, huge)",
        "y = Max(x, huge)",
        "a = Less(x, k) y = Where(a, x, huge)",
        "y = Identity(huge)",
    ],
)
def test_an_output_that_is_likely_to_overflow_is_refused_in_a_file(layers, tmp_path):
    assert_matches_onnxruntime(_source(layers), _FEEDS)
    model = tosmith.load(_source(layers))
    with pytest.raises(tosmith.ConversionError, match=r"(?s)output 'y' is int64.*run or bundle the source"):
        model.save(tmp_path / "net.tosa")
    assert not list(tmp_path.iterdir())
    model.save(tmp_path / "net.onnx")


@pytest.mark.parametrize(
    "layers",
    [
        "a = Mul(x, k) y = Add(a, x)",
        "y = Mod(x, big)",
        "a = Div(x, big) y = Mul(a, big)",
        "a = Mod(x, k) y = Mul(a, big)",
        "a = ArgMax(x) y = Mul(a, big)",
        "a = Less(x, k) b = Cast<to=7>(a) y = Mul(b, big)",
        "a = Mul(x, big) b = Mul(a, big) y = Mod(b, k)",
        "a = Add(x, huge) y = Div(a, big)",
        "y = Min(x, huge)",
    ],
)
def test_arithmetic_whose_outputs_fit_is_written(layers, tmp_path):
    tosmith.load(_source(layers)).save(tmp_path / "net.tosa")
    got = tosmith.compile(tosmith.load(tmp_path / "net.tosa"), engine="reference").run(_FEEDS)
    np.testing.assert_array_equal(got["y"], run_onnxruntime(_source(layers), _FEEDS)["y"], strict=True)


@pytest.mark.parametrize(("number", "becomes"), [("1e-100", "0"), ("-1e+50", "infinite")])
def test_a_constant_that_float32_loses_is_refused_in_a_file(number, becomes, tmp_path):
    source = from_layers(18, "double[2] x", f"double k = {{{number}}}", "y = Add(x, k)")
    assert_matches_onnxruntime(source, {"x": np.float64([0, 1])}, rtol=0, atol=0)
    with pytest.raises(
        tosmith.ConversionError, match=rf"(?s)Add 'y'.*is {becomes}\n  run or bundle the source"
    ):
        tosmith.load(source).save(tmp_path / "net.tosa")


@pytest.mark.parametrize(("type", "number"), [("double", 1e50), ("double", 1e-100), ("int64", 2**31)])
def test_a_file_refuses_an_input_that_it_would_lose(type, number, tmp_path):
    with pytest.warns(tosmith.TosmithWarning, match="no float64") if type == "double" else nullcontext():
        tosmith.load(from_layers(18, f"{type}[1] x", "", "y = Abs(x)")).save(tmp_path / "net.tosa")
    session = tosmith.compile(tosmith.load(tmp_path / "net.tosa"), engine="reference")
    with pytest.raises(tosmith.InputError, match=r"input 'x' holds .* run the source model"):
        session.run({"x": np.array([number])})


def test_int32_products_wrap_as_in_their_source():
    assert_matches_onnxruntime(
        from_layers(18, "int32[2] x", "", "y = Mul(x, x)"), {"x": np.int32([3, 70000])}
    )
