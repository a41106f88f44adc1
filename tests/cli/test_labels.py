from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def classify(tosmith, save_model):
    def run(scores, labels, *more, file="labels.txt"):
        scores = np.float32(scores)
        save_model({"x": scores})
        np.save("x.npy", scores)
        Path(file).write_bytes(labels if isinstance(labels, bytes) else labels.encode())
        return tosmith("run net.onnx --engine reference --input x.npy --labels", file, *more)

    return run


def best(done):
    return [[(guess["index"], guess["label"]) for guess in row["top"]] for row in done.json["rankings"]]


@pytest.mark.parametrize(
    "text",
    [
        "cat\n2 dogs\ncafé, bar",
        "\ufeffcat\r\n2 dogs \r\ncafé, bar\r\n\r\n\r\n",
        "cat\r\r2 dogs\rcafé, bar\r",
        "0 cat\n1 2 dogs\n2 café, bar\n",
        "2\tcafé, bar\n0\tcat\n1\t2 dogs\n",
        "1: cat\n2: 2 dogs\n3: café, bar\n",
        "{2: 'café, bar',\n 0: 'cat',\n 1: '2 dogs'}",
        "café, bar 2\ncat 0\n2 dogs 1\n",
    ],
)
def test_labels_as_people_save_them(classify, text):
    assert best(classify([[0.3, 0.1, 0.6]], text, "--json")) == [
        [(2, "café, bar"), (0, "cat"), (1, "2 dogs")]
    ]


def test_five_are_printed_as_text_with_nan_last(classify):
    lines = classify([np.nan, 1, 2, 3, 4, 5], "a\nb\nc\nd\ne\n[red]f\x1b").out.splitlines()
    assert [line.split()[-1] for line in lines[1:]] == [r"[red]f\x1b", "e", "d", "c", "b"]


def test_each_row_of_a_batch_is_ranked(classify):
    done = classify([[[[0]], [[1]]], [[[1]], [[0]]]], "a\nb", "--json")
    assert [row[0] for row in best(done)] == [(1, "b"), (0, "a")]


def test_1000_labels_line_up_with_1001_classes(classify):
    scores = np.zeros((1, 1001))
    scores[0, [1000, 0, 1]] = 3, 2, 1
    done = classify(scores, "\n".join(f"c{k}" for k in range(1000)), "--json")
    assert best(done)[0][:3] == [(1000, "c999"), (0, "background"), (1, "c0")]


@pytest.mark.parametrize(
    ("text", "words"),
    [("a\nb", ["2 labels", "float32[1,3]"]), ("\n \n", ["no labels"]), (b"a\nb\ncaf\xe9", ["UTF-8"])],
)
def test_labels_that_do_not_fit_are_refused(classify, text, words):
    classify([[1, 2, 3]], text, "-o", "y.npy").refused("labels.txt", *words)
    assert not Path("y.npy").exists()
