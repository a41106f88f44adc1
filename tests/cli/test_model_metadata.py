"""A .tflite file's own mean, deviation and labels."""

import json
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, save
from PIL import Image
from support.tflite_metadata import LABELS, MEAN, STD, colour_classifier, metadata
from support.tflite_models import run_litert

import tosmith as library
from tosmith.evaluate import evaluate, open_dataset
from tosmith.quantize import read_samples

# As bare pixels its best class is red, and once scaled it is blue.
COLOUR = (150, 100, 140)
SCALED = (np.float32(COLOUR) - MEAN) / STD
RUN = "--input p.png --engine reference"


@pytest.fixture(autouse=True)
def picture(tmp_path):
    Image.new("RGB", (4, 4), COLOUR).save(tmp_path / "p.png")


def scores(tosmith, model, *flags):
    done = tosmith(f"run {model} {RUN} -o y.npy", *flags)
    assert done.status == 0, done.err
    return np.load("y.npy")[0]


def best(tosmith, model, *flags):
    return tosmith(f"run {model} {RUN} --json", *flags).json["rankings"][0]["top"][0]["label"]


def data_set(names):
    colours = [(255, 0, 0), (0, 255, 0), COLOUR]
    for name, colour in zip(names, colours, strict=True):
        Path("d", name).mkdir(parents=True)
        Image.new("RGB", (4, 4), colour).save(f"d/{name}/a.png")


def test_a_picture_is_scaled_and_its_class_is_named(tosmith, tmp_path):
    path = colour_classifier(tmp_path)
    (wanted,) = run_litert(path, {"picture": np.tile(np.float32(SCALED), (1, 2, 2, 1))}).values()
    np.testing.assert_allclose(scores(tosmith, "net.tflite"), wanted[0], 1e-6)
    done = tosmith(f"run net.tflite {RUN}")
    assert "(pixel - 120,110,100) / 60, as the model's metadata says" in done.err
    assert done.out.splitlines()[1].endswith("blue")


def test_flags_come_first(tosmith, tmp_path):
    colour_classifier(tmp_path)
    Path("mine.txt").write_text("a\nb\nc\n")
    np.testing.assert_allclose(scores(tosmith, "net.tflite", "--mean", 0), COLOUR)
    np.testing.assert_allclose(scores(tosmith, "net.tflite", "--std", 2), np.divide(COLOUR, 2))
    assert best(tosmith, "net.tflite", "--labels", "mine.txt") == "c"


@pytest.mark.parametrize(
    "command",
    [
        "convert net.tflite -o out.tosa",
        "convert net.tflite -o out.vgf",
        "convert net.tflite -o out.onnx",
        "convert net.tflite --io-layout nhwc -o out.tosa",
        "quantize net.tflite --calibration d --engine reference -o out.tosa",
        "quantize net.tflite --calibration d --engine reference --activations int16 -o out.tosa",
        "repair net.tflite --target tidl-9.0-am62a -o out.onnx",
        "partition net.tflite --target tosa-fp -o out",
        "partition net.tflite --target tidl-9.0-am62a -o out",
    ],
)
def test_a_written_file_keeps_them(command, tosmith, tmp_path):
    colour_classifier(tmp_path)
    data_set(LABELS)
    tosmith(command)
    written = command.split()[-1] + "/plan.json" * command.startswith("partition")
    np.testing.assert_allclose(scores(tosmith, written), SCALED, atol=0.04)
    assert best(tosmith, written) == "blue"


def test_a_change_of_layout_keeps_them(tosmith, save_model):
    pool = helper.make_node("MaxPool", ["picture"], ["y"], kernel_shape=[2, 2])
    model = save_model({"picture": np.zeros((1, 3, 2, 2), np.float32)}, [pool], ["y"])
    entry = {"name": "picture", "normalization": {"mean": MEAN, "std": STD, "in_scale": False}}
    model.metadata_props.add(
        key="tosmith.description", value=json.dumps({"version": 1, "annotations": [entry]})
    )
    save(model, "net.onnx")
    assert "is now" in tosmith("convert net.onnx --io-layout nhwc -o net.tosa").err
    np.testing.assert_allclose(scores(tosmith, "net.tosa").ravel(), SCALED, 1e-6)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
def test_a_quantized_input_is_scaled_and_then_quantized(dtype, tosmith, tmp_path):
    colour_classifier(tmp_path, dtype=dtype, scale=0.03, zero_point=100 * (dtype is np.uint8))
    np.testing.assert_allclose(scores(tosmith, "net.tflite"), SCALED, atol=0.015)


@pytest.mark.parametrize(("mean", "std", "words"), [(127.5, 127.5, "metadata's (pixel"), (0, 1, "not used")])
def test_an_input_that_takes_the_pixels_bytes_gets_them(mean, std, words, tosmith, tmp_path):
    colour_classifier(tmp_path, metadata((mean,), (std,)), dtype=np.uint8, scale=1 / 128, zero_point=128)
    np.testing.assert_allclose(scores(tosmith, "net.tflite"), (np.float32(COLOUR) - 128) / 128)
    assert words in tosmith(f"run net.tflite {RUN}").err


def test_an_integer_input_without_a_scale_refuses_to_lose_the_picture(tosmith, save_model):
    save_model({"x": np.zeros((1, 2, 2, 3), np.int8)})
    tosmith(f"run net.onnx {RUN} --mean 127.5 --std 127.5").refused("with no scale")


@pytest.mark.parametrize("command", ["verify", "bench --repetitions 1"])
def test_other_commands_scale_too(command, tosmith, tmp_path):
    colour_classifier(tmp_path)
    done = tosmith(f"{command} net.tflite {RUN}")
    assert (done.status, "as the model's metadata says" in done.err) == (0, True)


@pytest.mark.parametrize("folders", [LABELS, ("a", "b", "c"), ("0", "1", "2")])
def test_eval_scales_and_numbers_the_folders(folders, tosmith, tmp_path):
    colour_classifier(tmp_path)
    data_set(folders)
    report = tosmith("eval net.tflite --dataset d --engine reference --json").json
    assert (report["top1"], report["preprocessing"]["mean"]) == (1, list(MEAN))


def test_eval_refuses_folders_that_the_labels_contradict(tosmith, tmp_path):
    colour_classifier(tmp_path)
    data_set(["red", "green", "navy"])
    tosmith("eval net.tflite --dataset d").refused("the model's own list of labels", "'navy'")


@pytest.mark.usefixtures("tosmith")
def test_the_library_does_the_same(tmp_path):
    model = library.load(colour_classifier(tmp_path))
    data_set(["0", "1", "2"])
    np.testing.assert_allclose([*read_samples("d", model)][2]["picture"][0, 0, 0], SCALED, 1e-6)
    score = evaluate(library.compile(model, "reference"), open_dataset("d", model.inputs))
    assert (score.top1, score.labels) == (1, dict(enumerate(LABELS)))
    assert model.inputs["picture"] == library.TensorSpec(np.dtype(np.float32), (1, 2, 2, 3))


def test_a_scenario_cannot_scale_a_picture_and_says_so(tosmith, tmp_path):
    colour_classifier(tmp_path)
    tosmith("convert net.tflite -o net.vgf")
    for model in ("net.tflite", "net.vgf"):
        tosmith(f"scenario template {model} --input p.png").refused("(pixel - 120,110,100) / 60", ".npy")


@pytest.mark.parametrize("packed", [metadata()[:60], b"nonsense", metadata(std=(0.0,))], ids=range(3))
def test_damaged_metadata_converts_and_a_picture_then_needs_flags(packed, tosmith, tmp_path):
    colour_classifier(tmp_path, packed)
    assert tosmith("convert net.tflite -o net.tosa").status == 0
    tosmith(f"run net.tosa {RUN}").refused("metadata is damaged", "--mean")
    np.testing.assert_allclose(scores(tosmith, "net.tosa", "--mean", 0), COLOUR)


@pytest.mark.parametrize("labels", [(), ("two", "lines")])
def test_labels_that_are_missing_or_too_few_are_not_used(labels, tosmith, tmp_path):
    colour_classifier(tmp_path, labels=labels)
    assert tosmith(f"run net.tflite {RUN} --json").json["rankings"] == []
