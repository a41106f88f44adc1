import csv
import json
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node
from PIL import Image

FIXTURES = Path(__file__).parents[1] / "fixtures"
EVAL = "eval net.onnx --engine reference --dataset d"


@pytest.fixture
def colours(save_model):
    """Saves a model whose classes are red, green and blue."""

    def save(batch=1):
        mean = make_node("GlobalAveragePool", ["x"], ["y"])
        save_model({"x": np.zeros((batch, 3, 8, 8), np.float32)}, [mean], ["y"])

    save()
    return save


def paint(pictures):
    for name, colour in pictures.items():
        Path("d", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (12, 10), colour).save(Path("d", name))


@pytest.mark.parametrize(
    ("folders", "labels", "said"),
    [
        (["a", "b", "c"], None, "sorted order"),
        (["0", "01", "2"], None, "numbers that name"),
        (["Red", "sea_green", "blue"], "red\nsea green, lime\nblue", "--labels"),
        (["n00000003", "n00000002", "n00000001"], "n00000003 r\nn00000002 g\nn00000001 b", "--labels"),
    ],
)
def test_folders_are_numbered_and_a_note_says_how(tosmith, colours, folders, labels, said):
    paint({f"{folder}/p.png": c for folder, c in zip(folders, ["red", "green", "blue"], strict=True)})
    Path("labels.txt").write_text(labels or "")
    done = tosmith(f"{EVAL} --json {'--labels labels.txt' if labels else ''}")
    assert (done.json["top1"], done.json["count"]) == (1, 3)
    assert said in done.err


def test_too_few_folders_need_labels(tosmith, colours):
    paint({"blue/p.png": "blue", "red/p.png": "red"})
    tosmith(EVAL).refused("2 classes", "model has 3", "--labels")
    Path("labels.txt").write_text("red\ngreen\nblue")
    assert tosmith(f"{EVAL} --labels labels.txt --json").json["top1"] == 1
    Path("labels.txt").write_text("red\ngreen\nnavy")
    tosmith(f"{EVAL} --labels labels.txt").refused("'blue' matches 0")


def test_a_limit_takes_the_classes_in_turn(tosmith, colours):
    paint({"0/a.png": "red", "0/b.png": "red", "2/a.png": "green"})
    assert tosmith(f"{EVAL} --limit 2 --json").json["top1"] == 0.5


@pytest.mark.parametrize("batch", [1, 2])
def test_no_picture_is_silently_dropped(tosmith, colours, batch):
    colours(batch)
    paint({"my cat 1.png": "red", "=b.png": "blue", "s/c.png": "green", "extra.png": "red"})
    Path("d/bad.png").write_text("no picture")
    Path("t.txt").write_bytes(
        b"\xef\xbb\xbfbad.png 0\r\nmy cat 1.png 0\r\n\r\ngone.png 1\r\n=b\t2\r\ns\\c.png,0"
    )
    done = tosmith(f"{EVAL} --truth t.txt --json -o out.csv")
    assert (done.json["top1"], done.json["unlisted"]) == (2 / 3, ["extra.png"])
    assert [sample["sample"] for sample in done.json["unreadable"]] == ["bad.png", "gone.png"]
    assert all(name in done.err for name in ("bad.png", "gone.png", "extra.png"))
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert [row["predicted"] for row in rows] == ["", "0", "", "2", "1"]
    assert rows[3]["sample"] == "'=b.png"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a.png 0\n\na.png cat", "line 3"),
        ("a.png 0\na.png 1", "twice"),
        ("b.png 0", "no picture"),
        ("a.png 7", "7"),
    ],
)
def test_a_bad_truth_file_is_refused(tosmith, colours, text, said):
    paint({"a.png": "red"})
    Path("t.txt").write_text(text)
    tosmith(f"{EVAL} --truth t.txt").refused(said)


def test_preprocessing_is_applied_and_recorded(tosmith, colours):
    Path("d/2").mkdir(parents=True)
    wide = Image.new("RGB", (64, 16), "red")
    wide.paste("blue", (24, 0, 40, 16))
    wide.save("d/2/p.png")
    assert "top-1 0.00%" in tosmith(EVAL).out
    done = tosmith(f"{EVAL} --keep-aspect --resize bicubic --crop 0.9 --mean 1,2,3 --std 2")
    assert "top-1 100.00%" in done.out
    assert "crop 0.9, resize bicubic (aspect kept), mean 1,2,3, std 2" in done.out


def test_the_predictions_file_keeps_its_format(tosmith, colours):
    paint({"0/a.png": "red", "1/b.png": "blue"})
    tosmith(f"{EVAL} -o out.json")
    assert json.loads(Path("out.json").read_text()) == json.loads(
        (FIXTURES / "predictions_v1.json").read_text()
    )
    tosmith(f"{EVAL} -o out.txt").refused(".csv or .json")


def test_against_lists_the_disagreements(tosmith, save_model, rng):
    x = rng.standard_normal((20, 6), np.float32)
    np.savez("d.npz", x=x, y=x.argmax(1))
    save_model({"x": x[:1]}, [make_node("Abs", ["x"], ["y"])], ["y"])
    Path("net.onnx").rename("other.onnx")
    save_model({"x": x[:1]})
    differing = np.flatnonzero(x.argmax(1) != abs(x).argmax(1))
    found = tosmith(f"{EVAL}.npz --against other.onnx --label-offset 0 --json").json["disagreements"]
    assert [int(row["sample"]) for row in found] == differing.tolist() != []
    assert "disagree on 0 of 20" in tosmith(f"{EVAL}.npz --against reference").out
    tosmith(f"{EVAL}.npz --against abacus").refused("neither a file nor an engine")


@pytest.mark.parametrize("weights", ["seeded", "trained"])
def test_seeded_weights_get_a_warning(tosmith, save_model, weights):
    eye = np.eye(3, dtype=np.float32)
    model = save_model({"x": eye[:1]})
    model.metadata_props.add(key="tosmith.weights", value=weights)
    Path("net.onnx").write_bytes(model.SerializeToString())
    np.savez("d.npz", x=eye, y=range(3))
    tosmith("convert net.onnx -o net.tosa")
    tosmith("convert net.tosa -o again.onnx")
    for name in ("net.onnx", "net.tosa", "again.onnx"):
        done = tosmith(f"eval {name} --engine reference --dataset d.npz")
        assert (done.status, f"warning: '{name}' has the zoo's seeded" in done.err) == (
            0,
            weights == "seeded",
        )


def test_several_inputs_and_outputs(tosmith, save_model):
    eye = np.eye(3, dtype=np.float32)
    save_model({"a": eye[:1], "b": eye[:1]})
    np.savez("d.npz", a=eye, b=eye[::-1], y=range(3))
    tosmith(f"{EVAL}.npz").refused("--scores")
    assert tosmith(f"{EVAL}.npz --scores y1 --json").json["top1"] == 1 / 3


def test_keyword_spotting_scores_as_published_from_integers_and_floats(tosmith, corpus):
    from tosmith import load

    model, dataset = corpus / "models/mlperf_kws_int8.tflite", corpus / "eval/kws_1000.npz"
    top1 = tosmith("eval --json", model, "--dataset", dataset).json["top1"]
    assert top1 == pytest.approx(0.902, abs=0.003)
    (spec,) = load(model).inputs.values()
    with np.load(dataset) as arrays:
        real = (arrays["x"].astype(float) - spec.quantization.zero_point) * spec.quantization.scale
        np.savez("real.npz", x=real, y=arrays["y"])
    assert tosmith("eval --json --dataset real.npz", model).json["top1"] == top1
