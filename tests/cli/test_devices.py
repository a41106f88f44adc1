import numpy as np
import pytest
from onnx import helper

pytestmark = pytest.mark.toolchains


def test_devices_are_listed_as_text_and_as_json(tosmith):
    first = tosmith("devices --json").json["devices"][0]
    assert first["number"] == 0
    assert first["name"] in tosmith("devices").out


def test_a_model_runs_and_is_profiled_on_a_chosen_device(tosmith, save_model, x):
    save_model({"x": x}, [helper.make_node("Exp", ["x"], ["y"], "grow")], ["y"])
    assert tosmith("run net.onnx --input x.npy --engine opencl --device 0 -o y.npz").status == 0
    np.testing.assert_allclose(np.load("y.npz")["y"], np.exp(x), rtol=1e-6)
    report = tosmith("bench net.onnx --engine opencl --profile --repetitions 3 --json").json
    assert [kernel["layers"] for kernel in report["profile"]["kernels"]] == [["grow"]]
    assert report["arena_bytes"] >= 2 * x.nbytes
    tosmith("bench net.onnx --engine opencl --device 99").refused("names no OpenCL device")
