import traceback

import numpy as np
import pytest
from support.authoring import run, tensor

from tosmith import author

op = author.opset(17)
VALUES = np.array([[1, -2], [3, 4], [5, 6]], np.float32)


@pytest.mark.parametrize("flag", [True, False])
def test_branches_close_over_outer_vars_and_keep_their_own_nodes(flag):
    x, condition = tensor("N", 2), tensor(dtype=bool)
    outer = op.relu(x)
    (y,) = op.if_(condition, then_branch=lambda: [op.neg(outer)], else_branch=lambda: [outer])
    model = author.build({"x": x, "c": condition}, {"y": y})
    assert str(y.type) == "float32[N][2]"
    assert [node.op_type for node in model.graph.node] == ["Relu", "If"]
    np.testing.assert_equal(run(model, x=VALUES, c=np.array(flag))[0], VALUES.clip(0) * (-1 if flag else 1))


def test_a_loop_forgets_only_the_lengths_that_change():
    x = tensor(3, 2)

    def body(index, going, grown, total):
        return going, op.concat([grown, x], axis=0), op.add(total, x), op.shape(grown)

    results = op.loop(op.const(2), v_initial=[x, x], body=body)
    assert [str(var.type) for var in results] == ["float32[?][2]", "float32[3][2]", "int64[?][2]"]
    grown, total, shapes = run(author.build({"x": x}, dict(zip("abc", results, strict=True))), x=VALUES)
    np.testing.assert_equal((grown, total), (np.tile(VALUES, (3, 1)), VALUES * 3))
    assert shapes.tolist() == [[3, 2], [6, 2]]


def test_scan_sums_rows():
    x = tensor("N", 2)
    start = op.const([0, 0], np.float32)
    _, sums = op.scan([start, x], body=lambda total, row: [op.add(total, row)] * 2, num_scan_inputs=1)
    assert str(sums.type) == "float32[N][2]"
    np.testing.assert_equal(run(author.build({"x": x}, {"y": sums}), x=VALUES)[0], VALUES.cumsum(0))


def test_sequence_map_takes_each_element():
    xs, gain = author.argument(author.Sequence(author.Tensor(np.float32, (2,)))), tensor()
    (ys,) = op.sequence_map(xs, [gain], body=op.mul)
    (actual,) = run(author.build({"xs": xs, "g": gain}, {"ys": ys}), xs=list(VALUES), g=np.array(2, "f"))
    np.testing.assert_equal(np.stack(actual), VALUES * 2)


def test_a_var_cannot_leave_its_body():
    x, leaked = tensor(2), []

    def branch():
        leaked.append(op.neg(x))
        return leaked[-1]

    op.if_(tensor(dtype=bool), then_branch=branch, else_branch=branch)
    with pytest.raises(author.InferenceError, match="inside the then_branch of If@test_control"):
        op.abs(leaked[0])
    with pytest.raises(author.InferenceError, match="inside the else_branch"):
        author.build({"x": x}, {"y": leaked[1]})


def test_a_mistake_in_a_body_fails_in_the_body():
    def branch():
        return op.add(tensor(2), tensor(3))

    with pytest.raises(author.InferenceError) as caught:
        op.if_(tensor(dtype=bool), then_branch=branch, else_branch=branch)
    assert [frame.name for frame in traceback.extract_tb(caught.value.__traceback__)][1:] == ["branch"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: [x], "must take 3 arguments"),
        (lambda i, going, x: [going], "2 Vars or more"),
        (lambda i, going, x: [going, i], r"must stay float32\[2\], but is int64"),
    ],
)
def test_a_wrong_body_is_refused(body, message):
    with pytest.raises(author.InferenceError, match=message):
        op.loop(op.const(2), v_initial=[tensor(2)], body=body)
