"""A session or a model keeps the weights that it was opened with, whatever becomes of its source."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import tosmith

EYE = np.eye(4, dtype="f")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_doubles_after(change, source, name="x", **options):
    session = tosmith.jit(source, "reference", keep=1, **options)
    model = tosmith.load(source, shapes={name: (3, 4)}, **options)
    change()
    for rows, runner in [(2, session), (3, session), (3, tosmith.compile(model, "reference"))]:
        (y,) = runner.run({name: np.ones((rows, 4), "f")}).values()
        np.testing.assert_array_equal(y, np.full((rows, 4), 2))


def product(in_branch=False):
    branch = "g () => (float[N,4] z) { z = MatMul(x, w) }"
    body = f"c = Constant <value = bool {{1}}> () y = If <then_branch = {branch}, else_branch = {branch}> (c)"
    proto = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[N,4] x) => (float[N,4] y) '
        f"{{ {body if in_branch else 'y = MatMul(x, w)'} }}"
    )
    for graph in [a.g for a in proto.graph.node[1].attribute] if in_branch else [proto.graph]:
        graph.initializer.append(onnx.numpy_helper.from_array(2 * EYE, "w"))
    return proto


@pytest.mark.parametrize("in_branch", [False, True])
@pytest.mark.parametrize("change", ["rewritten", "replaced", "removed"])
def test_external_data(change, in_branch):
    data = Path("net.data")
    onnx.save(
        product(in_branch), "net.onnx", save_as_external_data=True, location="net.data", size_threshold=0
    )

    def export_again():
        zeros = bytes(data.stat().st_size)
        if change != "rewritten":
            data.unlink()
        if change != "removed":
            data.write_bytes(zeros)

    assert_doubles_after(export_again, "net.onnx")


def test_a_proto():
    proto = product()
    assert_doubles_after(lambda: setattr(proto.graph.initializer[0], "raw_data", EYE.tobytes()), proto)


def test_a_tosa_file():
    tosmith.load(product()).save("net.tosa")
    session = tosmith.jit("net.tosa", "reference")
    Path("net.tosa").write_bytes(bytes(Path("net.tosa").stat().st_size))
    np.testing.assert_array_equal(session.run({"x": np.ones((1, 4), "f")})["y"], [[2] * 4])


@pytest.mark.frameworks
@pytest.mark.parametrize("kind", ["model", "function", "saved model", "keras file"])
def test_keras(kind):
    import keras
    import tensorflow as tf

    model = keras.Sequential([keras.Input((4,), name="x"), keras.layers.Dense(4, use_bias=False)])
    function = tf.function(lambda x: model(x), input_signature=[tf.TensorSpec((None, 4))])

    def train(weights):
        model.set_weights([weights])
        if kind == "saved model":
            model.export("new", verbose=False)
            shutil.copytree("new", "saved", dirs_exist_ok=True)
        model.save("net.keras")

    train(2 * EYE)
    sources = {"model": model, "function": function, "saved model": "saved", "keras file": "net.keras"}
    assert_doubles_after(lambda: train(5 * EYE), sources[kind])


@pytest.mark.frameworks
def test_a_checkpoint():
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default() as graph, tf.Session() as session:
        weights = tf.Variable(EYE, name="w")
        tf.matmul(tf.placeholder(tf.float32, (None, 4), "x"), weights, name="y")
        graph_def, saver = graph.as_graph_def(), tf.train.Saver()
        for folder, factor in [("old", 2), ("new", 5)]:
            session.run(weights.assign(factor * EYE))
            saver.save(session, f"{folder}/model")
    assert_doubles_after(
        lambda: shutil.copytree("new", "old", dirs_exist_ok=True), graph_def, checkpoint="old"
    )


@pytest.mark.frameworks
def test_a_pytorch_program():
    import torch

    class Product(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = torch.nn.Parameter(2 * torch.eye(4))

        def forward(self, x):
            return x @ self.weights

    module = Product().eval()
    program = torch.export.export(module, (torch.ones(2, 4),), dynamic_shapes=[{0: torch.export.Dim("N")}])
    assert_doubles_after(lambda: module.weights.data.zero_(), program)
