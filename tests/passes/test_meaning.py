from dataclasses import replace

import numpy as np
import pytest
from support.random_graphs import random_graph
from support.rewriting import conv_nchw, counts, noise, traced

from tosmith import ops
from tosmith.ir import Graph, TensorSpec, Variable, Witness, constant, interpret, placeholder, tosa, verify
from tosmith.passes import legalize, optimize


def random_layouts(seed):
    """Mostly transposes and reshapes, with many axes of size 1 and ranks beyond 6."""
    rng = np.random.default_rng(seed)

    def reshaped(x):
        dims = [1] * rng.integers(1, 9)
        factors = [p for dim in x.shape for p in (2, 3, 5, 7) for k in range(1, 12) if dim % p**k == 0]
        for factor, axis in zip(factors, np.sort(rng.integers(len(dims), size=len(factors))), strict=True):
            dims[axis] *= factor
        return ops.reshape(x, [*dims[:-1], -1])

    def combined(x, known):
        other = known[rng.integers(len(known))]
        thin = [rng.choice([1, dim]) for dim in x.shape]
        return x + ops.reshape(other, x.shape) if other.size == x.size else x * noise(*thin) + noise(*thin)

    def build(x):
        known = [x]
        for _ in range(14):
            x = known[-1 if rng.random() < 0.8 else rng.integers(len(known))]
            axis = rng.integers(x.rank)
            steps = [
                *[lambda x: ops.transpose(x, rng.permutation(x.rank)), reshaped] * 3,
                *[lambda x: combined(x, known)] * 2,
                lambda x, axis=axis: ops.softmax(x, axis),
                lambda x, axis=axis: ops.reduce_max(x, [axis], keepdims=True),
                lambda x, axis=axis: ops.concat([x, ops.relu(x)], axis),
                lambda x, axis=axis: ops.pad(x, [(int(k == axis), 0) for k in range(x.rank)]),
                lambda x, axis=axis: ops.narrow(x, axis, x.shape[axis] // 3, (x.shape[axis] + 1) // 2),
                lambda x: ops.matmul(x, constant(noise(x.shape[-1], 2) / 4)),
            ]
            known.append(steps[rng.integers(len(steps))](x))
        return [known[-1], known[7]]

    x = noise(2, 3, 4, 2)
    return traced(build, x), [x]


def assert_close(got, wanted):
    np.testing.assert_allclose(got.reshape(wanted.shape), wanted, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("make", [random_graph, random_layouts])
def test_passes_keep_results_and_witnesses(make):
    kept = 0
    for seed in range(80):
        graph, arrays = make(seed)
        inner = {str(k): node.output for k, node in enumerate(graph.nodes)}
        truth = dict(zip(inner, interpret(Graph(graph.inputs, inner), arrays), strict=True))
        witnesses = {
            k: Witness(x, TensorSpec(x.dtype.numpy, x.shape), x.node.origin) for k, x in inner.items()
        }
        better = optimize(replace(graph, witnesses=witnesses))
        legal = legalize(better)
        verify(legal)
        for form in (better, legal):
            assert (list(form.inputs), list(form.outputs)) == (list(graph.inputs), list(graph.outputs))
            assert all(node.origin.layers for node in form.nodes)
            for got, wanted in zip(interpret(form, arrays), interpret(graph, arrays), strict=True):
                assert_close(got, wanted)
            values = {name: witness.value for name, witness in form.witnesses.items()}
            assert all(value in form.uses for value in values.values())
            for name, got in zip(values, interpret(Graph(form.inputs, values), arrays), strict=True):
                perms = form.witnesses[name].perms
                assert_close(got if perms is None else got.transpose(perms), truth[name])
        kept += len(better.witnesses) / max(len(inner), 1)
    assert kept > 80 / 2


def test_nested_graphs_and_variables_are_rewritten():
    x = noise(1, 4, 3, 3)
    branch = traced(lambda y: conv_nchw(ops.relu(conv_nchw(y))), x)
    flag, before = placeholder(constant(True).type), placeholder(constant(x).type)
    after = tosa.COND_IF(flag, before * 1, then_graph=branch, else_graph=traced(tosa.IDENTITY, x))
    graph = Graph({"flag": flag}, {"seen": before}, {"state": Variable(x, before, after)})
    better = optimize(graph)
    assert counts(better) == {"COND_IF": 1, "TRANSPOSE": 2, "CONV2D": 2, "CLAMP": 1}
    assert_close(*(interpret(form, [np.array(True), x])[1] for form in (better, graph)))


def test_a_long_chain_does_not_recurse():
    def chain(x):
        x = ops.transpose(x, (1, 0))
        for _ in range(1500):
            x = ops.absolute(x + 1)
        return ops.transpose(x, (1, 0))

    x = np.arange(6, dtype=np.int32).reshape(2, 3)
    legal = legalize(optimize(traced(chain, x)))
    assert counts(legal) == {"ADD": 1500, "ABS": 1500}
    np.testing.assert_array_equal(interpret(legal, [x])[0], x + 1500)
