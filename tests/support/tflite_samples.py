"""Small sound TFLite models of every family, from the builders that the frontend's tests check."""

import numpy as np
from frontends.tflite import test_control as flow
from frontends.tflite import test_indexing, test_mediapipe, test_operators, test_recurrent, test_sparsity
from frontends.tflite.quantized import test_recurrent as integer_recurrent

from support.quantized_tflite import Case
from support.tflite_models import Net, single_op_net

F, I = np.float32, np.int32  # noqa: E741
WINDOW = {"padding": "SAME", "stride_h": 2, "stride_w": 1}
POOL = {**WINDOW, "filter_height": 2, "filter_width": 3}


def ones(*shape):
    return np.ones(shape, F)


def plain():
    x, solid = ones(1, 4, 4, 2), {**WINDOW, "stride_d": 1}
    others = [
        ("CONV_2D", [x, ones(4, 3, 3, 1), ones(4)], WINDOW),
        ("DEPTHWISE_CONV_2D", [x, ones(1, 3, 3, 4), ones(4)], WINDOW),
        ("TRANSPOSE_CONV", [[1, 8, 4, 3], ones(3, 2, 2, 2), x, ones(3)], {**WINDOW, "fed": (2,)}),
        ("CONV_3D", [x[None], ones(1, 2, 2, 2, 3), ones(3)], solid),
        ("CONV_3D_TRANSPOSE", [[1, 1, 8, 4, 3], ones(1, 2, 2, 3, 2), x[None]], {**solid, "fed": (2,)}),
        ("FULLY_CONNECTED", [x, ones(3, 8), ones(3)], {}),
        ("BATCH_MATMUL", [x, ones(2, 3)], {}),
        ("SOFTMAX", [x], {"beta": 0.5}),
        ("LOCAL_RESPONSE_NORMALIZATION", [x], {"radius": 1, "bias": 1.0, "alpha": 1.0, "beta": 0.5}),
        ("SELECT", [x > 0, x, x], {}),
        ("TOPK_V2", [x, 2], {"outputs": 2}),
        ("UNIQUE", [[5, 2, 5]], {"fed": (), "outputs": 2}),
        ("HASHTABLE_LOOKUP", [I([9, 3]), [3, 9], ones(2, 2)], {"outputs": 2}),
        *((op, [x], POOL) for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")),
        *((op, [x, [6, 7]], {}) for op in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")),
        *((op, [x, [1]], {}) for op in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_PROD")),
        *((op, [x, 1], {"output_type": "INT32"}) for op in ("ARG_MAX", "ARG_MIN")),
        *((op, [x, ones(2)], {}) for op in ("ADD", "DIV", "POW", "PRELU", "LESS", "ADD_N", "MAXIMUM")),
        *(
            (op, [x], {})
            for op in ("CAST", "ELU", "GELU", "L2_NORMALIZATION", "LOG_SOFTMAX", "ROUND", "SIGN")
        ),
    ]
    for op, inputs, options in [*others, *test_operators.LAYOUT_CASES, *test_indexing.CASES]:
        yield single_op_net(op, *inputs, **options)[0]
    net = Net()
    spectrum = net.op("RFFT2D", net.input("x", [2, 3, 3]), [4, 2], dtype=np.complex64)
    yield net.returns(net.op("COMPLEX_ABS", net.op("RESHAPE", spectrum, [2, -1]), dtype=F))
    yield from _stablehlo()


def _stablehlo():
    places = I([[0, 1], [2, 0]])
    gathering = {"offset_dims": [1], "collapsed_slice_dims": [0], "start_index_map": [1, 0]}
    scattering = {
        "update_window_dims": [1],
        "inserted_window_dims": [0],
        "scatter_dims_to_operand_dims": [1, 0],
    }
    window = {"window_dimensions": [2, 2], "padding": [1, 0, 0, 1], "base_dilations": [2, 1]}
    for op, operands, options in [
        ("GATHER", [places], {**gathering, "index_vector_dim": 1, "slice_sizes": [1, 2]}),
        (
            "SCATTER",
            [places, ones(2, 2)],
            {**scattering, "index_vector_dim": 1, "update_computation_subgraph_index": 1},
        ),
        ("REDUCE_WINDOW", [0.5], {**window, "body_subgraph_index": 1}),
    ]:
        net = Net()
        body = net.subgraph()
        body.returns(body.op("STABLEHLO_ADD", body.input("a", []), body.input("b", [])))
        yield net.returns(net.op(f"STABLEHLO_{op}", net.input("x", [3, 4]), *operands, **options))


def _product(op, shape, axis, **options):
    def build(case, x):
        weights = case.weights(shape, axis)
        operands = [[1, 8, 4, 3], weights, x] if op == "TRANSPOSE_CONV" else [x, weights]
        return case.op(op, *operands, case.bias(shape[axis], x, weights), **options)

    return build


def _layer(op, *operands, **options):
    """An operand of ... is a second quantized input."""
    return lambda case, x: case.op(
        op, x, *(case.input((1, 4, 4, 2)) if each is ... else each for each in operands), **options
    )


def quantized():
    products = [
        _product("CONV_2D", (4, 3, 3, 1), 0, **WINDOW, fused_activation_function="RELU6"),
        _product("DEPTHWISE_CONV_2D", (1, 3, 3, 4), 3, **WINDOW),
        _product("TRANSPOSE_CONV", (3, 2, 2, 2), 0, **WINDOW),
        _product("FULLY_CONNECTED", (3, 8), 0),
        lambda case, x: case.op("BATCH_MATMUL", x, case.weights((2, 3))),
        lambda case, x: case.op("EMBEDDING_LOOKUP", [1, 0], case.weights((2, 3), 0)),
        _layer("QUANTIZE"),
    ]
    others = [
        *(_layer(op, ...) for op in ("ADD", "MUL", "DIV", "SQUARED_DIFFERENCE", "PRELU", "CONCATENATION")),
        *map(
            _layer, ["RELU6", "LEAKY_RELU", "ABS", "SQRT", "EXP", "LOG", "RSQRT", "TANH", "HARD_SWISH", "COS"]
        ),
        *(_layer(op, **POOL) for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D")),
        *(_layer(op, [1, 2]) for op in ("MEAN", "SUM", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")),
        _layer("SOFTMAX", beta=1.0),
        _layer("PAD", [[0, 0], [1, 1], [0, 1], [0, 0]]),
        _layer("SPACE_TO_BATCH_ND", [2, 2], [[1, 1], [0, 0]]),
        lambda case, x: case.op("LOG_SOFTMAX", x, to=case.output(scale=1 / 16, zero_point=127)),
        lambda case, x: case.op("L2_NORMALIZATION", x, to=case.output(scale=1 / 128, zero_point=0)),
        lambda case, x: case.op("LESS", x, x, to=case.output(dtype=bool)),
        lambda case, x: case.op("DEQUANTIZE", x, to=case.output(dtype=F)),
    ]
    by_type = {"int8": products + others, "uint8": products + others[::3], "int16": products + others[::2]}
    for dtype, builders in {**by_type, "float32": products[:-1]}.items():
        for build in builders:
            case = Case(None, np.random.default_rng(0), dtype)
            yield case.net.returns(build(case, case.input(ones(1, 4, 4, 2).astype(dtype))))


def recurrent():
    batch, features, units = test_recurrent.BATCH, test_recurrent.FEATURES, test_recurrent.UNITS
    tanh = {"fused_activation_function": "TANH"}

    def state(net, count):
        return [net.state(units) for _ in range(count)]

    for op, is_sequence, operands, options in [
        ("RNN", False, lambda n: n.rnn(), {}),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", True, lambda n: n.rnn(), {}),
        ("BIDIRECTIONAL_SEQUENCE_RNN", True, lambda n: n.rnn() + n.rnn(), {"merge_outputs": True}),
        ("LSTM", False, lambda n: [*n.lstm(peepholes=True), *state(n, 2), *n.gates(units)], {}),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", True, lambda n: [*n.lstm(diagonal=True), *state(n, 2)], {}),
        (
            "BIDIRECTIONAL_SEQUENCE_LSTM",
            True,
            lambda n: n.lstm() + n.lstm() + state(n, 4),
            {"merge_outputs": True},
        ),
        (
            "LSTM",
            False,
            lambda n: [n.state(4), ones(16, features + 4), ones(16), n.state(4)],
            {"kernel_type": "BASIC"},
        ),
        ("SVDF", False, lambda n: [ones(4, features), ones(4, 3), ones(2), n.state(12)], {"rank": 2}),
    ]:
        net = test_recurrent.Recurrent(np.random.default_rng(0), None)
        x = net.sequence("x", False) if is_sequence else net.feed("x", batch, features)
        yield net.returns(net.op(op, x, *operands(net), **tanh, **options))
    for dtype in ("int8", "float32"):
        for shape in ((3, 6), (3, 2, 6)):
            case = Case(None, np.random.default_rng(0), dtype)
            yield case.net.returns(integer_recurrent.lstm(case, shape, peepholes=True, projection=True))
        case = Case(None, np.random.default_rng(0), dtype)
        kept = {"dtype": np.int16, "scale": 1e-3} if dtype == "int8" else {}
        operands = [case.input(ones(2, 3).astype(dtype)), case.weights((4, 3)), case.weights((4, 2)), None]
        yield case.net.returns(case.op("SVDF", *operands, case.net.tensor(None, (2, 8), **kept), rank=2))


def control():
    for is_known in (False, True):
        net, x, n = flow.initialized("total")
        y = flow.loop(net, 3 if is_known else n, x, flow.accumulate, flow.handle(net))
        net.signature("serve", {"x": x, "count": n}, {"y": y})
        yield net.returns(y, flow.read(net, flow.handle(net)))
    for op, first, options in [
        (
            "IF",
            lambda net, n: [net.op("GREATER", n, 1, dtype=bool)],
            {"then_subgraph_index": 2, "else_subgraph_index": 3},
        ),
        ("STABLEHLO_CASE", lambda net, n: [n], {"branch_subgraph_indices": [2, 3, 2]}),
        ("STABLEHLO_COMPOSITE", lambda net, n: [], {"decomposition_subgraph_index": 2, "name": "a.b"}),
    ]:
        net, x, n = flow.initialized("total")
        flow.branches(net, flow.accumulate, lambda graph, v: graph.op("NEG", v))
        yield net.returns(net.op(op, *first(net, n), x, dtype=F, **options))


def sparse_and_custom():
    dense = np.eye(6, 8, dtype=F)
    for layout in ({}, {"order": [1, 0], "kind": "Uint8"}, {"blocks": {0: 3, 1: 2}}):
        net = Net()
        weights = net.op("DENSIFY", test_sparsity.sparse(net, dense, [1], **layout))
        yield net.returns(net.op("FULLY_CONNECTED", net.input("x", [1, 8]), weights))
    flex, ints, x, matrix = test_mediapipe.flex, test_mediapipe.ints, ones(1, 4, 4, 2), ones(1, 4, 4)
    first_crop = flex(
        left_rotation_idx=1, right_rotation_idx=4, subset=[0, 2], dimensions=3, landmarks_range=32,
        bbox_size_multiplier=1.5, input_hw=[13, 21], output_hw=[6, 9],
    )  # fmt: skip
    for op, version, inputs, options in [
        ("Landmarks2TransformMatrix", 1, [ones(1, 1, 1, 21)], first_crop),
        ("Landmarks2TransformMatrix", 2, [ones(1, 7, 3)], flex(**test_mediapipe.CROP)),
        ("TransformTensor", 1, [x, matrix], flex(mode="bilinear", output_size=[3, 2])),
        ("TransformTensorBilinear", 2, [x, matrix], flex(output_height=3, output_width=2)),
        ("TransformLandmarks", 1, [x, matrix], flex(dimensions=2, scale=0.5)),
        ("TransformLandmarks", 2, [ones(1, 4, 3), matrix], b""),
        ("Resampler", 1, [x, x], b""),
        ("Convolution2DTransposeBias", 1, [x, ones(3, 2, 2, 2), ones(3)], ints(1, 2, 2)),
        ("MaxPoolingWithArgmax2D", 1, [x], ints(1, 2, 2, 3, 3, 0)),
        ("MaxUnpooling2D", 1, [x, x], ints(1, 2, 2, 2, 2, 0)),
    ]:
        outputs = 1 + ("Argmax" in op)
        yield single_op_net(op, *inputs, version=version, custom_options=options, outputs=outputs)[0]
