"""Random programs, written twice. Where we know more than Spox, ONNX Runtime must confirm it."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException
from support.authoring import run

from tosmith import author

spox = pytest.importorskip("spox")
theirs = pytest.importorskip("spox.opset.ai.onnx.v17")
ours = author.opset(17)

# Each takes an opset, two float tensors, and an axis of the first.
STEPS = [
    lambda op, a, b, axis: op.add(a, b),
    lambda op, a, b, axis: op.where(op.less(a, b), a, b),
    lambda op, a, b, axis: op.max([a, b]),
    lambda op, a, b, axis: op.matmul(a, b),
    lambda op, a, b, axis: op.matmul(a, op.transpose(a)),
    lambda op, a, b, axis: op.softmax(a, axis=axis),
    lambda op, a, b, axis: op.transpose(a),
    lambda op, a, b, axis: op.concat([a, a], axis=axis),
    lambda op, a, b, axis: op.reduce_sum(a, op.const([axis])),
    lambda op, a, b, axis: op.cast(op.arg_max(a, axis=axis), to=np.float32),
    lambda op, a, b, axis: op.unsqueeze(a, op.const([axis])),
    lambda op, a, b, axis: op.flatten(a, axis=axis),
    lambda op, a, b, axis: op.gather(a, op.const([0, -1]), axis=axis),
    lambda op, a, b, axis: op.slice(a, op.const([0]), op.const([2]), op.const([axis])),
    lambda op, a, b, axis: op.pad(a, op.const([1, 0] * len(a.type.shape))),
    lambda op, a, b, axis: op.tile(a, op.const([1] * (len(a.type.shape) - 1) + [2])),
    lambda op, a, b, axis: op.top_k(a, op.const([1]), axis=axis)[0],
    lambda op, a, b, axis: op.compress(a, op.const([True]), axis=axis),
    lambda op, a, b, axis: op.one_hot(op.arg_min(a), op.const(3), op.const([0, 1], np.float32)),
    lambda op, a, b, axis: op.reshape(a, op.const([0, -1])),
    lambda op, a, b, axis: op.reshape(a, op.concat([op.shape(a, end=1), op.const([-1])], axis=0)),
    lambda op, a, b, axis: op.expand(a, op.shape(b)),
    lambda op, a, b, axis: op.constant_of_shape(op.shape(a)),
    lambda op, a, b, axis: op.if_(op.const(True), then_branch=lambda: [a], else_branch=lambda: [op.neg(a)])[
        0
    ],
    lambda op, a, b, axis: op.loop(op.const([2]), v_initial=[a], body=lambda i, c, v: [c, op.neg(v)])[0],
]


def program(seed):
    """Our arguments, and for each step our Var and Spox's."""
    rng = random.Random(seed)
    shapes = [tuple(rng.choices([1, 2, 3, "N", "M"], k=rng.randint(1, 3))) for _ in range(3)]
    pairs = [tuple(lib.argument(lib.Tensor(np.float32, s)) for lib in (author, spox)) for s in shapes]
    inputs = {f"x{index}": pair[0] for index, pair in enumerate(pairs)}
    pool = list(pairs)
    for _ in range(10):
        step, (a, their_a), (b, their_b) = rng.choice(STEPS), rng.choice(pool), rng.choice(pool)
        axis = rng.randrange(len(a.shape))
        try:
            expected = step(theirs, their_a, their_b, axis)
        except spox._exceptions.InferenceError:
            with pytest.raises(author.InferenceError):
                step(ours, a, b, axis)
            yield "both refuse"
            continue
        try:
            var = step(ours, a, b, axis)
        except author.InferenceError:
            assert step is STEPS[-4]  # Spox does not follow a partly known shape into Expand
            with pytest.raises(ValueError, match="broadcast"):
                np.broadcast_shapes(*([d if isinstance(d, int) else 1 for d in v.shape] for v in (a, b)))
            yield "we refuse"
            continue
        assert var.dtype == expected.type.dtype
        if var.shape == expected.type.shape:
            yield "equal"
            if 0 < len(var.shape) < 5:
                pool.append((var, expected))
            continue
        known = zip(expected.type.shape or [None] * len(var.shape), var.shape, strict=True)
        assert all(their_dim in (None, dim) for their_dim, dim in known)
        yield confirmed(var, inputs)


def confirmed(var, inputs):
    """A program may hold only for some N and M, as when it adds an [N] to a [3]."""
    model = author.build(inputs, {"y": var})
    for n, m in itertools.product([5, 3, 2, 1], [7, 3, 2, 1]):
        sizes = {"N": n, "M": m}
        feeds = {name: np.ones([sizes.get(d, d) for d in x.shape], np.float32) for name, x in inputs.items()}
        try:
            (actual,) = run(model, **feeds)
        except (Fail, InvalidArgument, RuntimeException):
            continue
        assert all(sizes.get(d, d) in (None, size) for d, size in zip(var.shape, actual.shape, strict=True))
        return "we know more"
    return "never runs"


def test_types_equal_spoxs_or_are_confirmed_by_onnx_runtime():
    outcomes = Counter(outcome for seed in range(100) for outcome in program(seed))
    print(dict(outcomes))
    assert outcomes["equal"] > 700
    assert outcomes["we know more"] > 0.9 * (outcomes["we know more"] + outcomes["never runs"])
