"""Small ONNX models, and ONNX Runtime as the judge of what they compute."""

from dataclasses import dataclass

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import tosmith


@dataclass
class Const:
    """An operand of `single` that is stored in the model."""

    array: object


def make_model(nodes, inputs, outputs, constants=None, opset=17):
    """`inputs` and `constants` are arrays by name. The outputs are names, and are left untyped."""
    graph = helper.make_graph(
        nodes,
        "test",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def single(op, *inputs, opset=17, outputs=1, **attrs):
    """A model of one layer called 'layer', and its feeds. An input is an array, a `Const` or None."""
    named = {f"x{k}": operand for k, operand in enumerate(inputs)}
    constants = {name: x.array for name, x in named.items() if isinstance(x, Const)}
    feeds = {name: np.asarray(x) for name, x in named.items() if x is not None and name not in constants}
    results = [f"y{k}" for k in range(outputs)]
    operands = ["" if x is None else name for name, x in named.items()]
    node = helper.make_node(op, operands, results, name="layer", **attrs)
    return make_model([node], feeds, results, constants, opset), feeds


def run_onnxruntime(model, feeds):
    """The outputs by name, in the model's order."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds), strict=True))


def run_tosmith(model, feeds, engine="reference"):
    return tosmith.compile(tosmith.load(model), engine=engine).run(feeds)


def assert_matches_onnxruntime(model, feeds, engine="reference", rtol=1e-4, atol=1e-5):
    """Names, order, shapes and types are the same. Floats are close, and all else is equal."""
    got, want = run_tosmith(model, feeds, engine), run_onnxruntime(model, feeds)
    assert list(got) == list(want)
    for name, expected in want.items():
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(got[name], expected, rtol, atol, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(got[name], expected, err_msg=name, strict=True)
