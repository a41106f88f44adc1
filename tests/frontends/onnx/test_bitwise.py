import numpy as np
import pytest
from onnx import TensorProto
from support.onnx_models import Const, assert_matches_onnxruntime, run_tosmith, single
from support.onnx_samples import from_layers

import tosmith


def extremes(dtype):
    return np.array([np.iinfo(dtype).min, 1, 77, np.iinfo(dtype).max], dtype)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint16, np.int32, np.uint32])
def test_integer_operators_reach_the_extremes(dtype):
    x = extremes(dtype)
    for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Mod"):
        assert_matches_onnxruntime(*single(op, x[:, None], x[1:], opset=18))
    assert_matches_onnxruntime(*single("BitwiseNot", x, opset=18))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint16, np.int32, np.uint32])
@pytest.mark.parametrize(("direction", "shift"), [("LEFT", np.left_shift), ("RIGHT", np.right_shift)])
def test_shifts_of_any_count_are_numpys(direction, shift, dtype):
    x, counts = extremes(dtype)[:, None], np.array([0, 1, 7, 8, 31, 32, 100, -1]).astype(dtype)
    got = run_tosmith(*single("BitShift", x, counts, direction=direction, opset=28))["y0"]
    np.testing.assert_array_equal(got, shift(x, counts), strict=True)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "wanted"),
    [
        ("BitwiseNot", [np.uint64([1])], {}, np.uint64([2**64 - 2])),
        ("BitShift", [np.int64([3]), Const(np.int64([40]))], {"direction": "LEFT"}, np.int64([3 << 40])),
        ("BitCast", [np.int64([1])], {"to": TensorProto.DOUBLE}, np.float64([5e-324])),
    ],
)
def test_results_that_need_all_64_bits_are_refused_only_in_a_file(op, inputs, attrs, wanted, tmp_path):
    source, feeds = single(op, *inputs, opset=28, **attrs)
    np.testing.assert_array_equal(run_tosmith(source, feeds)["y0"], wanted, strict=True)
    with pytest.raises(tosmith.ConversionError, match="a TOSA file carries"):
        tosmith.load(source).save(tmp_path / "net.tosa")


@pytest.mark.parametrize("engine", ["reference", "cpu", pytest.param("opencl", marks=pytest.mark.toolchains)])
def test_sessions_keep_every_bit_of_a_float(engine):
    inputs = "int32[4] i, float[4] f, uint64[4] u, double[4] d, int32[4] n"
    layers = """y0 = BitCast<to=1>(i) y1 = BitCast<to=6>(f) y2 = BitCast<to=11>(u) y3 = BitCast<to=13>(d)
        small = Cast<to=7>(n) y4 = BitCast<to=11>(small)"""
    short = np.int32([-1, 0x7F800001, 0x7FC12345, 7])
    long = np.uint64([2**64 - 1, 0x7FF0000000000001, 1_700_000_000_123_456_789, 7])
    feeds = {"i": short, "f": short.view("f4"), "u": long, "d": long.view("f8"), "n": short}
    got = run_tosmith(from_layers(26, inputs, "", layers), feeds, engine)
    wanted = [short, short, long, long, short.astype(np.int64)]
    assert [y.tobytes() for y in got.values()] == [y.tobytes() for y in wanted]


def test_the_bits_of_a_float64_are_written_as_onnx(tmp_path):
    x = np.float64([1700000050.5, -1e300, 5e-324, -0.0, np.inf, 1])
    source = from_layers(26, "double[6] x, int64[6] i", "", "y0 = BitCast<to=7>(x) y1 = BitCast<to=11>(i)")
    tosmith.load(source).save(tmp_path / "net.onnx", opset=18)
    got = run_tosmith(tmp_path / "net.onnx", {"x": x, "i": x.view(np.int64)})
    assert [y.tobytes() for y in got.values()] == [x.tobytes()] * 2
