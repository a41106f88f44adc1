"""Which of a GraphDef's writes to variables a run makes."""

import numpy as np
import pytest
from support.graph_def_samples import stateful
from support.graph_defs import node, save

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
