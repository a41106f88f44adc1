"""Crosswise: each runner on the other's files."""

import json

import numpy as np
import onnx
import pytest
from support import ml_sdk
from support.onnx_graphs import parse
from support.onnx_models import run_onnxruntime
from support.scenarios import buffer, group, image, tensor, write

import tosmith
from tosmith import scenario
from tosmith.images.formats import pixel_format
from tosmith.images.textures import Texture, write_texture

pytestmark = pytest.mark.toolchains

FLOAT_MODEL = """g (float[1,10,16,4] x) => (float[1,8,14,2] y) {
    first = Transpose<perm = [0,3,1,2]>(x)
    product = Conv(first, w)
    positive = Relu(product)
    y = Transpose<perm = [0,2,3,1]>(positive)
}"""
INT8_MODEL = """g (int8[1,10,16,4] x) => (int8[1,8,14,2] y)
<float s = {0.02}, float t = {0.3}, int8 z = {0}> {
    first = Transpose<perm = [0,3,1,2]>(x)
    product = QLinearConv(first, s, z, w, s, z, t, z)
    y = Transpose<perm = [0,2,3,1]>(product)
}"""


@pytest.fixture(params=["float", "int8"])
def case(request, tmp_path, rng, monkeypatch):
    """The model, the format of its input's image, an input, and ONNX Runtime's answer."""
    monkeypatch.chdir(tmp_path)
    x, w = (rng.integers(-127, 128, shape, np.int8) for shape in ((1, 10, 16, 4), (2, 4, 3, 3)))
    text, format = INT8_MODEL, "VK_FORMAT_R8G8B8A8_SINT"
    if request.param == "float":
        text, format, x, w = (
            FLOAT_MODEL,
            "VK_FORMAT_R32G32B32A32_SFLOAT",
            x / np.float32(128),
            w / np.float32(128),
        )
    model = parse(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    return tosmith.load(model), format, x, run_onnxruntime(model, {"x": x})["y"]


def run_both(path, *flags):
    ml_sdk.scenario_runner(path, "--output", "arm", *flags)
    scenario.run(path, output=path.parent / "ours", profiling_dump_path=path.parent / "ours.json", repeat=2)


def assert_agree(expected):
    ours, arms = np.load("ours/y.npy"), np.load("arm/y.npy")
    is_float = expected.dtype.kind == "f"
    np.testing.assert_allclose(ours, arms, atol=1e-5 * is_float, strict=True)
    np.testing.assert_allclose(ours, expected, atol=1e-5 if is_float else 1, strict=True)


def test_arm_runs_our_vgf_dds_and_template(tmp_path, case):
    model, format, x, expected = case
    model.save("m.vgf")
    write_texture(tmp_path / "x.dds", Texture(pixel_format(format), (x[0],)))
    scenario.template("m.vgf", "s.json", inputs=["x.dds"], outputs=["y.npy"])
    run_both(tmp_path / "s.json", "--profiling-dump-path", "arm.json", "--repeat", "2")
    assert_agree(expected)

    def layout(name):
        dump = json.loads((tmp_path / name).read_text())
        fixed = ("Command name", "Command type", "Iteration")
        entries = [*dump["Memory Usage"], *dump["Timestamps"]]
        return list(dump), [(list(entry), [entry[key] for key in fixed]) for entry in entries]

    assert layout("ours.json") == layout("arm.json")


def test_we_run_the_vgf_dds_and_template_of_arm(tmp_path, case):
    model, format, x, expected = case
    model.save("m.tosa")
    packed = ml_sdk.model_converter("m.tosa", "m.vgf")
    np.save("x.npy", x)
    ml_sdk.scenario_runner(write(tmp_path, [image("i", 16, 10, format, src="x.npy", dst="x.dds")]))
    content = ml_sdk.vgf_dump(packed, "--scenario-template")
    assert scenario.template(packed) == content
    _, given, result = content["resources"]
    del given["tensor"]["src"]
    given["tensor"] |= group()
    result["tensor"]["dst"] = "y.npy"
    content["resources"].append(image("i", 16, 10, format, src="x.dds", **group()))
    run_both(write(tmp_path, **content))
    assert_agree(expected)


def test_aliases_and_output_files_are_those_of_arm(tmp_path, rng):
    np.save(tmp_path / "x.npy", rng.random((1, 10, 16, 4), np.float32))
    formats = ["R8_SINT", "R8_UINT", "R8_BOOL_ARM", "R16_SINT", "R16_SFLOAT", "R32_UINT", "R64_SINT"]
    resources = [
        image("i", 16, 10, src="x.npy", dst="i.dds", **group()),
        tensor("left", [1, 10, 5, 4], dst="left.npy", **group()),
        tensor("lower", [1, 6, 16, 4], "VK_FORMAT_R32_SINT", dst="lower.npy", **group(1024)),
        buffer("b", 512, dst="b.npy", **group(256)),
        tensor("scalar", [], dst="scalar.npy"),
        *(tensor(name, [2, 3], f"VK_FORMAT_{name}", dst=f"{name}.npy") for name in formats),
    ]
    run_both(write(tmp_path, resources))
    assert (tmp_path / "ours/i.dds").read_bytes() == (tmp_path / "arm/i.dds").read_bytes()
    for name in ("left", "lower", "b", "scalar", *formats):
        ours, arms = (np.load(tmp_path / folder / f"{name}.npy") for folder in ("ours", "arm"))
        np.testing.assert_array_equal(ours, arms, strict=True, err_msg=name)
