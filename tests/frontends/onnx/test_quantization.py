"""ONNX's quantized operators, judged by ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from support.qdq_models import Builder, operators

import tosmith
from tosmith.errors import ConversionError
from tosmith.ir import Quantization

PICTURE = (1, 4, 6, 6)
BYTES = ["int8", "uint8"]
SPREADS = {
    "tensor": ((), {}),
    "axis": ((7,), {"axis": -2}),
    "blocks": ((2, 3, 4), {"axis": 1, "block_size": 3}),
}


@pytest.mark.parametrize("varying", [False, True])
@pytest.mark.parametrize("dtype", [*BYTES, "int16", "uint16"])
@pytest.mark.parametrize("spread", SPREADS)
def test_quantize_and_dequantize_are_exact(spread, dtype, varying, rng):
    b, (shape, attrs) = Builder(rng, dtype), SPREADS[spread]
    grid = [rng.uniform(0.01, 0.1, shape).astype(np.float32), b.integers(shape)]
    grid = list(map(b.feed, grid)) if varying else grid
    q = b.op("QuantizeLinear", b.feed(rng.normal(0, 5, (2, 7, 4)).astype(np.float32)), *grid, **attrs)
    b.check(q, b.op("DequantizeLinear", q, *grid, **attrs), steps=0, integer=None)


@pytest.mark.parametrize("scale", [1, 0.1, 0.3, 7])
def test_ties_round_to_even_and_infinities_saturate(scale, rng):
    b = Builder(rng)
    x = np.append(np.arange(-300, 300, dtype=np.float32) / 2 * np.float32(scale), [np.inf, -np.inf, 3e38])
    y = b.op("QuantizeLinear", b.feed(x.astype(np.float32)), np.float32(scale), np.int8(1))
    b.check(y, steps=0, integer=None)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_four_bit_weights_convolve_as_integers(dtype, rng):
    b = Builder(rng)
    stored, zero_points = rng.integers(0, 8, (3, 4, 1, 1)).astype(dtype), np.array([1, 7, 4], dtype)
    weight = b.op("DequantizeLinear", stored, [0.1, 0.2, 0.05], zero_points, axis=0)
    b.check(b.quantize(b.op("Conv", b.input(PICTURE), weight)))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn])
def test_pairs_of_other_types(dtype, rng):
    b = Builder(rng)
    x = b.feed(rng.normal(0, 99, 64).astype(np.float32))
    b.check(b.pair(x, (np.float32(0.3), np.zeros((), dtype))), integer=None)


def test_a_computed_four_bit_output_is_refused(rng):
    b = Builder(rng)
    y = b.op("QuantizeLinear", b.feed(np.ones(4, np.float32)), 0.5, output_dtype=TensorProto.UINT4)
    with pytest.raises(ConversionError, match="cannot compute a tensor of uint4"):
        tosmith.load(b.model(y))


def test_scales_that_do_not_fit_are_refused(rng):
    b = Builder(rng)
    y = b.op("DequantizeLinear", b.feed(b.integers((2, 3))), [0.1, 0.2])
    with pytest.raises(ConversionError, match=r"float32\[2\] does not fit axis 1 of int8\[2,3\]"):
        tosmith.load(b.model(y))


def test_a_dequantized_constant_serves_where_a_constant_must(rng):
    b = Builder(rng)
    scales = b.op("DequantizeLinear", np.int8([2, 2, 4, 4]), 0.5)
    b.check(b.op("Resize", b.feed(np.ones(PICTURE, np.float32)), None, scales), integer=None)


@pytest.mark.parametrize("shift", [0, 9, -9, None])
def test_dynamic_quantization(shift, rng):
    b = Builder(rng)
    x = np.zeros(50) if shift is None else rng.normal(shift, 1, 50)
    y = b.op("DynamicQuantizeLinear", b.feed(x.astype(np.float32)))
    b.nodes[-1].output.extend(["scale", "zero"])
    b.check(y, "scale", "zero", steps=0, integer=None)


@pytest.mark.parametrize("varying", [False, True])
@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("group", [1, 2, 4])
def test_conv_integer_is_exact(group, dtype, varying, rng):
    b = Builder(rng, dtype)
    operands = [b.integers(shape) for shape in ((4, 4 // group, 3, 3), (), ())]
    operands = map(b.feed, operands) if varying else operands
    b.check(b.op("ConvInteger", b.feed(b.integers(PICTURE)), *operands, group=group, pads=[1] * 4), steps=0)


@pytest.mark.parametrize(
    "shapes", [((2, 3, 8), (8, 5), (3,), (5,)), ((2, 3, 8), (2, 8, 5), (2, 3, 1), (2, 1, 5))]
)
@pytest.mark.parametrize("dtype", BYTES)
def test_matmul_integer_takes_zero_points_by_row_and_column(dtype, shapes, rng):
    b = Builder(rng, dtype)
    x, w, p, q = map(b.integers, shapes)
    model = b.model(b.op("MatMulInteger", *map(b.feed, (x, w, p)), q))
    (got,) = tosmith.compile(tosmith.load(model), engine="reference").run(b.feeds).values()
    want = (x.astype(np.int32) - p.reshape(-1, 3, 1)) @ (w.astype(np.int32) - q)
    np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("shapes", [((8,), (8, 5)), ((3, 8), (8,)), ((3, 8), (8, 5))])
def test_matmul_integer_of_mixed_types(shapes, rng):
    b = Builder(rng)
    x, w = b.integers(shapes[0], np.uint8), b.integers(shapes[1])
    b.check(b.op("MatMulInteger", b.feed(x), w, b.feed(np.uint8(7)), np.int8(-3)), steps=0)


def test_dynamically_quantized_products(rng):
    b = Builder(rng)
    w, scales, bias = b.integers((8, 5)), rng.uniform(0.01, 0.02, 5), rng.normal(size=5)
    x, q = b.feed(rng.normal(size=(2, 3, 8)).astype(np.float32)), b.feed(b.integers((3, 8), np.uint8))
    fused = b.op("com.microsoft.DynamicQuantizeMatMul", x, w, scales, None, bias)
    scaled = b.op("com.microsoft.MatMulIntegerToFloat", q, w, 0.03, scales, np.uint8(99), None, bias)
    b.check(fused, scaled, integer=None)


def stored(b, shape=PICTURE):
    return b.feed(b.integers(shape)), *b.grid(3)


def weights(b, shape, count):
    return b.integers(shape, np.int8), b.rng.uniform(0.001, 0.003, count), np.zeros(count, np.int8)


def bias(b, count):
    return b.rng.integers(-9999, 9999, count, np.int32)


def unary(op, reach=3, **attrs):
    return lambda b: b.op(f"com.microsoft.QLinear{op}", *stored(b), *b.grid(reach), **attrs)


def binary(op):
    return lambda b: b.op(f"com.microsoft.QLinear{op}", *stored(b), *stored(b, (4, 1, 1)), *b.grid(5))


LAYERS = {
    "conv": lambda b: b.op(
        "QLinearConv", *stored(b), *weights(b, (6, 2, 3, 3), 6), *b.grid(4), bias(b, 6), group=2
    ),
    "matmul": lambda b: b.op("QLinearMatMul", *stored(b), *weights(b, (6, 5), 5), *b.grid(2)),
    "varying matmul": lambda b: b.op("QLinearMatMul", *stored(b), *stored(b), *b.grid(20)),
    "gemm": lambda b: b.op(
        "com.microsoft.QGemm",
        *stored(b, (8, 3)),
        *weights(b, (5, 8), 5),
        bias(b, 5),
        *b.grid(2),
        alpha=0.7,
        transA=1,
        transB=1,
    ),
    "add": binary("Add"),
    "mul": binary("Mul"),
    "sigmoid": unary("Sigmoid", 1),
    "leaky relu": unary("LeakyRelu", alpha=0.2),
    "softmax": unary("Softmax", 1, axis=1, opset=13),
    "old softmax": unary("Softmax", 0.2, axis=2, opset=11),
    "average pool": unary("AveragePool", kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1),
    "overhanging pool": unary(
        "AveragePool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, count_include_pad=1, ceil_mode=1
    ),
    "channels last": unary("AveragePool", kernel_shape=[2, 2], strides=[2, 2], channels_last=1),
    "global pool": unary("GlobalAveragePool", 1),
    "concat": lambda b: b.op("com.microsoft.QLinearConcat", *b.grid(4), *stored(b), *stored(b), axis=1),
    "where": lambda b: b.op(
        "com.microsoft.QLinearWhere", b.feed(b.rng.random(PICTURE) < 0.5), *stored(b), *stored(b), *b.grid(4)
    ),
}


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("layer", LAYERS)
def test_qlinear_layers_are_integer_and_within_a_step(layer, dtype, rng):
    b = Builder(rng, dtype)
    b.check(LAYERS[layer](b))


def test_qlinear_mean(rng):
    """ONNX Runtime declares this operator, and has no kernel for it."""
    b = Builder(rng)
    y = b.op(
        "com.microsoft.QLinearReduceMean", b.feed(b.integers((5, 7))), 0.2, None, 0.1, axes=[1], keepdims=0
    )
    got = tosmith.compile(tosmith.load(b.model(y)), engine="reference").run(b.feeds)[y]
    np.testing.assert_array_equal(got, np.clip(np.rint(b.feeds["x0"].mean(1) * 2), -128, 127))


def test_an_unknown_attribute_of_a_qlinear_layer_is_refused(rng):
    b = Builder(rng)
    with pytest.raises(ConversionError, match="attribute 'beta' is not supported"):
        tosmith.load(b.model(unary("LeakyRelu", beta=1.0)(b)))


def test_unsigned_layers_stay_signed_between_them(rng):
    b, grid = Builder(rng, np.uint8), (np.float32(0.03), np.uint8(100))
    y = b.op("com.microsoft.QLinearSigmoid", *stored(b), *grid)
    y = b.op("com.microsoft.QLinearLeakyRelu", b.op("MaxPool", y, kernel_shape=[2, 2]), *grid, *b.grid(1))
    assert operators(b.check(y, steps=0)).count("RESCALE") <= 3


def test_an_integer_interface_carries_its_scales(rng):
    b = Builder(rng, np.uint8)
    y = b.op("com.microsoft.QLinearSigmoid", b.feed(b.integers(PICTURE)), 0.5, np.uint8(3), 0.25, np.uint8(9))
    model = tosmith.load(b.model(flat := b.op("Flatten", y)))
    assert model.inputs["x0"].quantization == Quantization((0.5,), (3,))
    assert model.outputs[flat].quantization == Quantization((0.25,), (9,))
