"""Loops, branches and training switches, as TensorFlow 1 writes them."""

import numpy as np
import pytest
from support.tensorflow_models import assert_graph_matches, tf

import tosmith
from tosmith.errors import ConversionError

pytestmark = pytest.mark.frameworks

X = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)


@pytest.fixture
def graph():
    tf.compat.v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph:
        yield graph
    tf.compat.v1.enable_control_flow_v2()


def fed(name, array):
    return tf.compat.v1.placeholder(np.asarray(array).dtype, np.shape(array), name)


def run(model, **feeds):
    (result,) = tosmith.compile(model, "reference").run(feeds).values()
    return result


@pytest.mark.parametrize("n", [0, 1, 2, 3])
def test_branches_nest_and_follow_each_other(graph, n):
    x, k = fed("x", X), fed("k", np.int32(n))
    big = k > 1
    a, b = tf.cond(
        big,
        lambda: (tf.cond(k > 2, lambda: x * 2, lambda: tf.ones_like(x)), x),
        lambda: (tf.cond(big, lambda: x, lambda: -x), tf.constant(X + 1)),
    )
    c = tf.cond(big, lambda: a + b, lambda: a * b)
    d = tf.case([(tf.equal(k, 0), lambda: c + 1), (tf.equal(k, 1), lambda: c + 2)], lambda: c)
    assert_graph_matches(graph, {x: X, k: np.int32(n)}, [a, b, d])


@pytest.mark.parametrize("n", [0, 3])
def test_loops_and_branches_nest(graph, n):
    x, k = fed("x", X), fed("k", np.int32(n))

    def repeated(times, step, y):
        return tf.while_loop(lambda i, _: i < times, lambda i, y: (i + 1, step(i, y)), (0, y))[1]

    def outer(i, y):
        return tf.cond(i > 0, lambda: repeated(i, lambda _, z: tf.tanh(z + x), y), lambda: y * 2)

    results = [repeated(k, outer, x), repeated(3, outer, x), repeated(k, lambda *_: tf.constant(X * 3), x)]
    assert_graph_matches(graph, {x: X, k: np.int32(n)}, results)


@pytest.mark.parametrize("steps", [4, 120])
@pytest.mark.parametrize("lengths", [None, [3, 1]])
def test_a_dynamic_rnn_converts_beside_its_gradient(graph, steps, lengths):
    data = np.random.default_rng(1).normal(size=(2, steps, 3)).astype(np.float32)
    x = fed("x", data)
    feeds = {x: data}
    if lengths:
        feeds[fed("lengths", np.int32(lengths))] = np.int32(lengths)

    class Cell:
        state_size = output_size = 3
        weights = np.eye(3, dtype=np.float32)[::-1]

        def zero_state(self, batch, dtype):
            return tf.zeros([batch, 3], dtype)

        def __call__(self, row, state):
            return (tf.tanh(row + state @ self.weights),) * 2

    y, state = tf.compat.v1.nn.dynamic_rnn(Cell(), x, *list(feeds)[1:], dtype=tf.float32)
    tf.gradients(y, x)
    assert_graph_matches(graph, feeds, [y, state])


def test_a_dead_branch_is_no_blocker(graph):
    x = fed("x", X)
    y = tf.cond(tf.identity(False), lambda: tf.compat.v1.py_func(abs, [x], x.dtype), lambda: x + 1)
    assert_graph_matches(graph, {x: X}, [y])


def test_a_broken_loop_spoils_only_what_needs_it(graph):
    x = fed("x", X)
    tf.identity(tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * 2), (0, x))[1], "looped")
    tf.identity(x + 1, "plain")
    definition = graph.as_graph_def()
    next(node for node in definition.node if node.op == "LoopCond").op = "Identity"
    np.testing.assert_array_equal(run(tosmith.load(definition, end_at=["plain"]), x=X), X + 1)
    with pytest.raises(ConversionError, match=r"while/Exit_1.*0 LoopCond"):
        tosmith.load(definition, end_at=["looped"])


@pytest.mark.parametrize("resource", [False, True])
@pytest.mark.parametrize("construct", ["branch", "loop"])
def test_a_write_that_the_data_decides_is_refused(graph, construct, resource):
    x, k = fed("x", X), fed("k", np.int32(0))
    total = tf.compat.v1.Variable(X, use_resource=resource)

    def writing(y):
        with tf.control_dependencies([total.assign_add(y)]):
            return y + 1

    if construct == "branch":
        y = tf.cond(k > 0, lambda: writing(x), lambda: x)
    else:
        y = tf.while_loop(lambda i, _: i < k, lambda i, y: (i + 1, writing(y)), (0, x))[1]
    with tf.control_dependencies([y]):
        tf.add(y, total.read_value(), "result")
    with pytest.raises(ConversionError, match="variable"):
        tosmith.load(graph.as_graph_def(), end_at=["result"])


@pytest.mark.parametrize("name", ["is_training", "phase_train", "dropout_1/keras_learning_phase"])
def test_a_training_switch_is_off(graph, name):
    x, switch = fed("x", X), tf.compat.v1.placeholder(tf.bool, name=name)
    y = tf.cond(switch, lambda: tf.nn.dropout(x, 0.5), lambda: x * 2)
    rate = tf.cond(switch, lambda: 0.5, lambda: 0.0)
    tf.identity(tf.nn.dropout(y, rate), "result")
    model = tosmith.load(graph.as_graph_def())
    assert (list(model.inputs), list(model.outputs)) == (["x"], ["result"])
    assert any(name in note for note in model.notes)
    np.testing.assert_array_equal(run(model, x=X), X * 2)


def test_other_flags_stay_inputs(graph):
    x, flip, training = fed("x", X), fed("flip", True), fed("training", True)
    y = tf.cond(flip, lambda: -x, lambda: x) + tf.cast(training, tf.float32)
    assert_graph_matches(graph, {x: X, flip: True, training: True}, [y])


def by_floor(x, keep):
    return x / keep * tf.floor(keep + (tf.random.uniform(tf.shape(x)) * (tf.constant(1.0) - 0.0) + 0.0))


def by_cast(x, rate):
    return x * (1 / (1 - rate)) * tf.cast(tf.random.uniform(tf.shape(x)) >= rate, x.dtype)


@pytest.mark.parametrize(
    "dropout",
    [
        by_floor,
        by_cast,
        lambda x, p: tf.nn.dropout(x, p),
        lambda x, p: tf.compat.v1.nn.dropout(x, keep_prob=p),
    ],
)
def test_dropout_that_a_placeholder_sets_is_off(graph, dropout):
    setting = tf.compat.v1.placeholder(tf.float32, name="p")
    tf.identity(tf.map_fn(lambda row: dropout(row, setting), dropout(fed("x", X) + 1, setting)), "result")
    model = tosmith.load(graph.as_graph_def())
    assert (list(model.inputs), list(model.outputs)) == (["x"], ["result"])
    assert any("dropout" in note for note in model.notes)
    np.testing.assert_array_equal(run(model, x=X), X + 1)


def test_dropout_that_is_always_on_is_refused(graph):
    tf.nn.dropout(fed("x", X), 0.5)
    with pytest.raises(ConversionError, match="RandomUniform"):
        tosmith.load(graph.as_graph_def())
