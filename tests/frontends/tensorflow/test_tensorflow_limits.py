"""Small GraphDefs that ask for enormous work. These need no TensorFlow."""

import numpy as np
import pytest
from support.graph_defs import FLOAT, INT, const, function, graph_def, listed, node, placeholder, save

import tosmith

HUGE = 2**28


def y(op, *inputs, **attrs):
    return node("y", op, *inputs, **attrs)


def call_tree(depth, *leaf):
    """Each function calls the next one twice."""
    functions = [function("f0", "a", leaf, ["a"])]
    for k in range(depth):
        calls = [node(name, f"f{k}", "a") for name in ("left", "right")]
        functions.append(function(f"f{k + 1}", "a", calls, ["left:result_0:0"]))
    return graph_def(placeholder("x", 1), y(f"f{depth}", "x"), functions=functions)


def on(dims, *nodes):
    return graph_def(placeholder("x", *dims), *nodes)


CASES = {
    "calls": (call_tree(30), "2,147,483,648 nodes"),
    "copies": (call_tree(14, const("k", np.zeros(10**5, np.float32))), "functions take 6,25. MiB"),
    "depth": (call_tree(33), "32 deep"),
    "outputs": (on([1], *(node(f"s{k}", "Unpack", "x", num=2**16) for k in range(17))), "outputs or more"),
    "fill": (on([1], listed("k", [HUGE]), y("Add", "x", "k")), "filling a constant"),
    "rank": (on([1], listed("k", [1] * 70), y("Add", "x", "k")), "no tensor can have"),
    "empty": (on([1], listed("k", [0, 2**62]), y("Add", "x", "k")), "2 GiB"),
    "draw": (
        graph_def(const("n", [HUGE]), const("s", [1, 2]), y("StatelessRandomNormal", "n", "s")),
        "draws",
    ),
    "factors": (
        graph_def(listed("k", [60_000, 1]), y("Qr", "k", full_matrices=True)),
        "it factors 3,600,000,000 elements",
    ),
    "split": (on([HUGE], const("a", 0), y("Split", "a", "x", num_split=HUGE)), "parts"),
    "partition": (
        on([1], const("p", [0]), y("DynamicPartition", "x", "p", num_partitions=HUGE)),
        "partitions",
    ),
    "sort": (graph_def(listed("k", [2**23], dtype=INT), y("Unique", "k")), "sorting"),
    "band": (on([20_000] * 2, const("k", [-19_999, 0]), y("MatrixDiagPartV3", "x", "k")), "diagonals"),
    "frames": (on([HUGE, 1], y("AudioSpectrogram", "x", window_size=4, stride=1)), "frames"),
    "bands": (on([1, 1, HUGE], const("r", 16000), y("Mfcc", "x", "r")), "bands"),
    "cubic": (on([1, 2, 1, 1], const("s", [HUGE, 1]), y("ResizeBicubic", "x", "s")), "4 taps"),
    "area": (on([1, HUGE, 1, 1], const("s", [1, 1]), y("ResizeArea", "x", "s")), "taps for 1 outputs"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_limit_is_met_before_the_work(case, tmp_path):
    graph, message = CASES[case]
    with pytest.raises(tosmith.ConversionError, match=message):
        tosmith.load(save(graph, tmp_path / "net.pb"), end_at=["y"])


def test_a_long_list_is_joined_without_a_node_for_each_element(tmp_path):
    rows = node("rows", "TensorListFromTensor", "x", "element", element_dtype=FLOAT)
    graph = on([50_000, 2, 1], const("element", [2, 1]), rows, y("TensorListConcat", "rows"))
    x = np.arange(100_000, dtype=np.float32).reshape(-1, 2, 1)
    model = tosmith.load(save(graph, tmp_path / "net.pb"))
    np.testing.assert_array_equal(tosmith.compile(model, "reference").run({"x": x})["y"], np.concatenate(x))


@pytest.mark.slow
def test_an_untrained_network_of_a_real_size_converts(tmp_path):
    shape = (12_000, 4096)
    graph = on(
        [1, shape[0]],
        *(const("shape", shape), const("span", 2.0), const("low", -1.0)),
        node("draw", "RandomUniform", "shape", dtype=FLOAT),
        node("scaled", "Mul", "draw", "span"),
        node("initial", "Add", "scaled", "low"),
        node("w", "VariableV2", shape=shape, dtype=FLOAT),
        node("w/Assign", "Assign", "w", "initial"),
        y("MatMul", "x", "w"),
    )
    with pytest.warns(tosmith.TosmithWarning, match="untrained"):
        assert tosmith.load(save(graph, tmp_path / "net.pb")).outputs["y"].shape == (1, 4096)
