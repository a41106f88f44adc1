import sys

import numpy as np
from onnx import helper

VERIFY = "verify net.onnx --engine reference"


def save_scaling(save_model, x, factor):
    nodes = [
        helper.make_node("Mul", ["x", "factor"], ["h"], "scale"),
        helper.make_node("Tanh", ["h"], ["y0"], "squash"),
    ]
    save_model({"x": x}, nodes, constants={"factor": np.float32(factor)})


def test_a_correct_conversion_passes(tosmith, save_model, x):
    save_scaling(save_model, x, 2)
    done = tosmith(VERIFY)
    assert (done.status, done.err) == (0, "")
    assert "ONNX Runtime, on 3 samples" in done.out
    report = tosmith(f"{VERIFY} --input x.npy --json").json
    assert (report["passed"], report["samples"]) == (True, 1)


def test_a_difference_exits_with_1_and_names_the_layer(tosmith, save_model, x):
    save_scaling(save_model, x, 2.01)
    tosmith("convert net.onnx -o old.tosa")
    save_scaling(save_model, x, 2)
    done = tosmith(f"{VERIFY} old.tosa")
    assert done.status == 1
    assert "DIFFERS" in done.out
    assert "the first layer that diverges is Mul 'scale'" in done.err
    assert tosmith(f"{VERIFY} old.tosa --json").json["divergence"]["layer"] == {"name": "scale", "op": "Mul"}
    assert tosmith(f"{VERIFY} old.tosa --tolerance 0.01").status == 0


def test_a_missing_runtime_gives_the_install_command(tosmith, save_model, x, monkeypatch):
    save_model({"x": x})
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delitem(sys.modules, "tosmith.verify.runtimes.onnx_runtime", raising=False)
    tosmith(VERIFY).refused('pip install "tosmith[verify]"')
