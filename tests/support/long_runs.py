"""Models that take minutes to run, or seconds to compile."""

import numpy as np
from onnx import helper, numpy_helper

from support.onnx_graphs import parse


def _with_constants(text, **constants):
    model = parse(text)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
    return model


def loop():
    """Adds 1 to each element, `rounds` times."""
    return _with_constants(
        """g (int64 rounds, float[100000] x) => (float[100000] y) {
            y = Loop <body = b (int64 k, bool go, float[100000] a) => (bool on, float[100000] z) {
                on = Identity(go)
                z = Add(a, one)
            }> (rounds, yes, x)
        }""",
        one=np.float32(1),
        yes=np.True_,
    )


def loop_feeds(rounds=9_000_000):
    return {"rounds": np.int64(rounds), "x": np.zeros(100_000, np.float32)}


def convolution():
    """One layer of 2.5 × 10¹² multiply-adds, in 70 MB."""
    return _with_constants(
        "g (float[1,16,700,700] x) => (float[1,32,?,?] y) { y = Conv(x, w) }",
        w=np.ones((32, 16, 120, 120), np.float32),
    )


def convolution_feeds():
    return {"x": np.ones((1, 16, 700, 700), np.float32)}


def many_kernels():
    sizes = range(100, 400)
    inputs = [helper.make_tensor_value_info(f"x{size}", 1, [size]) for size in sizes]
    nodes = [helper.make_node("Softmax", [f"x{size}"], [f"y{size}"]) for size in sizes]
    outputs = [helper.make_empty_tensor_value_info(f"y{size}") for size in sizes]
    graph = helper.make_graph(nodes, "g", inputs, outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
