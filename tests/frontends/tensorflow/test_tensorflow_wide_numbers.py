"""float64 keeps its range and digits, and 64-bit integers their bits."""

import numpy as np
import pytest
from support.tensorflow_models import assert_matches_tensorflow, tf

import tosmith

pytestmark = pytest.mark.frameworks

SIZES = np.float64([0, 1e-200, 1e-9, 0.12, 0.5, 1.9, 2.1, 7.3, 25.5, 1700000050.5, 1e50, 1e200])
FUNCTIONS = {
    "erfc": lambda x: tf.math.erfc(x),
    "gelu": lambda x: tf.nn.gelu(x),
    "expm1": lambda x: tf.math.expm1(x),
    "log1p": lambda x: tf.math.log1p(x),
    "atan2": lambda x: tf.atan2(x, x[::-1]),
    "magnitude": lambda x: tf.abs(tf.complex(x, x * 0.75)),
    "empty segment": lambda x: tf.math.unsorted_segment_max(x, np.arange(24) % 3, 4),
}


@pytest.mark.parametrize("engine", ["reference", "cpu"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_of_float64(name, engine, tmp_path):
    model = assert_matches_tensorflow(
        FUNCTIONS[name], np.r_[SIZES, -SIZES], rtol=1e-13, atol=0, engine=engine
    )
    model.save(tmp_path / "net.onnx")
    model.save(tmp_path / "net.tosa")
    x = np.linspace(-3, 3, 24)
    (got,), (wanted,) = (
        tosmith.compile(m, "reference").run({"x0": x}).values()
        for m in (tosmith.load(tmp_path / "net.tosa"), model)
    )
    np.testing.assert_allclose(got, wanted.clip(np.finfo(np.float32).min), 1e-4)


def test_64_bits_are_split_and_joined():
    def function(x):
        parts = tf.bitcast(x, tf.uint16)
        return parts, tf.bitcast(parts, tf.int64), tf.raw_ops.Cast(x=x, DstT=tf.float32, Truncate=True)

    assert_matches_tensorflow(function, np.float64([1700000050.5, -1e-30, 0.1, np.nan]), rtol=0, atol=0)
