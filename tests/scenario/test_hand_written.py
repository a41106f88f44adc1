"""Scenarios as people type them, with the slips that Vulkan would let pass."""

import shutil

import numpy as np
import onnx
import pytest
from support.onnx_graphs import parse
from support.scenarios import dispatch, graph, group, image, run, tensor

from tosmith.errors import TosmithWarning

DIMS = [1, 2, 3, 4]
GRAPH, X, Y = graph("doubler.vgf"), tensor("x", DIMS, src="x.npy"), tensor("y", DIMS, dst="y.npy")
PICTURE = image("i", 3, 2, src="x.dds", **group())


@pytest.fixture
def fork(tmp_path):
    model = parse("""fork (float[1,2,3,4] x) => (float[1,2,3,4] negated, float[1,2,3,4] same) {
        negated = Neg(x)
        same = Identity(x)
    }""")
    onnx.save(model, tmp_path / "fork.onnx")
    return graph("fork.onnx")


@pytest.mark.parametrize(
    ("resources", "order"),
    [
        ([PICTURE, tensor("x", DIMS), Y], "xy"),
        ([PICTURE, tensor("x", DIMS, **group(id="misspelt")), Y], "xy"),
        ([PICTURE, tensor("x", DIMS, **group()), Y], "yx"),
    ],
    ids=["no alias", "another group", "bindings swapped"],
)
def test_an_input_that_nothing_fills_is_warned_of(tmp_path, x, resources, order):
    with pytest.warns(TosmithWarning, match=rf"commands\[0\].dispatch_graph: .* '{order[0]}' as zeros"):
        run(tmp_path, [GRAPH, *resources], [dispatch(*order)])


def test_an_input_that_an_earlier_command_fills_is_not(tmp_path, x):
    resources = [GRAPH, X, tensor("written", DIMS, **group()), tensor("read", DIMS, **group()), Y]
    assert run(tmp_path, resources, [dispatch("x", "written"), dispatch("read", "y")]).notes == ()


def test_two_outputs_in_one_place_are_warned_of(tmp_path, x, fork):
    with pytest.warns(TosmithWarning, match="one replaces the other"):
        run(tmp_path, [fork, X, Y], [dispatch("x", "y", "y")])


@pytest.mark.parametrize("engine", ["reference", "cpu"])
def test_an_output_may_replace_an_input_at_an_odd_offset(tmp_path, x, fork, engine):
    shared = [tensor("x", DIMS, src="x.npy", **group(1)), tensor("n", DIMS, dst="n.npy", **group(1))]
    run(tmp_path, [fork, *shared, Y], [dispatch("x", "n", "y")], engine)
    np.testing.assert_array_equal(np.load(tmp_path / "n.npy"), -x)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x)


def test_empty_paths_and_whole_floats_are_taken_as_meant(tmp_path, x):
    resources = [
        GRAPH,
        image("i", 3.0, 2.0, src="x.dds", dst="", mips=False),
        tensor("x", DIMS, src="", alias_target={"resource_ref": "i"}),
        Y,
    ]
    assert list(run(tmp_path, resources, [dispatch("x", "y")]).outputs) == ["y"]
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 2 * x + 1)


def test_paths_may_have_backslashes_accents_and_any_space(tmp_path, x):
    name = "été 9.41\N{NARROW NO-BREAK SPACE}AM.npy"
    shutil.copy(tmp_path / "x.npy", tmp_path / name)
    resources = [GRAPH, tensor("x", DIMS, src=f".\\{name}"), tensor("y", DIMS, dst="out\\y.npy")]
    run(tmp_path, resources, [dispatch("x", "y")])
    np.testing.assert_array_equal(np.load(tmp_path / "out" / "y.npy"), 2 * x + 1)
