import numpy as np
import pytest
from support.quantized_tflite import NARROW, Case, operators

WINDOW = {"padding": "SAME", "stride_h": 2, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 2}
HYBRID = {"steps": 2e-5, "in_integers": False}


def activations(case, shape):
    return case.input(case.rng.normal(0.3, 1, shape).astype(np.float32) if case.dtype.kind == "f" else shape)


@pytest.mark.parametrize("dtype", [*NARROW, "float32"])
@pytest.mark.parametrize("activation", ["NONE", "RELU6", "RELU_N1_TO_1"])
@pytest.mark.parametrize(
    ("op", "shape", "axis"),
    [
        ("CONV_2D", (6, 3, 3, 4), 0),
        ("CONV_2D", (6, 3, 3, 4), None),
        ("CONV_2D", (6, 1, 1, 2), 0),
        ("DEPTHWISE_CONV_2D", (1, 3, 3, 8), 3),
    ],
)
def test_convolutions_are_exact(tmp_path, rng, dtype, activation, op, shape, axis):
    case = Case(tmp_path, rng, dtype)
    x, w = activations(case, (2, 12, 11, 4)), case.weights(shape, axis)
    options = {**WINDOW, "fused_activation_function": activation} | ({"depth_multiplier": 2} if axis else {})
    y = case.op(op, x, w, case.bias(shape[axis or 0], x, w), to=case.output(16), **options)
    case.check(y, **(HYBRID if dtype == "float32" else {}))


def test_a_convolution_has_the_plain_spelling(tmp_path, rng):
    case = Case(tmp_path, rng, "uint8")
    x = case.input((1, 5, 5, 4))
    for _ in range(2):
        w, y = case.weights((4, 1, 1, 4)), case.output(16, scale=0.05)
        case.scales[y] = 0.05
        x = case.op(
            "CONV_2D",
            x,
            w,
            case.bias(4, x, w),
            to=y,
            stride_h=1,
            stride_w=1,
            fused_activation_function="RELU6",
        )
    assert operators(case.check(x)) == ["RESCALE", *["CONV2D", "RESCALE", "CLAMP"] * 2, "RESCALE"]


@pytest.mark.parametrize("option", ["INT32", "FLOAT32"])
def test_int16_convolutions_with_an_int32_bias_are_exact(tmp_path, rng, option):
    case = Case(tmp_path, rng, "int16")
    x, w = case.input((2, 12, 11, 4)), case.weights((6, 3, 3, 4), 0)
    bias = case.bias(6, x, w, np.int32)
    case.check(case.op("CONV_2D", x, w, bias, to=case.output(16), quantized_bias_type=option, **WINDOW))


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize(("padding", "size"), [("SAME", 12), ("VALID", 13)])
def test_transposed_convolutions_are_exact(tmp_path, rng, dtype, padding, size):
    case = Case(tmp_path, rng, dtype)
    x, w = case.input((1, 6, 6, 4)), case.weights((5, 3, 3, 4), 0)
    options = {"padding": padding, "stride_h": 2, "stride_w": 2, "fused_activation_function": "RELU"}
    case.check(case.op("TRANSPOSE_CONV", [1, size, size, 5], w, x, case.bias(5, x, w), **options))


@pytest.mark.parametrize(("padding", "size"), [("SAME", 12), ("VALID", 13)])
def test_a_hybrid_transposed_convolution_quantizes_each_picture(tmp_path, rng, padding, size):
    case = Case(tmp_path, rng, "float32")
    pictures = rng.normal(0.5, 1, (2, 6, 6, 4)).astype("f") * np.float32([1, 0.1]).reshape(2, 1, 1, 1)
    x, w, bias = case.input(pictures), case.weights((5, 3, 3, 4), 0), rng.normal(size=5).astype("f")
    options = {"padding": padding, "stride_h": 2, "stride_w": 2, "fused_activation_function": "RELU"}
    assert not case.check(
        case.op("TRANSPOSE_CONV", [2, size, size, 5], w, x, bias, **options), **HYBRID
    ).notes


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize(("axis", "keep"), [(None, False), (0, True)])
def test_fully_connected_rounds_once(tmp_path, rng, dtype, axis, keep):
    case = Case(tmp_path, rng, dtype)
    x, w = case.input((3, 20, 24)), case.weights((40, 24), axis)
    case.check(case.op("FULLY_CONNECTED", x, w, case.bias(40, x, w), to=case.output(24), keep_num_dims=keep))


def test_fully_connected_rounds_ties_away_from_zero(tmp_path, rng):
    case = Case(tmp_path, rng, "int8")
    x, w = case.input((50, 2), scale=0.5), case.net.constant(np.int8([[1, 1], [1, -1]]), scale=0.25)
    case.check(case.op("FULLY_CONNECTED", x, w, None, to=case.output(scale=0.5)))


def test_long_int16_rows_are_within_a_step(tmp_path, rng):
    case = Case(tmp_path, rng, "int16")
    x, w = case.input((20, 4096)), case.weights((50, 4096), 0)
    case.check(
        case.op("FULLY_CONNECTED", x, w, case.bias(50, x, w), to=case.output(300)), steps=1, share=0.005
    )


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_int4_weights_are_exact(tmp_path, rng, dtype):
    case = Case(tmp_path, rng, dtype)
    w = case.net.constant(case.random(48, np.uint8), type="INT4", scale=0.03)
    case.net.graph.tensors[w.index].shape = [6, 16]
    y = case.op("FULLY_CONNECTED", activations(case, (9, 16)), w, None)
    case.check(y, **(HYBRID if dtype == "float32" else {}))


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize(
    ("op", "shape", "axis"), [("FULLY_CONNECTED", (7, 24), 0), ("BATCH_MATMUL", (24, 7), None)]
)
def test_hybrid_products_quantize_each_row(tmp_path, rng, asymmetric, op, shape, axis):
    case = Case(tmp_path, rng, "float32")
    rows = rng.normal(0.5, 1, (5, 24)).astype(np.float32) * np.float32([[1], [0], [0.01], [-2], [3]])
    y = case.op(op, case.input(rows), case.weights(shape, axis), asymmetric_quantize_inputs=asymmetric)
    assert not case.check(y, **HYBRID).notes


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("adjoint", [False, True])
def test_batch_matmul_is_exact(tmp_path, rng, dtype, adjoint):
    case = Case(tmp_path, rng, dtype)
    a, b = case.input((2, 3, 12, 12)), case.input((3, 12, 12))
    case.check(case.op("BATCH_MATMUL", a, b, to=case.output(100), adj_x=adjoint, adj_y=adjoint))


def test_batch_matmul_can_give_int32(tmp_path, rng):
    case = Case(tmp_path, rng, "int8")
    case.check(
        case.op("BATCH_MATMUL", case.input((2, 5, 12)), case.input((12, 4)), to=case.output(1e9, "int32"))
    )
