import numpy as np
import onnx
import pytest
from onnx import parser
from support.authoring import run, tensor

import tosmith
from tosmith import author

op = author.opset(17)

CONTRIB = """<ir_version: 8, opset_import: ["": 13, "com.microsoft": 1]>
g (uint8[1,6,4,2] x) => (float[?,?] y)
<float s = {0.5}, uint8 z = {3}, uint8[2] b = {1, 2}, uint8[3,4] w = {1,2,3,4,5,6,7,8,9,1,2,3}> {
    sum = com.microsoft.QLinearAdd(b, s, z, x, s, z, s, z)
    both = com.microsoft.QLinearConcat<axis = 3>(s, z, sum, s, z, x, s, z)
    mean = com.microsoft.QLinearGlobalAveragePool<channels_last = 1>(both, s, z, s, z)
    flat = Flatten(mean)
    real = com.microsoft.QGemm<transB = 1>(flat, s, z, w, s, z)
    y = com.microsoft.Gelu(real)
}"""


def test_onnx_runtime_s_own_operators_need_no_value_info(rng):
    source, x = parser.parse_model(CONTRIB), tensor(1, 6, 4, 2, dtype=np.uint8)
    y = author.inline(source)(x)["y"]
    levels = rng.integers(0, 9, x.shape, np.uint8)
    [expected] = run(source, x=levels)
    assert (y.dtype, y.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(run(author.build({"x": x}, {"y": -y}), x=levels)[0], -expected)


@pytest.mark.parametrize("name", ["mobilenet_v1_025_128", "shufflenet_v2_qop_int8"])
def test_a_real_model_runs_between_pre_and_post_processing(corpus, rng, name):
    source = onnx.load(corpus / "models" / f"{name}.onnx")
    entry = source.graph.input[0]
    shape = [dim.dim_value or 1 for dim in entry.type.tensor_type.shape.dim]
    pixels = tensor(*shape, dtype=np.uint8)
    [scores] = author.inline(source)(op.cast(pixels, to=np.float32) / 128 - 1).values()
    wrapped = author.build({"pixels": pixels}, {"best": op.reduce_max(scores), "scores": scores})
    levels = rng.integers(0, 256, shape, np.uint8)
    [expected] = run(source, **{entry.name: levels.astype("f") / 128 - 1})
    best, ours = run(wrapped, pixels=levels)
    np.testing.assert_allclose(ours, expected, atol=1e-5)
    assert scores.shape == expected.shape and best.item() == ours.max()
    if "int8" not in name:
        ours = tosmith.jit(wrapped, "reference").run({"pixels": levels})["scores"]
        np.testing.assert_allclose(ours, expected, atol=1e-4)
