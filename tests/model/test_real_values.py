import numpy as np
import pytest
from support.tflite_models import Net

import tosmith


def copying(folder, dtype, **quantization):
    net = Net()
    path = net.save(folder, net.input("x", (2, 3), dtype, **quantization))
    return tosmith.compile(tosmith.load(path), engine="reference")


@pytest.mark.parametrize("given", [np.float16, np.float32, np.float64])
def test_floats_are_rounded_saturated_and_come_back_as_floats(tmp_path, given):
    session = copying(tmp_path, np.uint8, scale=0.5, zero_point=10)
    x = np.array([[0.25, 0.75, -np.inf], [1.3, 500, np.inf]], given)
    want = np.float32([[0, 1, -5], [1.5, 122.5, 122.5]])
    np.testing.assert_array_equal(session.run({"x": x})["x"], want, strict=True)


def test_integers_stay_integers(tmp_path):
    x = np.arange(6, dtype=np.int8).reshape(2, 3)
    np.testing.assert_array_equal(copying(tmp_path, np.int8, scale=0.5).run({"x": x})["x"], x, strict=True)


def test_each_channel_has_its_own_step(tmp_path):
    session = copying(tmp_path, np.int8, scale=[1, 0.5, 0.25], zero_point=[0, 1, 2], axis=1)
    np.testing.assert_array_equal(session.run({"x": np.full((2, 3), 0.7)})["x"], [[1, 0.5, 0.75]] * 2)


@pytest.mark.parametrize(("x", "words"), [(np.full((2, 3), np.nan), "NaN"), (np.zeros(3), r"float64\[3\]")])
def test_nan_and_other_shapes_are_refused(tmp_path, x, words):
    with pytest.raises(tosmith.InputError, match=words):
        copying(tmp_path, np.int8, scale=0.5).run({"x": x})
