"""Help, flags and JSON are alike in every command."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import typer.main
from onnx import helper
from PIL import Image

from tosmith.cli import application


def commands(name, command):
    yield name, command
    for word, each in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}".strip(), each)


COMMANDS = dict(commands("", typer.main.get_command(application())))


def flags_of(name):
    return {flag: each for each in COMMANDS[name].params for flag in each.opts}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_whose_flags_exist(tosmith, command):
    done = tosmith(f"{command} --help")
    assert done.status == 0 and "...\n" not in done.out.partition("Commands:")[2]
    examples = re.findall(r"^ +tosmith (.*)", done.out.split("Example")[1], re.MULTILINE)
    assert any(example.startswith(command) for example in examples)
    for example in examples:
        meant = max((name for name in COMMANDS if example.startswith(name)), key=len)
        assert {word for word in example.split() if word.startswith("-")} <= flags_of(meant).keys()


def test_every_command_takes_json_and_those_that_read_a_model_can_cut_it():
    for name in COMMANDS.keys() - {"", "scenario"}:
        assert "--json" in flags_of(name), name
        # A scenario names its model's file, and has no place for these.
        if any(each.name == "model" for each in COMMANDS[name].params) and name != "scenario template":
            assert {"--shape", "--start-at", "--end-at"} <= flags_of(name).keys(), name


@pytest.mark.parametrize("flag", ["--engine", "--threads", "--target", "--shape", "--mean", "--device"])
def test_a_shared_flag_is_the_same_everywhere(flag):
    uses = [flags_of(name)[flag] for name in COMMANDS if flag in flags_of(name)]
    assert len(uses) > 2 and len({(each.metavar, each.help, each.default) for each in uses}) == 1


SWEEP = """version = 1
[[models]]
file = "net.onnx"
[settings]
engine = "reference"
[timing]
repetitions = 5
"""
REPORTS = {
    "demo --engine reference -o out.png": "out.png",
    "convert net.onnx -o out.tosa": "out.tosa",
    "inspect net.onnx": None,
    "run net.onnx --engine reference --input x.npy -o out.npy": "out.npy",
    "verify net.onnx --engine reference": None,
    "quantize net.onnx --engine reference --calibration samples.npz -o out.tosa": "out.tosa",
    "check net.onnx --target tidl-9.0-am62a --html out.html": "out.html",
    "check --list-targets": None,
    "repair net.onnx --target tidl-9.0-am62a -o out.onnx": "out.onnx",
    "partition net.onnx --target tidl-9.0-am62a -o out": None,
    "bench net.onnx --engine reference --repetitions 1": None,
    "tune --forget": None,
    "eval net.onnx --engine reference --dataset labelled.npz -o out.csv": "out.csv",
    "sweep nets.toml --dry-run": None,
    "sweep nets.toml": "nets.sqlite",
    "image cat.png out.dds": "out.dds",
    "scenario template net.onnx -o out.json": "out.json",
}


@pytest.mark.parametrize(("command", "file"), REPORTS.items())
def test_json_is_one_document_with_the_notes_and_the_file_written(tosmith, save_model, command, file):
    x = np.array([[1, 3, 2]], np.float32)
    model = save_model({"x": x}, [helper.make_node("Relu", ["x"], ["y0"])])
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"  # which gives a note
    Path("net.onnx").write_bytes(model.SerializeToString())
    np.save("x.npy", x)
    np.savez("samples.npz", x=x[None])
    np.savez("labelled.npz", x=x, y=[1])
    Image.new("RGB", (2, 2)).save("cat.png")
    Path("nets.toml").write_text(SWEEP)
    done = tosmith(f"{command} --json")
    said = re.findall(r"^(note|warning): (.*)", done.err, re.MULTILINE)
    assert done.json["notes"] == [text for _, text in said]
    assert done.json["warnings"] == [text for kind, text in said if kind == "warning"]
    assert done.json.get("file") == file and (file is None or Path(file).exists())


def test_a_sweep_s_json_flag_still_takes_a_file(tosmith, save_model, x):
    save_model({"x": x})
    Path("nets.toml").write_text(SWEEP)
    assert "1 done" in tosmith("sweep nets.toml --json points.json").out
    assert (
        json.loads(Path("points.json").read_text())["points"]
        == tosmith("sweep --json nets.sqlite").json["points"]
    )
    assert tosmith("sweep --json --compare nets.sqlite nets.sqlite").json["regressions"] == []
