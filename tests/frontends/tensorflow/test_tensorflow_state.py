"""Which of a GraphDef's writes to variables a run makes."""

import numpy as np
import pytest
from support.graph_def_samples import stateful
from support.graph_defs import FLOAT, node, save

import tosmith

pytestmark = pytest.mark.filterwarnings("ignore::tosmith.TosmithWarning")
START, FIRST, SECOND = np.float32([[1, 2], [10, 20], [3, 5]])


def second_run(graph, folder, ends):
    session = tosmith.compile(tosmith.load(save(graph, folder / "net.pb"), end_at=ends), "reference")
    session.run({"x": FIRST})
    return [y.tolist() for y in session.run({"x": SECOND}).values()]


@pytest.mark.parametrize(
    ("ends", "want"),
    [
        (["y"], [SECOND + START + START]),
        (["stored"], [SECOND * FIRST]),
        (["y", "stored"], [SECOND + FIRST + START, SECOND * FIRST]),
        (["added"], [SECOND * (START + FIRST + SECOND)]),
        (["before", "added"], [START, SECOND * (START + FIRST + SECOND)]),
    ],
)
def test_only_those_that_the_wanted_outputs_wait_for(tmp_path, ends, want):
    assert second_run(stateful(), tmp_path, ends) == [y.tolist() for y in want]


def test_a_cut_keeps_a_write_that_every_output_waits_for(tmp_path):
    graph = stateful()
    graph.node.append(node("inner", "Mul", "x", "before"))
    graph.node.append(node("outer", "Neg", "inner", "^store"))
    for each in graph.node:
        if each.name in ("y", "added"):
            each.input.append("^store")
    assert second_run(graph, tmp_path, ["inner"]) == [(SECOND * FIRST).tolist()]


@pytest.mark.parametrize(
    ("op", "inputs", "want"),
    [
        ("Identity", ["total", "^count"], 3 * START),
        ("Neg", ["count"], -3 * START),
        ("Identity", ["total"], START),
        ("ReadVariableOp", ["last", "^grow"], 3 * START),
    ],
)
def test_also_those_that_only_the_end_of_a_cut_waits_for(tmp_path, op, inputs, want):
    graph = stateful()
    del graph.node[-2:]  # the outputs that wait for a write
    graph.node.append(node("count", "AssignAdd", "total", "first"))
    graph.node.append(node("grow", "AssignAddVariableOp", "last", "first"))
    graph.node.append(node("end", op, *inputs, **({"dtype": FLOAT} if op == "ReadVariableOp" else {})))
    path = save(graph, tmp_path / "net.pb")
    session = tosmith.compile(tosmith.load(path, end_at=["end"]), "reference")
    session.run({})
    assert session.run({})["end"].tolist() == want.tolist()
