"""ONNX models in one line, and ONNX Runtime as the judge of a rewritten one."""

import numpy as np
import onnx
from onnx import numpy_helper

from support.onnx_graphs import parse
from support.onnx_models import run_onnxruntime


def build(body, shape=(1, 4, 8, 8), opset=13, outputs="y", **constants):
    """`body` is nodes in ONNX's text syntax, from `x`. A tuple is the shape of a random constant."""
    rng = np.random.default_rng(0)
    results = ", ".join(f"float {name}" for name in outputs.split())
    model = parse(f"g (float{list(shape)} x) => ({results}) {{ {body.replace(';', ' ')} }}", opset)
    for y in model.graph.output:
        y.ClearField("type")
    for name, value in constants.items():
        array = rng.standard_normal(value) if isinstance(value, tuple) else np.asarray(value)
        stored = array.astype(np.float32) if array.dtype.kind == "f" else array
        model.graph.initializer.append(numpy_helper.from_array(stored, name))
    return model


def operators(model):
    return [node.op_type for node in model.graph.node]


def assert_same(got, original):
    onnx.checker.check_model(got, full_check=True)
    shape = [dim.dim_value for dim in got.graph.input[0].type.tensor_type.shape.dim]
    feeds = {"x": 3 * np.random.default_rng(1).standard_normal(shape, np.float32)}
    results, wanted = run_onnxruntime(got, feeds), run_onnxruntime(original, feeds)
    assert list(results) == list(wanted)
    for name, want in wanted.items():
        np.testing.assert_allclose(results[name], want, rtol=1e-4, atol=1e-4, strict=True)
