import json

import numpy as np
import pytest
from PIL import Image
from support import ml_sdk
from support.onnx_graphs import parse
from support.scenarios import faults, save_doubler

import tosmith
from tosmith import scenario


@pytest.mark.parametrize(
    ("ours", "theirs"), [({}, ()), ({"frame_boundaries": True}, ("--scenario-template-add-boundaries",))]
)
def test_the_template_is_that_of_vgf_dump(tmp_path, x, ours, theirs):
    model = tmp_path / "doubler.vgf"
    assert scenario.template(model, **ours) == ml_sdk.vgf_dump(model, "--scenario-template", *theirs)


def test_a_template_does_not_run_until_it_is_filled_in(tmp_path, x):
    found = faults(tmp_path, **scenario.template(tmp_path / "doubler.vgf"))
    assert list(found) == ["resources[1].tensor.src", "resources[2].tensor.dst"]


@pytest.mark.parametrize("source", ["x.npy", "x.dds"])
def test_a_finished_scenario_runs_from_another_folder(tmp_path, x, source, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tests").mkdir()
    content = scenario.template("doubler.vgf", "tests/s.json", inputs=[source], outputs=["y.npy"])
    assert json.loads((tmp_path / "tests/s.json").read_text()) == content
    scenario.run("tests/s.json", engine="reference")
    np.testing.assert_array_equal(np.load("y.npy"), 2 * x + 1)


@pytest.mark.parametrize("model", ["m.onnx", "m.vgf"])
def test_pictures_are_aliased_on_both_sides_and_go_by_the_source_names(tmp_path, rng, model, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_doubler(tmp_path / model, (1, 2, 3, 3))
    pixels = rng.integers(0, 256, (2, 3, 3), np.uint8)
    Image.fromarray(pixels).save("in.png")
    scenario.template(model, "s.json", inputs=["x=in.png"], outputs={"y": "out.dds"})
    scenario.run("s.json", engine="reference")
    written = np.fromfile("out.dds", np.float32)[-pixels.size :]
    np.testing.assert_allclose(written, pixels.reshape(-1) / 127.5 + 1, rtol=1e-6)


def test_a_picture_reaches_a_uint8_model_unshifted(tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tosmith.load(parse("g (uint8[1,2,3,3] x) => (float[1,2,3,3] y) { y = Cast<to = 1>(x) }")).save("m.vgf")
    pixels = rng.integers(0, 256, (2, 3, 3), np.uint8)
    Image.fromarray(pixels).save("in.png")
    scenario.template("m.vgf", "s.json", inputs=["in.png"], outputs=["y.npy"])
    scenario.run("s.json", engine="reference")
    np.testing.assert_array_equal(np.load("y.npy")[0], pixels)


@pytest.fixture
def unsigned(tmp_path, monkeypatch):
    """x.npy, and a uint8 model whose VGF says int8, as no RESCALE shows the sign."""
    monkeypatch.chdir(tmp_path)
    model = parse("g (uint8[2,3] x) => (uint8[3,2] y) { y = Transpose(x) }")
    tosmith.load(model).save("m.vgf")
    x = np.uint8([[0, 1, 127], [128, 200, 255]])
    np.save("x.npy", x)
    return x


@pytest.mark.parametrize("runner", ["ours", pytest.param("arm", marks=pytest.mark.toolchains)])
def test_a_uint8_model_takes_and_gives_uint8_files(unsigned, runner):
    scenario.template("m.vgf", "s.json", inputs=["x.npy"], outputs=["y.npy"])
    if runner == "arm":
        ml_sdk.scenario_runner("s.json")
    else:
        assert scenario.run("s.json", engine="reference").notes == ()
    np.testing.assert_array_equal(np.load("y.npy"), unsigned.T, strict=True)


def test_a_uint8_result_that_is_saved_as_int8_is_warned_of(unsigned, tmp_path):
    np.save("x.npy", unsigned.view(np.int8))
    text = json.dumps(scenario.template("m.vgf"))
    for placeholder, file in (("INPUT", "x.npy"), ("OUTPUT", "y.npy")):
        text = text.replace(f"TEMPLATE_PATH_TENSOR_{placeholder}_0", file)
    (tmp_path / "s.json").write_text(text)
    with pytest.warns(tosmith.TosmithWarning, match=r"resources\[2\].tensor.dst: .* .view\('uint8'\)"):
        scenario.run("s.json", engine="reference")
    np.testing.assert_array_equal(np.load("y.npy").view(np.uint8), unsigned.T)


@pytest.mark.parametrize(
    ("shape", "files", "words"),
    [
        ((1, 3, 2, 4), {"inputs": ["x.dds"]}, "--size 2x3"),
        ((1, 4, 8, 8), {"inputs": ["x.dds"]}, "--io-layout nhwc"),
        ((1, 2, 3, 1), {"inputs": ["x.dds"]}, "--format VK_FORMAT_R32_SFLOAT"),
        ((24,), {"inputs": ["x.npy"]}, "the dims are"),
        ((24,), {"inputs": ["z=x.npy"]}, "no input 'z'"),
        ((24,), {"outputs": ["a.npy", "b.npy"]}, "no output is left for 'b.npy'"),
        ((24,), {"outputs": ["s.json"]}, "use -o s.json"),
        ((1, 2, 3, 4), {"inputs": ["x.npy"], "outputs": ["x.npy"]}, "would replace"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(tmp_path, x, shape, files, words, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tosmith.TosmithError, match=words):
        scenario.template(save_doubler(tmp_path / "m.vgf", shape), "s.json", **files)
    assert not (tmp_path / "s.json").exists()
