"""Small TensorFlow graphs, and TensorFlow as the judge of what they compute."""

import os
from importlib import import_module

import numpy as np

import tosmith


class _Late:
    """TensorFlow, imported at its first use, so that collecting the tests does not need it."""

    def __getattr__(self, name):
        if name.startswith("_") or name == "pytestmark":
            raise AttributeError(name)
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
        return getattr(import_module("tensorflow"), name)


tf = _Late()


def traced(function, *arrays):
    specs = [tf.TensorSpec(np.shape(x), np.asarray(x).dtype, f"x{k}") for k, x in enumerate(arrays)]
    return tf.function(lambda *xs: function(*xs), autograph=False).get_concrete_function(*specs)


def graph_def(function, *arrays):
    """Its inputs are x0, x1, … and its outputs Identity, Identity_1, …"""
    return traced(function, *arrays).graph.as_graph_def()


def assert_same(got, want, rtol=1e-4, atol=1e-5):
    for (name, actual), expected in zip(got.items(), want, strict=True):
        expected = np.asarray(expected)
        if expected.dtype.kind in "iub":
            np.testing.assert_array_equal(actual, expected, err_msg=name, strict=True)
        else:
            assert actual.dtype == expected.dtype, name
            wide = (x.astype(np.float64) for x in (actual, expected))
            np.testing.assert_allclose(*wide, rtol, atol, err_msg=name, strict=True)


def assert_matches_tensorflow(function, *arrays, rtol=1e-4, atol=1e-5, engine="reference"):
    """Returns the converted model."""
    concrete = traced(function, *arrays)
    model = tosmith.load(concrete.graph.as_graph_def(), end_at=[y.name for y in concrete.outputs])
    feeds = {name: np.asarray(arrays[int(name[1:])]) for name in model.inputs}
    want = tf.nest.flatten(concrete(*map(tf.constant, arrays)))
    assert_same(tosmith.compile(model, engine).run(feeds), want, rtol, atol)
    return model


def assert_graph_matches(graph, feeds, fetches, rtol=1e-4, atol=1e-5):
    """For a `tf.Graph` of version 1. `feeds` are by placeholder; tensors may also be given by name."""

    def name(tensor):
        return (tensor if isinstance(tensor, str) else tensor.name).removesuffix(":0")

    def full_name(tensor):
        return name(tensor) if ":" in name(tensor) else f"{name(tensor)}:0"

    arrays = {name(x): np.asarray(array) for x, array in feeds.items()}
    with graph.as_default(), tf.compat.v1.Session() as session:
        if tf.compat.v1.global_variables():
            session.run(tf.compat.v1.global_variables_initializer())
        want = session.run([full_name(y) for y in fetches], {full_name(x): a for x, a in arrays.items()})
    shapes = {key: array.shape for key, array in arrays.items() if array.ndim}
    model = tosmith.load(graph.as_graph_def(), shapes=shapes, end_at=[name(y) for y in fetches])
    got = tosmith.compile(model, "reference").run({key: arrays[key] for key in model.inputs})
    assert_same(got, want, rtol, atol)
    return model
