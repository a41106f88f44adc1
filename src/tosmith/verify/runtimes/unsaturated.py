"""On AVX2, ONNX Runtime's products of uint8 and int8 saturate, and a correct conversion gets the blame.

Its own cure, `session.x64quantprecision`, misses some operators and opsets. Products of two uint8 are exact.
"""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

# Where each operator has its weights, their zero point, and the zero point of its data.
_PLACES = {
    "MatMulInteger": (1, 3, 2),
    "QLinearMatMul": (3, 5, 2),
    "QLinearConv": (3, 5, 2),
    "QGemm": (3, 5, 2),
    "MatMulIntegerToFloat": (1, 5, 4),
    "DynamicQuantizeMatMul": (1, 3, None),
}


def with_unsigned_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """In place, int8 weights that meet uint8 data become 128 higher, as does their zero point."""
    graph = model.graph
    stored = {x.name: x for x in graph.initializer if x.data_location != TensorProto.EXTERNAL}
    types = {x.name: x.type.tensor_type.elem_type for x in graph.input} | {
        x.name: x.data_type for x in graph.initializer
    }
    for k, node in enumerate(graph.node):
        if node.op_type not in _PLACES:
            continue
        weights, zero_point, data_zero_point = _PLACES[node.op_type]
        names = [*node.input, *[""] * (6 - len(node.input))]
        is_unsigned = data_zero_point is None or types.get(names[data_zero_point]) == TensorProto.UINT8
        is_stored = names[weights] in stored and (names[zero_point] in stored or not names[zero_point])
        if is_unsigned and is_stored and types[names[weights]] == TensorProto.INT8:
            for place in (weights, zero_point):
                signed = numpy_helper.to_array(stored[names[place]]) if names[place] else np.int8(0)
                names[place] = f"unsigned operand {place} of node {k}"
                unsigned = np.asarray(signed.astype(np.int16) + 128, np.uint8)
                graph.initializer.append(numpy_helper.from_array(unsigned, names[place]))
            node.input[:] = names[: max(len(node.input), zero_point + 1)]
    return model
