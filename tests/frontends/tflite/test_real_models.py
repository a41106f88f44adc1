"""Trained float models give the outputs that LiteRT recorded for them."""

import numpy as np
import pytest

import tosmith


@pytest.mark.parametrize(
    "name", ["mlperf_resnet8_f32", "mobilenet_v1_025_128_slim_f32", "mediapipe_face_detection_short"]
)
def test_recorded_outputs(corpus, name):
    record = np.load(corpus / "expected" / f"{name}.tflite.npz")
    model = tosmith.load(corpus / "models" / f"{name}.tflite")
    feeds = {name: record[f"in{k}"] for k, name in enumerate(model.inputs)}
    for k, output in enumerate(tosmith.compile(model, engine="reference").run(feeds).values()):
        np.testing.assert_allclose(output, record[f"out{k}"], rtol=1e-3, atol=1e-3, strict=True)
