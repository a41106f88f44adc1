from pathlib import Path

import numpy as np
import pytest
from onnx import helper

IMAGE = np.zeros((1, 4, 8, 8), np.float32)


def test_convert_says_one_line_and_its_file_runs(tosmith, save_model, x):
    save_model({"x": x}, [helper.make_node("Relu", ["x"], ["y0"])])
    done = tosmith("convert net.onnx -o net.tosa")
    assert (done.status, done.err, len(done.out.splitlines())) == (0, "", 1)
    assert "PRO-FP" in done.out
    assert tosmith("run net.tosa --input x.npy -o y.npy --engine reference").status == 0
    np.testing.assert_array_equal(np.load("y.npy"), np.maximum(x, 0))
    assert tosmith("convert net.onnx -o net.tosa --json").json["bytes"] == Path("net.tosa").stat().st_size
    assert tosmith("inspect net.tosa --json").json["source_operators"] is None


def test_convert_never_replaces_its_model(tosmith, save_model, x):
    save_model({"x": x})
    tosmith("convert net.onnx -o net.tosa")
    Path("link.tosa").symlink_to("net.tosa")
    tosmith("convert link.tosa -o ./net.tosa").refused("would replace")
    tosmith("convert net.onnx -o nowhere/net.tosa").refused("no folder")


@pytest.mark.parametrize(
    ("op", "weight", "attrs", "multiply_adds"),
    [
        ("Conv", (5, 4, 3, 3), {}, 6 * 6 * 5 * 4 * 9),
        ("Conv", (4, 1, 3, 3), {"group": 4}, 6 * 6 * 4 * 9),
        ("ConvTranspose", (4, 5, 3, 3), {"strides": [2, 2]}, 8 * 8 * 4 * 5 * 9),
        ("MatMul", (8, 7), {}, 4 * 8 * 8 * 7),
    ],
)
def test_inspect_counts_work_and_weights(tosmith, save_model, rng, op, weight, attrs, multiply_adds):
    weight = rng.standard_normal(weight, np.float32)
    save_model({"x": IMAGE}, [helper.make_node(op, ["x", "w"], ["y0"], **attrs)], constants={"w": weight})
    summary = tosmith("inspect net.onnx --json").json
    assert summary["inputs"] == [
        {"name": "x", "dtype": "float32", "shape": [1, 4, 8, 8], "quantization": None}
    ]
    assert summary["source_operators"] == {op: 1}
    assert summary["tosa"]["multiply_adds"] == multiply_adds
    assert 0 <= summary["tosa"]["weight_bytes"] - weight.nbytes <= 8 * 4  # a bias of zeros
    assert summary["tosa"]["requires"] == ["PRO-FP"]


def test_inspect_shows_a_model_that_does_not_convert(tosmith, save_model, x):
    nodes = [helper.make_node("Relu", ["x"], ["h"]), helper.make_node("NonZero", ["h"], ["y0"], "where")]
    save_model({"x": x}, nodes)
    done = tosmith("inspect net.onnx")
    assert done.status == 1
    assert all(word in done.out for word in ("float32[2,3]", "Relu", "NonZero"))
    assert "NonZero 'where'" in done.err
    assert "NonZero 'where'" in tosmith("inspect net.onnx --json").json["error"]
    assert tosmith("inspect net.onnx --end-at h").status == 0
