"""Variables, their initialisers and checkpoints, judged by TensorFlow."""

import shutil

import numpy as np
import pytest
from support.tensorflow_models import (
    assert_graph_matches,
    assert_matches_tensorflow,
    assert_same,
    graph_def,
    tf,
)

import tosmith
from tosmith.verify import Verifier

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore::tosmith.TosmithWarning")]
X = np.array([[1, -2, 3]], np.float32)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
@pytest.mark.parametrize("kind", ["uniform", "normal", "truncated_normal"])
@pytest.mark.parametrize("seed", [(7, 0), (-3, 2**40)])
def test_stateless_generators(kind, dtype, seed):
    def draw(x):
        numbers = getattr(tf.random, f"stateless_{kind}")((37, 5), np.array(seed), dtype=dtype)
        return x * tf.cast(numbers, tf.float32)

    rtol = 0 if kind == "uniform" else 1e-2 if "16" in dtype else 2e-6
    assert_matches_tensorflow(draw, np.float32(1), rtol=rtol, atol=rtol)


def network(initializer, resource=True, **options):
    v1 = tf.compat.v1
    x = v1.placeholder(tf.float32, (None, 3), "x")
    w = v1.get_variable("w", (3, 4), initializer=initializer, use_resource=resource, **options)
    return x, tf.matmul(x, w, name="y")


@pytest.mark.parametrize("resource", [True, False])
@pytest.mark.parametrize("kind", ["glorot_uniform", "truncated_normal", "random_normal", "orthogonal"])
def test_seeded_initialisers_give_tensorflows_weights(kind, resource):
    with tf.Graph().as_default() as graph:
        x, y = network(getattr(tf.compat.v1.initializers, kind)(seed=5), resource)
    with pytest.warns(tosmith.TosmithWarning, match="untrained"):
        assert_graph_matches(graph, {x: X}, [y])
    assert Verifier(graph.as_graph_def()).check(engine="reference").passed


def test_a_random_layer_of_the_network_is_refused():
    with pytest.raises(tosmith.ConversionError, match="draws random numbers"):
        tosmith.load(graph_def(lambda x: x + tf.random.uniform((3,), seed=1), X))


@pytest.mark.parametrize("how", ["folder", "prefix", "file"])
@pytest.mark.parametrize("parts", [None, 2])
def test_a_training_graph_with_its_checkpoint(tmp_path, how, parts):
    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x, y = network(None, False, partitioner=parts and v1.fixed_size_partitioner(parts))
        labels = v1.placeholder(tf.int64, (None,), "labels")
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, y))
        v1.summary.scalar("accuracy", tf.reduce_mean(tf.cast(tf.equal(tf.argmax(y, 1), labels), tf.float32)))
        tf.nn.softmax(y, name="scores")
        step = v1.train.AdamOptimizer(0.1).minimize(loss)
        session.run(v1.global_variables_initializer())
        session.run(step, {x: X, labels: [1]})
        prefix, want = (
            v1.train.Saver().save(session, str(tmp_path / "net"), 7),
            session.run("scores:0", {x: X}),
        )
    checkpoint = {"folder": tmp_path, "prefix": prefix, "file": f"{prefix}.index"}[how]
    model = tosmith.load(graph.as_graph_def(), checkpoint=checkpoint)
    assert not any("untrained" in note for note in model.notes)
    (got,) = tosmith.compile(model, "reference").run({"x": X}).values()
    np.testing.assert_allclose(got, want, 1e-5)
    assert Verifier(graph.as_graph_def(), checkpoint=checkpoint).check(engine="reference").passed


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("w", (3, 4), None),
        ("other", (3, 4), "no variables named 'w'"),
        ("w", (4, 3), r"checkpoint has float32\[4,3\]"),
    ],
)
def test_an_object_checkpoint_is_matched_by_name(tmp_path, name, shape, message):
    path = tf.train.Checkpoint(layer=tf.Variable(np.full(shape, 2, np.float32), name=name)).write(
        str(tmp_path / "c")
    )
    with tf.Graph().as_default() as graph:
        network(None)
    if message:
        with pytest.raises(tosmith.ConversionError, match=message):
            tosmith.load(graph.as_graph_def(), checkpoint=path)
    else:
        model = tosmith.load(graph.as_graph_def(), checkpoint=path)
        assert tosmith.compile(model, "reference").run({"x": X})["y"].tolist() == [[4] * 4]


def test_a_missing_checkpoint_is_named(tmp_path):
    with pytest.raises(tosmith.FileError, match="cannot read the checkpoint"):
        tosmith.load(graph_def(tf.abs, X), checkpoint=tmp_path / "absent")


def test_a_variable_that_the_network_writes_is_state():
    total = tf.Variable(np.ones((1, 3), np.float32))

    @tf.function(input_signature=[tf.TensorSpec((1, 3), name="x")])
    def step(x):
        before = total * 2
        total.assign_add(x)
        after = total + 0
        total.assign(after * 0.5)
        return before - after

    assert Verifier(step).check(engine="reference").passed
    session = tosmith.compile(tosmith.load(step), "reference")
    for _ in range(3):
        np.testing.assert_allclose(session.run({"x": X})["output_0"], step(X), 1e-6)


def test_a_write_in_a_branch_is_refused():
    count = tf.Variable(0.0)

    @tf.function(input_signature=[tf.TensorSpec((), name="x")], autograph=False)
    def step(x):
        tf.cond(x > 0, lambda: count.assign_add(1.0), lambda: count + 0)
        return x + count

    with pytest.raises(tosmith.ConversionError, match="writes a variable inside a branch"):
        tosmith.load(step)


def test_unseeded_initialisers_verify():
    with tf.Graph().as_default() as graph:
        network(tf.compat.v1.initializers.truncated_normal())
    assert Verifier(graph.as_graph_def()).check(engine="reference").passed


def test_a_write_in_a_branch_in_a_loop_is_not_lost():
    count = tf.Variable(0.0)

    @tf.function(input_signature=[tf.TensorSpec((), name="x")], autograph=False)
    def step(x):
        def body(k):
            tf.cond(x > 0, lambda: count.assign_add(1.0), lambda: count + 0)
            return [k + 1]

        tf.while_loop(lambda k: k < 2, body, [0])
        return x + count

    with pytest.raises(tosmith.ConversionError, match="writes a variable inside a branch"):
        tosmith.load(step)


def test_a_version_1_variable_is_read_as_its_last_write_left_it():
    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph:
        x, total = v1.placeholder(tf.float32, (1, 3), "x"), v1.Variable(X, use_resource=False)
        with tf.control_dependencies([v1.assign_add(total, x)]):
            y = tf.add(x, total.read_value(), name="y")
    assert_graph_matches(graph, {x: X}, [y])


def test_noise_whose_seed_is_state_is_refused():
    seed = tf.Variable([1, 2])

    @tf.function(input_signature=[tf.TensorSpec((3,), name="x")])
    def noisy(x):
        return x + tf.random.stateless_uniform((3,), seed.assign_add([0, 1]))

    with pytest.raises(tosmith.ConversionError, match=r"draws random numbers.*training=False"):
        tosmith.load(noisy)


@pytest.mark.parametrize("resource", [True, False])
@pytest.mark.parametrize("ends", [["y"], ["counted"], ["y", "counted"], ["inner"]])
def test_the_writes_are_those_of_a_session(resource, ends):
    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x, total = v1.placeholder(tf.float32, (1, 3), "x"), v1.Variable(X, use_resource=resource)
        y = tf.negative(tf.add(x, total, name="inner"), name="y")
        with tf.control_dependencies([y]), tf.control_dependencies([total.assign_add(x)]):
            tf.multiply(x, total.read_value(), name="counted")
        session.run(total.initializer)
        want = [session.run([f"{name}:0" for name in ends], {x: X}) for _ in range(3)]
    ours = tosmith.compile(tosmith.load(graph.as_graph_def(), end_at=ends), "reference")
    for expected in want:
        assert_same(ours.run({"x": X}), expected)


def test_a_cut_before_a_write_keeps_it_and_verifies():
    total = tf.Variable(X)

    @tf.function(input_signature=[tf.TensorSpec((1, 3), name="x")])
    def step(x):
        return tf.tanh(total.assign(tf.add(total, x, name="sum")))

    verifier = Verifier(step, end_at=["sum"])
    session = tosmith.compile(verifier.model, "reference")
    assert [session.run({"x": X})["sum"].tolist() for _ in range(2)] == [(2 * X).tolist(), (3 * X).tolist()]
    assert verifier.check(engine="reference").passed


def saved_with(weight, folder):
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        network(tf.compat.v1.constant_initializer(weight))
        session.run(tf.compat.v1.global_variables_initializer())
        tf.compat.v1.train.Saver().save(session, str(folder / "net"))
    return graph.as_graph_def()


def test_a_copied_folder_gives_its_own_weights(tmp_path):
    graph = saved_with(1, tmp_path / "training")
    shutil.copytree(tmp_path / "training", tmp_path / "kept")
    saved_with(5, tmp_path / "training")
    model = tosmith.load(graph, checkpoint=tmp_path / "kept")
    assert tosmith.compile(model, "reference").run({"x": X})["y"].tolist() == [[2] * 4]


@pytest.mark.parametrize("part", ["index", "data-00000-of-00001"])
@pytest.mark.parametrize("damage", [lambda data: data[:20], lambda data: data[:9] + b"?" + data[10:]])
def test_a_damaged_checkpoint_is_named(tmp_path, part, damage):
    graph, path = saved_with(1, tmp_path), tmp_path / f"net.{part}"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(tosmith.FileError, match="is damaged or incomplete"):
        tosmith.load(graph, checkpoint=tmp_path)
