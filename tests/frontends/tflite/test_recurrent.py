"""Recurrent builtins match LiteRT over several runs, so their state does too."""

import numpy as np
import pytest
from support.tflite_models import Net, assert_runs_match_litert

import tosmith
from tosmith.errors import ConversionError

BATCH, TIME, FEATURES, UNITS = 2, 3, 5, 4


class Recurrent(Net):
    def __init__(self, rng, folder):
        super().__init__()
        self.rng, self.folder, self.shapes = rng, folder, {}

    def weights(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def feed(self, name, *shape):
        self.shapes[name] = shape
        return self.input(name, shape)

    def sequence(self, name, time_major, batch=BATCH):
        return self.feed(name, *((TIME, batch) if time_major else (batch, TIME)), FEATURES)

    def state(self, size, batch=BATCH):
        return self.tensor(shape=[batch, size], is_variable=True)

    def rnn(self):
        return [
            self.weights(UNITS, FEATURES),
            self.weights(UNITS, UNITS),
            self.weights(UNITS),
            self.state(UNITS),
        ]

    def gates(self, *shape, coupled=False):
        return [None if coupled and k == 0 else self.weights(*shape) for k in range(4)]

    def lstm(self, coupled=False, peepholes=False, size=UNITS, diagonal=False):
        recurrent = self.gates(*([UNITS] if diagonal else [UNITS, size]), coupled=coupled)
        peeps = self.gates(UNITS, coupled=coupled)[:3] if peepholes else [None] * 3
        projection = [self.weights(size, UNITS), self.weights(size)] if size != UNITS else [None, None]
        biases = self.gates(UNITS, coupled=coupled)
        return [*self.gates(UNITS, FEATURES, coupled=coupled), *recurrent, *peeps, *biases, *projection]

    def check(self, outputs):
        path = self.save(self.folder, *(outputs if isinstance(outputs, list) else [outputs]))
        runs = [{name: self.weights(*shape) for name, shape in self.shapes.items()} for _ in range(3)]
        assert_runs_match_litert(path, runs)


@pytest.fixture
def net(rng, tmp_path):
    return Recurrent(rng, tmp_path)


@pytest.mark.parametrize("function", ["NONE", "TANH", "RELU6"])
def test_rnn(net, function):
    net.check(net.op("RNN", net.feed("x", BATCH, FEATURES), *net.rnn(), fused_activation_function=function))


@pytest.mark.parametrize("time_major", [False, True])
def test_sequence_rnn(net, time_major):
    options = {"time_major": time_major, "fused_activation_function": "TANH"}
    net.check(net.op("UNIDIRECTIONAL_SEQUENCE_RNN", net.sequence("x", time_major), *net.rnn(), **options))


BIDIRECTIONAL = [
    (True, True, None),
    (False, False, "weighted"),
    (True, False, "backward"),
    (True, True, "weighted"),
]


@pytest.mark.parametrize(("time_major", "merged", "extra"), BIDIRECTIONAL)
def test_bidirectional_rnn(net, time_major, merged, extra):
    x, second = net.sequence("x", time_major), extra and net.sequence("extra", time_major)
    weights = [net.weights(UNITS, FEATURES) if extra == "weighted" else None for _ in range(2)]
    options = {"time_major": time_major, "merge_outputs": merged, "fused_activation_function": "TANH"}
    operands = [x, *net.rnn(), *net.rnn(), second, *weights]
    net.check(net.op("BIDIRECTIONAL_SEQUENCE_RNN", *operands, outputs=2 - merged, **options))


@pytest.mark.parametrize(("time_major", "merged", "extra"), BIDIRECTIONAL)
def test_bidirectional_lstm(net, time_major, merged, extra):
    x, second = net.sequence("x", time_major), extra and net.sequence("extra", time_major)
    weights = [net.weights(UNITS, FEATURES) if extra == "weighted" else None for _ in range(8)]
    options = {"time_major": time_major, "merge_outputs": merged, "fused_activation_function": "TANH"}
    operands = [
        x,
        *net.lstm(peepholes=True),
        *net.lstm(),
        *(net.state(UNITS) for _ in range(4)),
        second,
        *weights,
    ]
    net.check(net.op("BIDIRECTIONAL_SEQUENCE_LSTM", *operands, outputs=2 - merged, cell_clip=0.8, **options))


@pytest.mark.parametrize(
    ("variant", "normalized", "options"),
    [
        ({}, False, {"time_major": True}),
        ({"coupled": True, "peepholes": True}, False, {"cell_clip": 0.5}),
        ({"size": 3, "peepholes": True}, True, {"proj_clip": 0.7}),
        ({"diagonal": True}, False, {"diagonal_recurrent_tensors": True}),
        ({}, False, {"fused_activation_function": "RELU_N1_TO_1"}),
    ],
)
def test_sequence_lstm(net, variant, normalized, options):
    x = net.sequence("x", options.get("time_major"))
    state = [net.state(variant.get("size", UNITS)), net.state(UNITS)]
    scales = net.gates(UNITS) if normalized else []
    options = {"fused_activation_function": "TANH", **options}
    net.check(net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", x, *net.lstm(**variant), *state, *scales, **options))


def test_full_lstm(net):
    operands = [net.feed("x", BATCH, FEATURES), *net.lstm(size=3), net.state(3), net.state(UNITS)]
    net.check(net.op("LSTM", *operands, *net.gates(UNITS), fused_activation_function="TANH"))


@pytest.mark.parametrize("fed", [False, True])
def test_basic_lstm(net, fed):
    x = net.feed("x", BATCH, FEATURES)
    hidden, cell = (net.feed(name, BATCH, UNITS) if fed else net.state(UNITS) for name in ("h", "c"))
    operands = [x, hidden, net.weights(4 * UNITS, FEATURES + UNITS), net.weights(4 * UNITS), cell]
    net.check(net.op("LSTM", *operands, outputs=4, kernel_type="BASIC", fused_activation_function="TANH"))


@pytest.mark.parametrize(("rank", "memory"), [(1, 1), (2, 3)])
def test_svdf(net, rank, memory):
    filters = rank * UNITS
    weights = [net.weights(filters, FEATURES), net.weights(filters, memory), net.weights(UNITS)]
    x, state = net.feed("x", BATCH, FEATURES), net.state(filters * memory)
    net.check(net.op("SVDF", x, *weights, state, rank=rank, fused_activation_function="RELU"))


def test_a_cut_keeps_only_the_state_that_it_uses(net, tmp_path):
    middle = net.op("RNN", net.feed("x", BATCH, FEATURES), *net.rnn(), outputs=[net.tensor("middle")])
    path = net.save(tmp_path, net.op("ABS", middle))
    assert list(tosmith.load(path, start_at=["middle"]).inputs) == ["middle"]


def test_state_is_never_taken_for_a_constant(net, tmp_path):
    operands = net.rnn()
    y = net.op("RNN", net.feed("x", BATCH, FEATURES), *operands)
    with pytest.raises(ConversionError, match="ADD"):
        tosmith.load(net.save(tmp_path, net.op("ADD", y, operands[-1])))
