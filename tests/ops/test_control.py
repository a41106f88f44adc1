import numpy as np
import pytest

from tosmith import ops
from tosmith.errors import ConversionError
from tosmith.ir import DType, Graph, TensorType, constant, interpret, placeholder, tosa


def floats(*shape):
    return placeholder(TensorType(DType.FP32, shape))


def names(graph):
    return [node.op.name for node in graph.nodes]


def counted(limit, step, x):
    """`x = step(i, x)` for i below `limit`."""
    zero = constant(0, DType.INT32)
    return ops.while_loop(lambda s: [ops.less(s[0], limit)], lambda s: [s[0] + 1, step(*s)], [zero, x])[1]


def test_a_branch_keeps_its_own_work_and_captures_the_rest():
    x = floats()
    outside = tosa.EXP(x)
    graph = Graph.of([x], ops.cond(ops.less(x, 0), lambda _: [outside * 2], lambda o: [tosa.SIN(o[0])], [x]))
    assert sorted(names(graph)) == ["COND_IF", "EXP", "GREATER"]
    for value, want in ((-1, 2 / np.e), (1, np.sin(1))):
        np.testing.assert_allclose(interpret(graph, [np.float32(value)])[0], want, 1e-6)


def test_what_both_branches_agree_on_stays_a_constant():
    x = floats()
    size, _ = ops.cond(ops.less(x, 0), lambda _: [constant(3), x], lambda _: [constant(3), -x])
    assert size.data == 3


def test_a_short_loop_is_unrolled_and_a_long_one_is_not():
    x = floats()
    assert names(Graph.of([x], [counted(3, lambda _, y: y + x, x)])) == ["ADD"] * 3
    graph = Graph.of([x], [counted(1500, lambda _, y: y + x, x)])
    assert names(graph) == ["WHILE_LOOP"]
    assert interpret(graph, [np.float32(2)])[0] == 3002


def test_a_long_loop_whose_state_grows_is_unrolled():
    x = floats(1)
    assert counted(600, lambda _, y: ops.concat([y, x], 0), x).shape == (601,)


def test_a_constant_that_the_loop_only_carries_stays_a_constant():
    x = floats()

    def body(state):
        return [state[0] * float(state[1].data), state[1]]

    y, factor = ops.while_loop(lambda s: [ops.less(s[0], 100)], body, [x, constant(3)])
    assert factor.data == 3
    assert interpret(Graph.of([x], [y]), [np.float32(2)])[0] == 162


def test_a_constant_that_changes_only_in_later_iterations_is_carried():
    x, zero = floats(), constant(0, DType.FP32)
    results = ops.while_loop(
        lambda s: [ops.less(s[0], 5)], lambda s: [s[0] + 1, s[1] + 1, s[2] + s[1]], [x, zero, zero]
    )
    assert interpret(Graph.of([x], results), [np.float32(0)]) == [5, 5, 10]


def test_what_has_no_static_form_is_refused():
    x = floats(1)
    with pytest.raises(ConversionError, match=r"float32\[1\] in one branch and float32\[2\] in the other"):
        ops.cond(ops.less(x, 0), lambda _: [x], lambda _: [ops.concat([x, x], 0)])
    with pytest.raises(ConversionError, match=r"goes from float32\[1\] to float32\[2\]"):
        ops.while_loop(lambda _: [ops.less(x, 0)], lambda s: [ops.concat(s * 2, 0)], [x])
    with pytest.raises(ConversionError, match="never ends"):
        ops.while_loop(lambda _: [constant(True)], lambda s: [s[0] + 1], [x])


@pytest.mark.parametrize("length", [0, 1, 5, 250, 289, 300])
def test_a_scan_stacks_its_rows_at_any_length(rng, length):
    x = floats(length, 2)

    def step(_, state, rows):
        total = state[0] + rows[0]
        return [total], [total, ops.less(total, 0), -total * 2]

    (last,), stacked = ops.scan(step, [ops.full([2], 0, DType.FP32)], [x], length)
    data = rng.integers(-5, 6, (length, 2)).astype(np.float32)
    graph = Graph.of([x], [last, *stacked])
    assert ("WHILE_LOOP" in names(graph)) == (length > 5)
    sums = data.cumsum(0)
    for got, want in zip(interpret(graph, [data]), [data.sum(0), sums, sums < 0, -2 * sums], strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
