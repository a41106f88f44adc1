import numpy as np
import pytest
from support import arm
from support.every_operator import control_flow, every_operator, with_state
from support.saving import save

from tosmith.errors import ConversionError
from tosmith.ir import DType, Graph, TensorType, constant, placeholder, tosa, verify

F32, I8, I32 = DType.FP32, DType.INT8, DType.INT32
ZERO = constant(np.zeros(1, np.float32))


def unary(dtype, shape, function):
    x = placeholder(TensorType(dtype, shape))
    return Graph({"x": x}, {"y": function(x)})


def pool(x, kernel=1, stride=1):
    return tosa.MAX_POOL2D(x, kernel=(1, kernel), stride=(1, stride), pad=(0,) * 4)


def convolve(x, weights, bias=ZERO, dilation=1, acc_type=F32):
    return tosa.CONV2D(
        x, weights, bias, pad=(0,) * 4, stride=(1, 1), dilation=(1, dilation), acc_type=acc_type
    )


def nested(depth):
    def branch(x):
        inner = nested(depth - 1)
        return tosa.COND_IF(x, x, then_graph=inner, else_graph=unary(DType.BOOL, (1,), tosa.LOGICAL_NOT))

    return unary(DType.BOOL, (1,), branch if depth else tosa.LOGICAL_NOT)


def two_taps():
    return constant(np.ones((1, 1, 2, 1), np.float32))


ILLEGAL = {
    "int8 sum": (unary(I8, (2,), lambda x: tosa.ADD(x, x)), "not defined for the types int8"),
    "int32 clamp": (unary(I32, (2,), lambda x: tosa.CLAMP(x, min_val=0, max_val=1)), "not defined"),
    "int32 product": (unary(I32, (2,), lambda x: tosa.REDUCE_PRODUCT(x, axis=0)), "not defined"),
    "float to bool": (unary(F32, (2,), lambda x: tosa.CAST(x, dtype=DType.BOOL)), "not defined"),
    "float16 to bfloat16": (unary(DType.FP16, (2,), lambda x: tosa.CAST(x, dtype=DType.BF16)), "not defined"),
    "int32 matmul": (unary(I32, (1, 2, 2), lambda x: tosa.MATMUL(x, x, dtype=I32)), "not defined"),
    "narrow accumulator": (
        unary(F32, (1, 1, 2, 1), lambda x: convolve(x, two_taps(), acc_type=DType.FP16)), "not defined",
    ),
    "int64": (unary(DType.INT64, (2,), tosa.ABS), "TOSA has no int64"),
    "rank 7": (
        unary(F32, (1,), lambda x: tosa.RESHAPE(tosa.RESHAPE(x, shape=(1,) * 7), shape=())), "allows rank 6",
    ),
    "2 GiB": (unary(F32, (2**29,), tosa.ABS), "ends at 2 GiB"),
    "kernel": (unary(F32, (1, 1, 8193, 1), lambda x: pool(x, kernel=8193)), "a kernel up to 8192"),
    "stride": (unary(F32, (1, 1, 8194, 1), lambda x: pool(x, stride=8193)), "a stride up to 8192"),
    "dilation": (
        unary(F32, (1, 1, 4098, 1), lambda x: convolve(x, two_taps(), dilation=4097)), "a kernel up to 8192",
    ),
    "scale": (
        unary(F32, (1, 2, 2, 1), lambda x: tosa.RESIZE(
            x, scale=(257, 1, 1, 1), offset=(0, 0), border=(0, 0), mode="BILINEAR"
        )),
        "a scale up to 256",
    ),
    "list": (unary(F32, (1,), lambda x: tosa.CONCAT(*[x] * 65, axis=0)), "lists of 64"),
    "nesting": (nested(6), "6 deep"),
}  # fmt: skip


@pytest.mark.parametrize("case", ILLEGAL)
def test_refuses_what_arms_validator_refuses(case, tmp_path):
    graph, reason = ILLEGAL[case]
    with pytest.raises(ConversionError, match=reason):
        verify(graph)
    with pytest.raises(arm.Refused, match=r"error: .*'\w+\.\w+' op"):
        arm.validate_mlir(save(graph, tmp_path / "illegal.mlir"))


def test_accepts_what_lies_exactly_on_the_limits(tmp_path):
    graphs = [
        unary(F32, (1,) * 6, tosa.ABS),
        unary(F32, (1, 1, 16384, 1), lambda x: pool(x, kernel=8192, stride=8192)),
        unary(F32, (1,), lambda x: tosa.CONCAT(*[x] * 64, axis=0)),
        nested(5),
    ]
    graph = Graph.of([g.inputs["x"] for g in graphs], [g.outputs["y"] for g in graphs])
    verify(graph)
    arm.validate_mlir(save(graph, tmp_path / "legal.mlir"))


def test_refuses_the_int4_that_tosa_excludes():
    weights, bias = constant([[[[-8]]]], DType.INT4), constant([0], I32)
    with pytest.raises(ConversionError, match="from -7 to 7"):
        verify(unary(I8, (1, 1, 1, 1), lambda x: convolve(x, weights, bias, acc_type=I32)))


@pytest.mark.parametrize(
    "function",
    [lambda x: tosa.PAD(x, padding=(1, 1), pad_const=200), lambda x: tosa.CLAMP(x, min_val=0, max_val=200)],
)
def test_refuses_a_number_that_its_type_cannot_hold(function):
    with pytest.raises(ConversionError, match="200 does not fit int8"):
        verify(unary(I8, (2,), function))


def test_refuses_a_value_from_outside_the_graph():
    with pytest.raises(ConversionError, match="outside its graph"):
        verify(unary(F32, (1,), lambda x: x + placeholder(x.type)))


def test_names_the_profiles_and_extensions_needed():
    assert verify(unary(F32, (1,), tosa.ABS)) == ["PRO-FP"]
    assert verify(control_flow()[0]) == ["PRO-INT", "PRO-FP", "EXT-CONTROLFLOW"]
    assert verify(with_state()[0]) == ["PRO-FP", "EXT-VARIABLE"]
    extensions = ["BF16", "DOUBLEROUND", "FFT", "FP8E4M3", "FP8E5M2", "INT16", "INT4"]
    assert verify(every_operator()[0]) == ["PRO-INT", "PRO-FP", *(f"EXT-{name}" for name in extensions)]
