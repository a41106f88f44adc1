"""Each operator's declaration, judged by Arm's validator and reference model."""

import numpy as np
import pytest
from support import arm
from support.every_operator import control_flow, every_operator, with_state
from support.random_graphs import random_graph
from support.saving import save

from tosmith.errors import ConversionError, ExecutionError
from tosmith.ir import DType, Graph, TensorType, constant, interpret, placeholder, tosa

# Arm's model rounds after each step, and we round once.
TOLERANCES = {DType.FP32: 2e-6, DType.FP16: 4e-3, DType.BF16: 2e-2, DType.FP8E4M3: 0.07, DType.FP8E5M2: 0.13}


def fed(op, arrays, **attrs):
    inputs = [placeholder(TensorType(DType.of(array.dtype), array.shape)) for array in arrays]
    return inputs, op(*inputs, **attrs)


def assert_agrees(graph, arrays, path):
    state = [variable.initial for variable in graph.variables.values()]
    ours = interpret(graph, arrays + state)[: len(graph.outputs)]
    theirs = arm.run_reference_model(save(graph, path), arrays)
    for (name, value), got, want in zip(graph.outputs.items(), ours, theirs, strict=True):
        got, want = got.astype(np.float64), want.view(got.dtype).astype(np.float64)
        tolerance = TOLERANCES.get(value.dtype, 0) * np.abs(want[np.isfinite(want)]).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance, err_msg=name, strict=True)


def test_all_75_operators_have_a_code():
    assert sorted([*tosa.BY_CODE, *tosa.Structural]) == list(range(1, 76))


def test_every_operator_and_type_agrees_with_the_reference_model(tmp_path):
    graph, arrays = every_operator(lambda op, signature: signature[-1] is not DType.INT4)
    outputs = {
        name: tosa.RESCALE(y, multiplier=[1 << 14], shift=[15], scale32=False, dtype=DType.INT32)
        if y.dtype is DType.INT48
        else y
        for name, y in graph.outputs.items()
    }
    assert_agrees(Graph(graph.inputs, outputs), arrays, tmp_path / "all.tosa")


@pytest.mark.parametrize("case", [control_flow, with_state])
def test_control_flow_and_variables_agree_with_the_reference_model(case, tmp_path):
    assert_agrees(*case(), tmp_path / "case.tosa")


def test_random_graphs_agree_with_the_reference_model(tmp_path):
    inputs, outputs, arrays = {}, {}, []
    for seed in range(30):
        graph, feeds = random_graph(seed)
        inputs |= {f"{seed}/{name}": x for name, x in graph.inputs.items()}
        outputs |= {f"{seed}/{name}": y for name, y in graph.outputs.items()}
        arrays += feeds
    path = save(Graph(inputs, outputs), tmp_path / "random.tosa")
    arm.validate(path)
    ours = interpret(Graph(inputs, outputs), arrays)
    for name, got, want in zip(outputs, ours, arm.run_reference_model(path, arrays), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, err_msg=name, strict=True)


def test_nan_and_infinity_agree_with_the_reference_model(tmp_path):
    special = np.array([np.nan, -np.inf, -2.5, -0.0, 0.0, 0.5, 1.5, 3e38, np.inf], np.float32)
    arrays = [np.ascontiguousarray(grid) for grid in np.meshgrid(special, special)]
    (a, b), total = fed(tosa.ADD, arrays)
    pairs = tosa.CONCAT(*(tosa.RESHAPE(x, shape=(1, 81, 1, 1)) for x in (a, b)), axis=2)
    unary = (tosa.ABS, tosa.CEIL, tosa.ERF, tosa.NEGATE, tosa.RECIPROCAL, tosa.SIGMOID, tosa.TANH, tosa.EXP)
    binary = (tosa.SUB, tosa.MUL, tosa.EQUAL, tosa.GREATER, tosa.GREATER_EQUAL)
    outputs = {"ADD": total} | {op.name: op(a) for op in unary} | {op.name: op(a, b) for op in binary}
    for mode in ("PROPAGATE", "IGNORE"):
        results = [
            *(op(a, b, nan_mode=mode) for op in (tosa.MAXIMUM, tosa.MINIMUM)),
            *(op(pairs, axis=2, nan_mode=mode) for op in (tosa.REDUCE_MAX, tosa.REDUCE_MIN, tosa.ARGMAX)),
            tosa.CLAMP(a, min_val=-1, max_val=np.inf, nan_mode=mode),
            tosa.MAX_POOL2D(pairs, kernel=(1, 2), stride=(1, 1), pad=(0, 0, 1, 0), nan_mode=mode),
        ]
        outputs |= {f"{y.node.op.name}/{mode}": y for y in results}
    graph = Graph({"a": a, "b": b}, outputs)
    theirs = arm.run_reference_model(save(graph, tmp_path / "special.tosa"), arrays)
    for name, got, want in zip(outputs, interpret(graph, arrays), theirs, strict=True):
        np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=1e-6, atol=1e-38, err_msg=name)


def test_casts_round_and_saturate_as_the_reference_model_does(tmp_path):
    numbers = np.array(
        [-np.inf, -3e9, -40000, -128.5, -0.5, 0.5, 1.5, 2.5, 127.5, 7e4, 3e9, np.inf], np.float32
    )
    x = placeholder(TensorType(DType.FP32, numbers.shape))
    types = (DType.INT8, DType.INT16, DType.INT32, DType.FP16, DType.BF16)
    graph = Graph({"x": x}, {str(dtype): tosa.CAST(x, dtype=dtype) for dtype in types})
    assert_agrees(graph, [numbers], tmp_path / "casts.tosa")


@pytest.mark.parametrize(
    ("op", "arrays", "reason"),
    [
        (tosa.ADD, [np.int32([2**31 - 1]), np.int32([1])], "must fit int32"),
        (tosa.INTDIV, [np.int32([1]), np.int32([0])], "must not be 0"),
        (tosa.POW, [np.float32([-1]), np.float32([2])], "not negative"),
        (tosa.LOGICAL_LEFT_SHIFT, [np.int8([1]), np.int8([8])], "from 0 to 7"),
        (tosa.GATHER, [np.float32([[[1], [2]]]), np.int32([[2]])], "from 0 to 1"),
        (
            tosa.SCATTER,
            [np.float32([[[1], [2]]]), np.int32([[1, 1]]), np.float32([[[1], [2]]])],
            "not repeat",
        ),
    ],
)
def test_what_tosa_leaves_undefined_raises(op, arrays, reason):
    inputs, y = fed(op, arrays)
    with pytest.raises(ExecutionError, match=reason):
        interpret(Graph.of(inputs, [y]), arrays)


def test_an_operator_on_constants_folds_at_once():
    assert tosa.ADD(constant(np.int32([1, 2])), constant(np.int32([3]))).data.tolist() == [4, 5]


def test_a_shape_error_names_the_operator_and_its_operands():
    with pytest.raises(ConversionError, match=r"ADD of float32\[2\], float32\[3\]: .* do not broadcast"):
        fed(tosa.ADD, [np.zeros(2, np.float32), np.zeros(3, np.float32)])
