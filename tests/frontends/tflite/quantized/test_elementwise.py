import numpy as np
import pytest
from support.quantized_tflite import NARROW, Case, operators
from support.tflite_models import run_litert

import tosmith

COMPARISONS = ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]


def all_pairs(case, **format):
    """Of 8 bits, every value meets every other."""
    values = case.every_value() if case.dtype.itemsize == 1 else case.random(256)
    return case.input(values[:, None], **format), case.input(values[None], **format)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [*((op, t) for op in ("ADD", "SUB", "MUL") for t in NARROW), ("SQUARED_DIFFERENCE", "int8")],
)
def test_arithmetic_is_exact(tmp_path, rng, op, dtype):
    case = Case(tmp_path, rng, dtype)
    options = {} if op == "SQUARED_DIFFERENCE" else {"fused_activation_function": "RELU6"}
    case.check(case.op(op, *all_pairs(case), to=case.output(16)), case.op(op, *all_pairs(case), **options))


@pytest.mark.parametrize("op", ["ADD", "SUB"])
def test_int16_sums_with_power_of_two_scales_are_exact(tmp_path, rng, op):
    case = Case(tmp_path, rng, "int16")
    a, b = case.input((500,), scale=2**-12), case.input((500,), scale=2**-14)
    case.check(case.op(op, a, b, to=case.output(scale=2**-12), pot_scale_int16=True))


@pytest.mark.parametrize("dtype", NARROW)
def test_division_is_exact(tmp_path, rng, dtype):
    case = Case(tmp_path, rng, dtype)
    format, divisors = case.format(), case.random(20000)
    divisors[divisors == format["zero_point"]] += 1
    # For a dividend near 0, LiteRT shifts by more than 31 bits.
    info, margins = np.iinfo(dtype), rng.integers(0, 50, 20000)
    dividends = np.where(rng.random(20000) < 0.5, info.max - margins, info.min + margins)
    case.check(case.op("DIV", case.input(dividends.astype(dtype)), case.input(divisors, **format)))


def test_small_quotients_are_the_nearest_step(tmp_path, rng):
    case = Case(tmp_path, rng, "int8")
    y = case.op("DIV", *all_pairs(case, scale=0.1), to=case.output(scale=0.3, zero_point=0))
    case.feeds["x1"] = np.where(case.feeds["x1"] == 0, np.int8(1), case.feeds["x1"])
    (actual,) = (
        tosmith.compile(tosmith.load(case.net.save(tmp_path, y)), engine="reference").run(case.feeds).values()
    )
    a, b = case.feeds.values()
    assert np.abs(actual - np.clip(a / b / 0.3, -128, 127)).max() <= 0.5001


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("op", COMPARISONS)
def test_comparisons_are_exact(tmp_path, rng, op, dtype):
    case = Case(tmp_path, rng, dtype)
    case.check(case.op(op, *all_pairs(case), to=case.output(dtype=bool)))


@pytest.mark.parametrize("dtype", NARROW)
def test_prelu_is_exact(tmp_path, rng, dtype):
    case = Case(tmp_path, rng, dtype)
    case.check(case.op("PRELU", case.input((1, 20, 20, 8)), case.weights((1, 1, 8), span=3)))


FUNCTIONS = {
    "ABS": ["int8", "int16"], "ELU": ["int8"], "EXP": ["int8", "int16"], "GELU": ["int8", "uint8"],
    "HARD_SWISH": ["int8", "uint8"], "LOG": ["int8", "int16"], "RELU": NARROW, "RELU6": NARROW,
    "RELU_0_TO_1": ["int8", "uint8"], "RELU_N1_TO_1": ["int8", "uint8"],
}  # fmt: skip


@pytest.mark.parametrize(("op", "dtype"), [(op, t) for op, types in FUNCTIONS.items() for t in types])
def test_functions_are_exact_on_every_value(tmp_path, rng, op, dtype):
    case = Case(tmp_path, rng, dtype)
    inputs = [case.input(case.every_value(), **case.format(span)) for span in (1, 8, 30)]
    case.check(*(case.op(op, x) for x in inputs))


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("LEAKY_RELU", {"alpha": 0.1}),
        ("LEAKY_RELU", {"alpha": -1.5}),
        ("GELU", {"approximate": True}),
        ("GELU", {}),
    ],
)
def test_functions_with_options(tmp_path, rng, dtype, op, options):
    case = Case(tmp_path, rng, dtype)
    y = case.op(op, case.input(case.every_value()), **options)
    model = case.check(y, steps=int((op, dtype) == ("GELU", "int16")), share=0.01)
    assert dtype != "int8" or operators(model) == ["TABLE"]


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("op", ["SQRT", "RSQRT"])
def test_roots_are_exact(tmp_path, rng, op, dtype):
    case = Case(tmp_path, rng, dtype)
    zero_point = -128 * (dtype == "int8")
    x = case.input(np.maximum(case.every_value(), zero_point), **case.format(zero_point=zero_point))
    case.check(
        case.op(op, x, to=case.output(6, zero_point=zero_point)), in_integers=(op, dtype) != ("SQRT", "int16")
    )


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("op", ["LOGISTIC", "TANH"])
@pytest.mark.parametrize("span", [3.3, 16, 70])
def test_sigmoids_are_exact(tmp_path, rng, op, dtype, span):
    case, info = Case(tmp_path, rng, dtype), np.iinfo(dtype)
    scale, zero_point = (1 / 256, info.min) if op == "LOGISTIC" else (1 / 128, info.min + 128)
    y = case.output(scale=2**-15) if dtype == "int16" else case.output(scale=scale, zero_point=zero_point)
    case.check(case.op(op, case.input(case.every_value(), **case.format(scale=span / 2**info.bits)), to=y))


@pytest.mark.parametrize(
    ("dtype", "result", "scale", "zero_point"),
    [
        ("int8", "int8", 2**-8, -128),
        ("uint8", "uint8", 2**-8, 0),
        ("int8", "int16", 2**-16, -32768),
        ("int16", "int16", 2**-15, 0),
    ],
)
@pytest.mark.parametrize(("span", "shape"), [(2, (900, 5)), (25, (3, 1001)), (200, (300, 9))])
def test_softmax_is_exact(tmp_path, rng, dtype, result, scale, zero_point, span, shape):
    case = Case(tmp_path, rng, dtype)
    y = case.output(dtype=result, scale=scale, zero_point=zero_point)
    case.check(case.op("SOFTMAX", case.input(shape, **case.format(span)), to=y, beta=0.8))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize(("span", "shape"), [(2, (9000, 5)), (12, (30, 300)), (65, (3000, 9))])
def test_log_softmax_is_exact(tmp_path, rng, dtype, span, shape):
    case = Case(tmp_path, rng, dtype)
    y = case.output(scale=1 / 16, zero_point=np.iinfo(dtype).max)
    case.check(case.op("LOG_SOFTMAX", case.input(shape, **case.format(span)), to=y))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("depth", [1, 3, 200])
def test_l2_normalization_is_exact(tmp_path, rng, dtype, depth):
    case = Case(tmp_path, rng, dtype)
    y = case.output(scale=1 / 128, zero_point=np.iinfo(dtype).min + 128)
    case.check(case.op("L2_NORMALIZATION", case.input((1000, depth)), to=y))


@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        *((a, b) for a in ("int8", "uint8") for b in NARROW),
        ("int16", "int8"), ("int16", "int16"), ("int16", "int32"), ("int32", "int8"),
    ],
)  # fmt: skip
def test_requantizing_is_exact(tmp_path, rng, dtype, result):
    case = Case(tmp_path, rng, dtype)
    y = case.output(4000 if result == "int32" else 20, result)
    case.check(case.op("QUANTIZE", case.input((3000,)), to=y))


@pytest.mark.parametrize("dtype", NARROW)
def test_quantize_and_dequantize_are_exact(tmp_path, rng, dtype):
    case = Case(tmp_path, rng, dtype)
    ties = (np.arange(-300, 300, dtype=np.float32) + 0.5) * np.float32(0.037)
    x = case.input(np.concatenate([ties, np.nextafter(ties, 0), rng.normal(0, 900, 500).astype(np.float32)]))
    stored = case.op("QUANTIZE", x, to=case.output(scale=0.037))
    case.check(stored, case.op("DEQUANTIZE", stored, to=case.output(dtype="float32")), in_integers=False)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize(("op", "bad"), [("DIV", 0), ("SQRT", -1), ("RSQRT", -1)])
def test_a_run_fails_where_litert_stops(tmp_path, rng, op, bad, dtype):
    case = Case(tmp_path, rng, dtype)
    x = case.input(np.array([5, bad], dtype), **case.format(zero_point=0))
    y = case.op(op, *[x] * (2 if op == "DIV" else 1))
    path = case.net.save(tmp_path, y)
    with pytest.raises(RuntimeError):
        run_litert(path, case.feeds)
    with pytest.raises(tosmith.ExecutionError, match=f"{op} .*(divides by 0|is negative)"):
        tosmith.compile(tosmith.load(path), engine="reference").run(case.feeds)
