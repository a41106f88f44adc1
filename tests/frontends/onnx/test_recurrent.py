import numpy as np
import pytest
from support.onnx_graphs import operators
from support.onnx_models import Const, assert_matches_onnxruntime, run_onnxruntime, run_tosmith, single

import tosmith

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
BATCH, FEATURES, UNITS = 3, 2, 4
each_operator = pytest.mark.parametrize("op", GATES)


def layer(op, time=5, lengths=None, bare=False, **attrs):
    """A layer with every optional operand, or with none. Both layouts get the same numbers."""
    rng = np.random.default_rng(0)
    count, width = 2 if attrs.get("direction") == "bidirectional" else 1, GATES[op] * UNITS

    def draw(*shape):
        return rng.normal(0, 0.5, shape).astype(np.float32)

    def arranged(*shape):
        return np.ascontiguousarray(draw(*shape).swapaxes(0, attrs.get("layout", 0)))

    operands = [
        arranged(time, BATCH, FEATURES),
        Const(draw(count, width, FEATURES)),
        Const(draw(count, width, UNITS)),
    ]
    if not bare:
        operands += [Const(draw(count, 2 * width)), lengths, arranged(count, BATCH, UNITS)]
        operands += [arranged(count, BATCH, UNITS), Const(draw(count, 3 * UNITS))] * (op == "LSTM")
    return single(op, *operands, outputs=3 if op == "LSTM" else 2, **{"hidden_size": UNITS, **attrs})


@each_operator
@pytest.mark.parametrize(
    "options",
    [{"bare": True}, {}, {"direction": "reverse"}, {"direction": "bidirectional", "clip": 0.4}, {"time": 1}],
)
def test_directions_operands_and_clip(op, options):
    assert_matches_onnxruntime(*layer(op, **options))


@each_operator
@pytest.mark.parametrize("stored", [Const, np.asarray])
def test_sequences_end_at_their_lengths(op, stored):
    lengths = stored(np.array([5, 2, 0], np.int32))
    assert_matches_onnxruntime(*layer(op, lengths=lengths, direction="bidirectional"))


@each_operator
def test_batch_first_layout_only_moves_axes(op):
    got = run_tosmith(*layer(op, direction="bidirectional", layout=1))
    every, *last = run_onnxruntime(*layer(op, direction="bidirectional")).values()
    want = [every.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in last)]
    for ours, theirs in zip(got.values(), want, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"linear_before_reset": 1, "bare": True}),
        ("LSTM", {"input_forget": 1}),
        ("RNN", {"activations": ["Relu"]}),
        ("RNN", {"activations": ["Softplus"]}),
        ("RNN", {"activations": ["ThresholdedRelu"], "activation_alpha": [0.3]}),
        ("GRU", {"activations": ["HardSigmoid", "LeakyRelu"]}),
        ("GRU", {"activations": ["Sigmoid", "Affine"], "activation_alpha": [0.3], "activation_beta": [0.1]}),
        (
            "LSTM",
            {
                "activations": ["Softsign", "Elu", "ScaledTanh"],
                "activation_alpha": [0.7, 1.5],
                "activation_beta": [0.6],
            },
        ),
    ],
)
def test_variants_and_activations(op, attrs):
    assert_matches_onnxruntime(*layer(op, **attrs))


@each_operator
def test_a_long_sequence_is_a_loop(op):
    model, feeds = layer(op, 300, np.array([300, 17, 299], np.int32), direction="reverse")
    assert len(operators(model)) < 100
    assert_matches_onnxruntime(model, feeds, "cpu" if op == "LSTM" else "reference")


@pytest.mark.parametrize(
    ("attrs", "reason"),
    [
        ({"direction": "up"}, "direction must be one of"),
        ({"hidden_size": 5}, r"W must be \[1, 15, 2\]"),
        ({"activations": ["Tanh"]}, "must have 2 activations"),
        ({"activations": ["Tanh", "Gelu"]}, "no activation 'Gelu'"),
        ({"activations": ["Tanh", "Affine"]}, "lacks its alpha or beta"),
        ({"lengths": Const(np.array([6, 1, 1], np.int32))}, "lengths must be from 0 to 5"),
        ({"input_forget": 1}, "attribute 'input_forget' is not supported"),
    ],
)
def test_what_onnx_does_not_define_is_refused(attrs, reason):
    with pytest.raises(tosmith.TosmithError, match=reason):
        tosmith.load(layer("GRU", **attrs)[0])
