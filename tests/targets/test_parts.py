import json

import numpy as np
import onnx
import pytest
from onnx import helper
from support.onnx_graphs import parse
from support.onnx_models import make_model, run_onnxruntime

from tosmith.model.pipeline import Pipeline, PipelineSession
from tosmith.targets import check
from tosmith.targets.parts import write_parts

NAMES = ["../../x", 'a"b\\\n', "$(touch made)", "</script>\u2028层"]
TIDL = "tidl-9.0-am62a"


def cut(folder, model, target, **options):
    (folder / "net.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return write_parts(folder / "net.onnx", target, folder / "parts", **options)


@pytest.mark.parametrize(("target", "suffix"), [(TIDL, "onnx"), ("tosa-fp", "tosa")])
def test_names_stay_text_in_the_plan_and_never_name_a_file(tmp_path, target, suffix):
    steps = zip(["Relu", "Sin", "Relu"], NAMES, NAMES[1:], strict=False)
    feeds = {NAMES[0]: np.float32([[[[1, -2]]]])}
    model = make_model([helper.make_node(op, [x], [y], y) for op, x, y in steps], feeds, NAMES[-1:], opset=11)
    cut(tmp_path, model, target, deny=["Sin"])
    parts = json.loads((tmp_path / "parts" / "plan.json").read_bytes())["parts"]
    assert [part["layers"] for part in parts] == [[name] for name in NAMES[1:]]
    files = [f"part00_accelerator.{suffix}", f"part01_host.{suffix}", f"part02_accelerator.{suffix}"]
    assert {file.name for file in tmp_path.rglob("*")} == {"net.onnx", "parts", "plan.json", *files}
    got = PipelineSession(Pipeline(tmp_path / "parts" / "plan.json"), "reference").run(feeds)
    np.testing.assert_allclose(got[NAMES[-1]], run_onnxruntime(model, feeds)[NAMES[-1]], 1e-6)


def test_no_warning_asks_for_the_cut_that_was_just_made(tmp_path):
    model = parse("g (int32[2] x) => (int32[2] y) { a = Add(x, x)  y = Abs(a) }")
    [fault] = check(model, "ethos-u55", deny=["Abs"]).faults
    assert not any(fault.reason in note for note in cut(tmp_path, model, "ethos-u55", deny=["Abs"]).notes)
    assert any("the opset is 18" in note for note in cut(tmp_path, model, TIDL).notes)


def test_an_input_that_is_listed_twice_is_one(tmp_path):
    model = parse("g (float[2] x, float[2] x) => (float[2] y) { y = Relu(x) }")
    assert [port.name for port in cut(tmp_path, model, TIDL).plan.inputs] == ["x"]


def test_a_name_that_is_not_utf_8_crosses_between_parts(tmp_path):
    model = parse("g (float[2] x) => (float[2] y) { inner = Relu(x)  y = Sin(inner) }")
    tensors = {"x": np.float32([1, -1])}
    for part in cut(tmp_path, model.SerializeToString().replace(b"inner", b"inn\xe9r"), TIDL).plan.parts:
        feeds = {name: tensors[name] for name in part.inputs}
        tensors |= run_onnxruntime(onnx.load(tmp_path / "parts" / part.file), feeds)
    np.testing.assert_allclose(tensors["y"], np.sin([1, 0]), 1e-6)
