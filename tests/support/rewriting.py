"""Small graphs from Python functions, and what the passes make of them."""

from collections import Counter

import numpy as np

from tosmith.ir import (
    DType,
    Graph,
    Layer,
    Origin,
    coming_from,
    constant,
    interpret,
    placeholder,
    tosa,
    verify,
)
from tosmith.passes import legalize, optimize

TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)


def layer(name):
    return coming_from(Origin((Layer(name, "Test"),)))


def traced(function, *arrays):
    inputs = [placeholder(constant(array).type) for array in arrays]
    with layer("culprit"):
        results = function(*inputs)
    return Graph.of(inputs, results if isinstance(results, list | tuple) else [results])


def counts(graph):
    return Counter(node.op.name for node in graph.walk())


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def optimized(function, *arrays, wanted=None):
    """The operators left, once the result is `wanted`, or else the meaning of the graph as it was written."""
    graph = traced(function, *arrays)
    better = optimize(graph)
    legal = legalize(better)
    verify(legal)
    results = interpret(graph, arrays) if wanted is None else [wanted]
    for form in (better, legal):
        for got, result in zip(interpret(form, arrays), results, strict=True):
            np.testing.assert_allclose(got, result, rtol=1e-4, atol=1e-4)
    return counts(better)


def conv(x, channels=4, op=tosa.CONV2D):
    """3 × 3 on channels last, with a padding of 1. A depthwise one gives two outputs for each input."""
    if op is tosa.DEPTHWISE_CONV2D:
        weight, channels = noise(3, 3, x.shape[3], 2), 2 * x.shape[3]
    else:
        weight = noise(channels, 3, 3, x.shape[3])
    edges = {"out_pad": (-1,) * 4} if op is tosa.TRANSPOSE_CONV2D else {"pad": (1,) * 4, "dilation": (1, 1)}
    return op(x, constant(weight / 4), constant(noise(channels)), stride=(1, 1), acc_type=DType.FP32, **edges)


def conv_nchw(x, channels=4):
    return tosa.TRANSPOSE(conv(tosa.TRANSPOSE(x, perms=TO_NHWC), channels), perms=TO_NCHW)
