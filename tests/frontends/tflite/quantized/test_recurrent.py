import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support.quantized_tflite import Case, operators, rounds_twice

import tosmith

BATCH, FEATURES, UNITS = 3, 6, 8


def worst_error(case, y, **options):
    """Over three runs, so that the state counts too. Returns the model as well."""
    path = case.net.save(case.folder, y)
    judge = Interpreter(
        model_content=path.read_bytes(), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    judge.allocate_tensors()
    judge.reset_all_variables()
    model, errors = tosmith.load(path, **options), []
    session = tosmith.compile(model, engine="reference")
    for _ in range(3):
        x = case.rng.permuted(case.feeds["x0"])
        judge.set_tensor(judge.get_input_details()[0]["index"], x)
        judge.invoke()
        (actual,) = session.run({"x0": x}).values()
        errors.append(np.abs(actual.astype(float) - judge.get_tensor(y.index)).max())
    return max(errors), model


def lstm(
    case, shape, *, coupled=False, peepholes=False, projection=False, norm=False, cell_bits=4, **options
):
    net, rng, is_integer = case.net, case.rng, case.dtype == np.int8
    x = case.input(shape if is_integer else rng.normal(size=shape).astype(np.float32))
    hidden = {"scale": 1 / 140, "zero_point": 5} if is_integer else {}

    def gates(make, *absent):
        return [None if k in absent or (coupled and not k) else make(k) for k in range(4)]

    def short(scale):
        return net.constant(rng.integers(4000, 16000, UNITS).astype(np.int16), scale=scale)

    weights = gates(lambda _: case.weights((UNITS, FEATURES)))
    seen = gates(lambda _: short(3e-5)) if peepholes else [None] * 4
    biases = gates(lambda k: case.bias(UNITS, x, weights[k]))
    if norm:
        biases = gates(
            lambda _: net.constant(rng.integers(-9999, 9999, UNITS).astype(np.int32), scale=1e-4 / 1024)
        )
    cell = {"dtype": np.int16, "scale": 2.0 ** (cell_bits - 15)} if is_integer else {}
    operands = [
        x, *weights, *gates(lambda _: case.weights((UNITS, UNITS))), seen[0], seen[1], seen[3], *biases,
        case.weights((UNITS, UNITS), span=2) if projection else None, None,
        net.tensor(None, (BATCH, UNITS), case.dtype, is_variable=True, **hidden),
        net.tensor(None, (BATCH, UNITS), is_variable=True, **cell),
        *(gates(lambda _: short(1e-4)) if norm else [None] * 4),
    ]  # fmt: skip
    op = "LSTM" if len(shape) == 2 else "UNIDIRECTIONAL_SEQUENCE_LSTM"
    y = case.op(op, *operands, to=case.output(**hidden), fused_activation_function="TANH", **options)
    if is_integer:
        inner = [net.tensor(dtype=np.int16, scale=2**-12) for _ in range(4)]
        inner.append(
            net.tensor(dtype=np.int8, **({"scale": 1 / 130, "zero_point": -3} if projection else hidden))
        )
        net.graph.operators[-1].intermediates = [tensor.index for tensor in inner]
    return y


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((BATCH, 7, FEATURES), {}),
        ((40, BATCH, FEATURES), {"time_major": True, "cell_bits": 6}),
        ((BATCH, 5, FEATURES), {"coupled": True, "peepholes": True, "cell_clip": 0.8, "cell_bits": 2}),
        ((BATCH, 5, FEATURES), {"projection": True, "proj_clip": 0.5}),
        ((BATCH, FEATURES), {"peepholes": True, "projection": True}),
    ],
)
def test_integer_lstms_are_exact(tmp_path, rng, shape, options):
    case = Case(tmp_path, rng, "int8")
    error, model = worst_error(case, lstm(case, shape, **options))
    assert (error, list(model.notes)) == (0, [])


def test_with_single_rounding_an_lstm_uses_tables(tmp_path, rng):
    case = Case(tmp_path, rng, "int8")
    error, model = worst_error(case, lstm(case, (BATCH, 3, FEATURES)), rounding="single")
    assert error <= 1
    assert "GATHER" not in operators(model) and not rounds_twice(model)


def test_an_lstm_with_layer_normalization_runs_in_floats(tmp_path, rng):
    case = Case(tmp_path, rng, "int8")
    error, model = worst_error(case, lstm(case, (BATCH, 3, FEATURES), norm=True))
    assert error <= 8  # a step at first, and more as the rounding of LiteRT's state feeds back
    assert "runs in float32" in model.notes[0]


@pytest.mark.parametrize("asymmetric", [False, True])
def test_hybrid_lstms_round_their_rows(tmp_path, rng, asymmetric):
    case = Case(tmp_path, rng, "float32")
    y = lstm(case, (BATCH, 4, FEATURES), projection=True, asymmetric_quantize_inputs=asymmetric)
    assert worst_error(case, y)[0] < 1e-5


def test_hybrid_rnns_round_their_rows(tmp_path, rng):
    case = Case(tmp_path, rng, "float32")
    x = case.input(rng.normal(size=(BATCH, FEATURES)).astype(np.float32))
    weights = case.weights((UNITS, FEATURES)), case.weights((UNITS, UNITS)), case.bias(UNITS, x, None)
    state = case.net.tensor(None, (BATCH, UNITS), is_variable=True)
    assert worst_error(case, case.op("RNN", x, *weights, state, fused_activation_function="TANH"))[0] < 1e-5


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_svdf_is_exact(tmp_path, rng, dtype):
    case, shape = Case(tmp_path, rng, dtype), (BATCH, FEATURES)
    if dtype == "int8":
        x, state = case.input(shape), {"dtype": np.int16, "scale": 1e-3}
        over_time = case.net.constant(rng.integers(-9999, 9999, (UNITS, 3)).astype(np.int16), scale=1e-4)
        bias = case.net.constant(rng.integers(-99999, 99999, UNITS // 2).astype(np.int32), scale=1e-7)
    else:
        x, state = case.input(rng.normal(size=shape).astype(np.float32)), {}
        over_time, bias = case.weights((UNITS, 3)), case.bias(UNITS // 2, x, None)
    state = case.net.tensor(None, (BATCH, UNITS * 3), is_variable=True, **state)
    y = case.op(
        "SVDF",
        x,
        case.weights((UNITS, FEATURES)),
        over_time,
        bias,
        state,
        rank=2,
        fused_activation_function="RELU",
    )
    assert worst_error(case, y)[0] < 1e-5
