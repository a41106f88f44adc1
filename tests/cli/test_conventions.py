"""What holds for every command."""

import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], text=True, stderr=subprocess.PIPE, **options)


def test_help_imports_no_heavy_library():
    done = python("-X", "importtime", "-m", "tosmith", "run", "--help", stdout=subprocess.PIPE)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "tosmith.cli" in imported
    assert not imported & {"numpy", "onnx", "PIL", "rich", "tosmith.ir"}


def test_version(tosmith):
    assert tosmith("--version").out == f"tosmith {version('tosmith')}\n"


@pytest.mark.parametrize(
    "words",
    [
        "frobnicate",
        "convert net.onnx",
        "inspect net.onnx --shape 1,3",
        "inspect net.onnx --shape x=1,,3",
        "inspect net.onnx --shape x=-1,3",
        "inspect net.onnx --shape x=1.5",
        "inspect net.onnx --shape x=1 --shape x=2",
        "run net.onnx --engine abacus",
        "run net.onnx --threads 0",
        "run net.onnx --mean grey",
        "verify net.onnx --samples 0",
    ],
)
def test_wrong_usage_exits_with_2(tosmith, words):
    done = tosmith(words)
    assert (done.status, done.out) == (2, "")
    assert re.fullmatch(r"error: [a-z].*\n  for the flags and an example:  tosmith .*--help\n", done.err)


@pytest.mark.parametrize("dims", ["2,3", "2x3", "2 3", "2, 3", "[2,3]", "(2, 3,)"])
@pytest.mark.parametrize("name", ["x", "a=b/c:0"])
def test_shape_spellings(tosmith, save_model, x, name, dims):
    model = save_model({name: x})
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.Clear()
    Path("net.onnx").write_bytes(model.SerializeToString())
    assert tosmith("inspect net.onnx --json --shape", f"{name}={dims}").json["inputs"][0]["shape"] == [2, 3]


def test_an_empty_shape_is_a_scalar(tosmith, save_model, x):
    model = save_model({"x": x})
    model.graph.input[0].type.tensor_type.ClearField("shape")
    Path("net.onnx").write_bytes(model.SerializeToString())
    assert tosmith("inspect net.onnx --json --shape x=").json["inputs"][0]["shape"] == []


@pytest.mark.parametrize("command", ["convert {} -o out.tosa", "inspect {}", "run {}", "verify {}"])
@pytest.mark.parametrize("name", ["bad.onnx", "bad.tflite", "bad.tosa", "bad.txt"])
@pytest.mark.parametrize("content", [None, b"", b"not a model at all"])
def test_a_bad_model_file_is_named_and_nothing_is_written(tosmith, command, name, content):
    if content is not None:
        Path(name).write_bytes(content)
    tosmith(command.format(name)).refused(name)
    assert set(os.listdir()) <= {name}


def test_names_stay_text(tosmith, save_model, x):
    save_model({"[bold]a\x1b[2J\nb": x})
    for done in (tosmith("inspect net.onnx"), tosmith("run net.onnx")):
        assert r"[bold]a\x1b[2J\nb" in done.out + done.err
        assert "\x1b" not in done.out + done.err


@pytest.mark.parametrize(
    ("error", "status", "said"), [(KeyboardInterrupt, 130, ""), (MemoryError, 1, "error: out of memory\n")]
)
def test_interruptions_end_quietly(tosmith, monkeypatch, error, status, said):
    def interrupted(*arguments, **keywords):
        raise error

    monkeypatch.setattr("tosmith.load", interrupted)
    done = tosmith("convert net.onnx -o net.tosa")
    assert (done.status, done.err) == (status, said)


def test_a_closed_pipe_ends_quietly(tmp_path, save_model):
    save_model({"x": np.zeros(3, np.float32)})
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        done = python("-m", "tosmith", "inspect", tmp_path / "net.onnx", stdout=pipe)
    assert (done.returncode, done.stderr) == (1, "")


def test_a_name_beyond_the_terminals_encoding_is_escaped(tmp_path, save_model):
    save_model({"café": np.zeros(3, np.float32)})
    ascii_only = {**os.environ, "PYTHONIOENCODING": "ascii"}
    done = python("-m", "tosmith", "inspect", tmp_path / "net.onnx", stdout=subprocess.PIPE, env=ascii_only)
    assert r"caf\xe9" in done.stdout
