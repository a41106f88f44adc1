"""No command or function replaces a file that was read for the same work."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from support.onnx_graphs import parse

import tosmith as library
from tosmith import bench, sweep
from tosmith.quantize import quantize, read_samples
from tosmith.repair import repair

FIXTURES = Path(__file__).parents[1] / "fixtures"
TIDL = "tidl-9.0-am62a"
REFERENCE = "--engine reference"


def network():
    model = parse("g (float[1,2,2,3] x) => (float[1,2] y) { f = Flatten(x)  y = MatMul(f, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(12, 2, dtype="f"), "w"))
    return model


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(network(), "net.onnx")
    onnx.save(network(), "split.onnx", save_as_external_data=True, location="w.onnx", size_threshold=0)
    for name in ("d/0/a.png", "d/1/b.png"):
        Path(name).parent.mkdir(parents=True)
        Image.new("RGB", (2, 2), "red").save(name)
    np.savez("samples.npz", x=np.ones((1, 2, 2, 3), "f"))
    texts = {
        "plug.py": "",
        "labels.json": "a\nb\n",
        "truth.csv": "0/a.png,0\n",
        "base.toml": f'version = 1\nextends = "{TIDL}"\n',
        "mine.toml": 'version = 1\nextends = "base.toml"\n',
        "sweep.toml": 'version = 1\n[[models]]\nfile = "split.onnx"\n',
    }
    for name, text in texts.items():
        Path(name).write_text(text)
    os.link("d/1/b.png", "picture.tosa")
    os.link("samples.npz", "samples.tosa")
    os.symlink("base.toml", "link.html")
    os.symlink("samples.npz", "samples.onnx")


@pytest.mark.parametrize(
    "command",
    [
        "convert split.onnx -o w.onnx",
        "convert net.onnx -o d/../net.onnx",
        f"--plugin plug.py check net.onnx --target {TIDL} --html plug.py",
        "check net.onnx --target mine.toml --html base.toml",
        "check net.onnx --target mine.toml --html link.html",
        f"quantize net.onnx --calibration d {REFERENCE} -o picture.tosa",
        f"quantize net.onnx --calibration samples.npz {REFERENCE} -o samples.tosa",
        f"run net.onnx --input samples.npz {REFERENCE} -o samples.npz",
        f"eval net.onnx --dataset d --truth truth.csv {REFERENCE} -o truth.csv",
        f"repair split.onnx --target {TIDL} -o w.onnx",
        f"repair net.onnx --target {TIDL} --input samples.npz -o samples.onnx",
        "bench split.onnx --trace w.onnx",
        "tune split.onnx --export w.onnx",
        "tune --import labels.json --export labels.json",
        "sweep sweep.toml --csv w.onnx",
        "sweep sweep.toml --html sweep.toml",
        "scenario template split.onnx -o w.onnx",
        "scenario template split.onnx --output w.onnx",
    ],
)
def test_a_command_keeps_what_it_reads(tosmith, command):
    before = contents()
    tosmith(command).refused("would replace")
    assert contents() == before


def test_a_module_that_a_plug_in_imports_is_kept(tosmith, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    Path("converters_of_mine.py").write_text("x = 1\n")
    Path("plug.py").write_text("import converters_of_mine\n")
    command = f"--plugin plug.py check net.onnx --target {TIDL} --html converters_of_mine.py"
    tosmith(command).refused("would replace")


def test_a_scenario_keeps_its_graphs_external_data(tosmith):
    tosmith("scenario template split.onnx --output y.npy -o s.json")
    np.save("x.npy", np.ones((1, 2, 2, 3), "f"))
    Path("s.json").write_text(Path("s.json").read_text().replace("TEMPLATE_PATH_TENSOR_INPUT_0", "x.npy"))
    tosmith(f"scenario run --scenario s.json {REFERENCE} --profiling-dump-path w.onnx").refused(
        "would replace"
    )


def test_the_name_of_an_old_files_sidecar_is_not_taken(tosmith):
    shutil.copy(FIXTURES / "plan_v1/part01_host.tosa", "old.tosa")
    tosmith("check old.tosa --target tosa-int --html old.tosa.json").refused("sidecar")


def test_a_file_named_like_a_sweeps_lock_is_kept(tosmith):
    Path("sweep.sqlite.lock").write_text("mine")
    tosmith("sweep sweep.toml").refused("would be lost")
    assert Path("sweep.sqlite.lock").read_text() == "mine"


def quantized():
    model = library.load("net.onnx")
    return quantize(model, read_samples("d", model), engine="reference")[0]


def trace(path):
    result = bench.benchmark(library.load("split.onnx"), warmup=0, repetitions=1, by_kernel=True)
    bench.write_trace(path, result.profile)


@pytest.mark.parametrize(
    "call",
    [
        lambda: library.load("net.onnx").save("net.onnx"),
        lambda: library.load("split.onnx", end_at=["f"]).save("w.onnx"),
        lambda: quantized().save("picture.tosa"),
        lambda: repair("split.onnx", TIDL).save("w.onnx"),
        lambda: trace("w.onnx"),
    ],
)
def test_a_result_keeps_what_it_was_made_from(call):
    before = contents()
    with pytest.raises(library.FileError, match="would replace"):
        call()
    assert contents() == before


def test_a_model_knows_its_source_after_a_move_and_from_another_folder():
    model = library.load("net.onnx")
    Path("net.onnx").rename("moved.onnx")
    os.chdir("d")
    with pytest.raises(library.FileError, match="would replace"):
        model.save("../moved.onnx")
    model.save("net.onnx")


def test_a_sweeps_results_keep_its_files_and_its_database():
    Path("sweep.toml").write_text(
        Path("sweep.toml").read_text() + '[settings]\nengine = "reference"\nthreads = 2'
    )
    results = sweep.run_sweep("sweep.toml", "results.sqlite")
    for write, path in ((sweep.write_csv, "w.onnx"), (sweep.write_html, "sweep.toml")):
        with pytest.raises(library.FileError, match="would replace"):
            write(path, results)
    with pytest.raises(library.FileError, match="would replace"):
        sweep.write_json("results.sqlite", sweep.read_results("results.sqlite")[:1])


def test_an_unrelated_work_may_write_what_another_read(tosmith):
    first = library.load("net.onnx")
    assert tosmith("inspect net.onnx").status == 0
    library.load("split.onnx", end_at=["f"]).save("net.onnx")
    assert list(library.load("net.onnx").outputs) == ["f"]
    for _ in range(2):
        first.save("out.tosa")
        library.load("out.tosa")


def test_a_scenario_keeps_what_its_shaders_include(tosmith):
    Path("s.comp").write_text('#version 450\n#include "a.h"\nvoid main() {}\n')
    Path("a.h").write_text('#include "b.h"\n')
    Path("b.h").write_text("// mine\n")
    shader = {"shader": {"uid": "s", "src": "s.comp", "type": "GLSL", "entry": "main"}}
    dispatch = {"dispatch_compute": {"shader_ref": "s", "rangeND": [1], "bindings": []}}
    Path("s.json").write_text(json.dumps({"resources": [shader], "commands": [dispatch]}))
    tosmith("scenario run --scenario s.json --profiling-dump-path b.h").refused("would replace")


@pytest.mark.frameworks
def test_a_saved_model_and_its_checkpoint_are_kept(tosmith):
    import tensorflow as tf

    module = tf.Module()
    module.w = tf.Variable([1.0, 2.0])
    module.call = tf.function(lambda x: x * module.w, input_signature=[tf.TensorSpec([2])])
    tf.saved_model.save(module, "saved", signatures=module.call)
    for path in [path for path in Path("saved").rglob("*") if path.is_file()]:
        tosmith("check saved --target tosa-fp --html", path).refused("would replace")
    assert [tosmith("convert saved -o saved/net.tosa").status for _ in range(2)] == [0, 0]
