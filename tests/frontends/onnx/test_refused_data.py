"""What ONNX Runtime refuses in a run is an error that names the layer, and the nearest sound data is not."""

import numpy as np
import pytest
from onnx import helper
from support.onnx_models import run_onnxruntime, single

import tosmith

X = np.arange(32, dtype=np.float32).reshape(2, 1, 4, 4) / 16
ONE, TABLE, ML = np.ones((1, 1, 1), np.float32), X[0, 0, :2, :2], {"domain": "ai.onnx.ml"}
# The operands for a number, the attributes, the sound numbers and the refused ones.
CASES = {
    "RoiAlign": (lambda k: [X, np.float32([[0, 0, 2, 2]]), np.int64([k])], {}, [0, 1], [-1, 2, 2**32]),
    "MaxRoiPool": (
        lambda k: [X, np.float32([[k, 0, 0, 2, 2]])],
        {"pooled_shape": [1, 1]},
        [-0.5, 1.5],
        [-1, 2],
    ),
    "MaxUnpool": (lambda k: [ONE, np.int64([[[k]]])], {"kernel_shape": [2]}, [0, 1], [-1, 2]),
    "ArrayFeatureExtractor": (lambda k: [TABLE, np.int64([k])], ML, [0, 1], [-1, 2]),
    "OneHotEncoder": (lambda k: [np.int64([1, k])], {"cats_int64s": [1, 2], "zeros": 0, **ML}, [2], [3]),
    "Attention": (lambda k: [X, X, X, None, None, None, np.int64([k, 1])], {"opset": 24}, [1, 4], [-1, 5]),
    "RotaryEmbedding": (
        lambda k: [X[:1, :, :1], TABLE, TABLE, np.int64([[k]])],
        {"opset": 23},
        [0, 1],
        [-1, 2],
    ),
    "RNN": (lambda k: [ONE, ONE, ONE, None, np.int32([k])], {"hidden_size": 1}, [0, 1], [-1, 2]),
    "TensorScatter": (
        lambda k: [X[:1], X[1:, :, :1], np.int64([k])],
        {"opset": 24, "mode": "circular"},
        [0, 9],
        [-1],
    ),
    "Mod": (lambda k: [np.int64([7, -7]), np.int64([k, 2])], {}, [-1, 3], [0]),
}


@pytest.mark.parametrize("engine", ["reference", "cpu"])
@pytest.mark.parametrize("op", CASES)
def test_runs_fail_where_onnx_runtimes_do(op, engine):
    operands, attrs, sound, refused = CASES[op]
    source, _ = single(op, *operands(0), **attrs)
    source.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    session = tosmith.compile(tosmith.load(source), engine)
    for k in refused:
        _, feeds = single(op, *operands(k))
        with pytest.raises(Exception, match="Non-zero status"):
            run_onnxruntime(source, feeds)
        with pytest.raises(tosmith.ExecutionError, match=f"{op} 'layer'"):
            session.run(feeds)
    for k in sound:
        _, feeds = single(op, *operands(k))
        np.testing.assert_allclose(session.run(feeds)["y0"], run_onnxruntime(source, feeds)["y0"], 1e-5)


@pytest.mark.parametrize("engine", ["reference", "cpu"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.uint64])
def test_no_integer_has_a_remainder_by_0(dtype, engine):
    source, feeds = single("Mod", np.array([7], dtype), np.array([0], dtype))
    with pytest.raises(tosmith.ExecutionError, match="Mod 'layer'"):
        tosmith.compile(tosmith.load(source), engine).run(feeds)
