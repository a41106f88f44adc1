import subprocess
import sys

import numpy as np
import pytest
from flatbuffers import flexbuffers
from onnx import helper
from support import manual
from support.onnx_models import make_model, single
from support.tflite_models import single_op

import tosmith
from tosmith import custom
from tosmith.frontends.registry import USER_CONVERTERS, Registry

X = np.linspace(-3, 3, 12, dtype=np.float32).reshape(3, 4)


@pytest.fixture(autouse=True)
def no_converters_left_behind(monkeypatch):
    for framework in USER_CONVERTERS:
        monkeypatch.setitem(USER_CONVERTERS, framework, Registry())


@pytest.fixture
def plugin(tmp_path):
    """The manual's own examples."""
    [step] = [step for step in manual.steps("converting.md") if step.file == "my_operators.py"]
    (tmp_path / "my_operators.py").write_text(step.text)
    return tmp_path / "my_operators.py"


def acme_swish(**attrs):
    model = make_model([helper.make_node("Swish", ["x"], ["y"], domain="com.acme", **attrs)], {"x": X}, ["y"])
    model.opset_import.append(helper.make_opsetid("com.acme", 1))
    return model


def run(source, feeds):
    (result,) = tosmith.compile(tosmith.load(source), engine="reference").run(feeds).values()
    return result


def test_the_command_line_takes_a_plugin(plugin, tmp_path):
    (tmp_path / "net.onnx").write_bytes(acme_swish(beta=2.0).SerializeToString())
    convert = ["convert", "net.onnx", "-o", "net.tosa"]
    without = subprocess.run(
        [sys.executable, "-m", "tosmith", *convert], cwd=tmp_path, capture_output=True, text=True
    )
    assert without.returncode == 1 and "com.acme.Swish 'y'" in without.stderr
    subprocess.run([sys.executable, "-m", "tosmith", "--plugin", plugin, *convert], cwd=tmp_path, check=True)
    np.testing.assert_allclose(run(tmp_path / "net.tosa", {"x": X}), X / (1 + np.exp(-2 * X)), rtol=1e-6)


def test_a_tflite_converter_gets_the_custom_options(plugin, tmp_path):
    custom.load_plugin(plugin)
    options = bytes(flexbuffers.Dumps({"limit": 1.5}))
    path, feeds = single_op(tmp_path, "AcmeLimit", X, custom_options=options)
    np.testing.assert_array_equal(run(path, feeds), np.clip(X, -1.5, 1.5))


def test_an_attribute_that_the_converter_does_not_name_is_refused(plugin):
    custom.load_plugin(plugin)
    with pytest.raises(tosmith.ConversionError, match="its attribute 'gamma' is not supported"):
        tosmith.load(acme_swish(gamma=2.0))


def test_a_users_converter_replaces_ours():
    custom.converts("onnx", "Relu")(lambda x: custom.clamp(x, 0, 1))
    np.testing.assert_array_equal(run(*single("Relu", X)), np.clip(X, 0, 1))


def test_a_broken_plugin_is_reported_with_its_line(tmp_path):
    (tmp_path / "broken.py").write_text("from tosmith import custom\ncustom.converts('caffe', 'Scale')\n")
    with pytest.raises(
        tosmith.FileError, match="failed at line 2: InputError: there is no framework 'caffe'"
    ):
        custom.load_plugin(tmp_path / "broken.py")


def test_a_mistake_in_a_converter_is_shown_with_its_line():
    custom.converts("onnx", "com.acme.Swish")(lambda x: x.no_such_thing)
    with pytest.raises(tosmith.ConversionError, match=r"line \d+ of '.*test_custom.py': AttributeError"):
        tosmith.load(acme_swish())


def test_a_missing_plugin_is_named(tmp_path):
    with pytest.raises(tosmith.FileError, match=r"there is no plug-in '.*absent\.py'"):
        custom.load_plugin(tmp_path / "absent.py")


def test_a_plug_in_that_exits_is_a_failure_and_not_a_silent_success(tmp_path):
    (tmp_path / "exits.py").write_text("raise SystemExit(0)\n")
    with pytest.raises(tosmith.FileError, match="failed at line 1: SystemExit"):
        custom.load_plugin(tmp_path / "exits.py")


def test_a_folder_is_no_plug_in(tmp_path):
    with pytest.raises(tosmith.FileError, match="is a folder"):
        custom.load_plugin(tmp_path)
