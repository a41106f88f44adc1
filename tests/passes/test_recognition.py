import math

import numpy as np
import pytest
from support.rewriting import counts, noise, optimized, traced

from tosmith import ops
from tosmith.ir import tosa
from tosmith.passes import legalize, optimize

X = noise(6, 3, 4) * 3
X[:3, 0, 0] = np.nan, np.inf, -np.inf
SLOPE = np.float32([0.2, 0, -1, 3])


def mean(x, axes=(2,)):
    return ops.reduce_mean(x, axes, keepdims=True)


def layer_norm(x, axes=(2,)):
    centered = x - mean(x, axes)
    return ops.divide(centered, ops.sqrt(mean(ops.power(centered, 2)) + 1e-5))


def softmax(x, axis=1):
    powers = tosa.EXP(x - ops.reduce_max(x, [1], keepdims=True))
    return ops.divide(powers, ops.reduce_sum(powers, [axis], keepdims=True))


def gelu_tanh(x):
    return 0.5 * x * (1 + tosa.TANH(math.sqrt(2 / math.pi) * (x + 0.044715 * ops.power(x, 3))))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("parametric_relu", lambda x: ops.relu(x) - SLOPE * ops.relu(-x)),
        ("parametric_relu", lambda x: ops.relu(-x) * SLOPE + ops.relu(x)),
        ("parametric_relu", lambda x: ops.maximum(x, 0) + ops.minimum(x, 0) * SLOPE),
        ("hard_swish", lambda x: ops.divide(x * ops.clamp(x + 3, 0, 6), 6)),
        ("hard_swish", lambda x: ops.divide(ops.clamp(3 + x, 0, 6), 6) * x),
        ("gelu", lambda x: x * (tosa.ERF(ops.divide(x, math.sqrt(2))) + 1) * 0.5),
        ("gelu", gelu_tanh),
        ("softmax_along", softmax),
        ("normalized", layer_norm),
        ("normalized", lambda x: x * ops.divide(1, ops.sqrt(mean(x * x, (1, 2)) + 1e-6))),
    ],
)
def test_foreign_spellings(name, function):
    assert optimized(function, X) == {name: 1}


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.prelu(x, SLOPE),
        ops.hard_swish,
        ops.gelu,
        lambda x: ops.gelu(x, approximate=True),
        ops.sqrt,
        lambda x: ops.softmax(x, 1),
        ops.log_softmax,
        lambda x: ops.normalize(x, [1, 2], 0.25),
        lambda x: ops.normalize(x, [0], 0.25, center=False),
    ],
)
def test_a_dissolved_composite_comes_back(function):
    graph = traced(function, X)
    (before,), (after,) = graph.nodes, optimize(legalize(graph)).nodes
    assert (after.op, after.attrs) == (before.op, before.attrs)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("parametric_relu", lambda x: ops.relu(x) - np.inf * ops.relu(-x)),
        ("parametric_relu", lambda x: ops.relu(x) - SLOPE * ops.relu(-(x + 1))),
        ("hard_swish", lambda x: x * ops.clamp(x + 3, 0, 6) * 0.167),
        ("softmax_along", lambda x: softmax(x, 2)),
        ("normalized", lambda x: x * tosa.RSQRT(ops.reduce_sum(x * x, [2], keepdims=True) * 0.3 + 1)),
    ],
)
def test_near_misses_are_left_alone(name, function):
    assert name not in optimized(function, X)


def test_a_mean_over_other_axes_stays_outside_the_normalization():
    assert counts(optimize(traced(lambda x: layer_norm(x, (1,)), X)))["SUB"] == 1
