import numpy as np
import pytest
from support.onnx_models import Const, assert_matches_onnxruntime, run_tosmith, single


@pytest.mark.parametrize("length", [None, 1, 2, 5, 8, 13])
@pytest.mark.parametrize(
    ("transform", "inverse", "onesided"),
    [(np.fft.fft, 0, 0), (np.fft.ifft, 1, 0), (np.fft.rfft, 0, 1), (np.fft.irfft, 1, 1)],
)
def test_dft_pads_and_crops_as_numpy_does(rng, transform, inverse, onesided, length):
    x = rng.standard_normal((2, 6, 3, 1 if transform is np.fft.rfft else 2), np.float32)
    want = transform(x.view(np.float32 if transform is np.fft.rfft else np.complex64), length, axis=1)
    got = run_tosmith(
        *single("DFT", x, length and Const(np.int64(length)), inverse=inverse, onesided=onesided)
    )["y0"]
    np.testing.assert_allclose(got if transform is np.fft.irfft else got.view(np.complex64), want, atol=1e-5)


@pytest.mark.parametrize(("step", "length", "onesided"), [(4, 16, 1), (6, 10, 1), (7, 3, 0)])
def test_stft(rng, step, length, onesided):
    x, window = rng.standard_normal((2, 45, 1), np.float32), rng.random(length, np.float32)
    assert_matches_onnxruntime(
        *single("STFT", x, Const(np.int64(step)), window, onesided=onesided), atol=1e-4
    )


@pytest.mark.parametrize(("sizes", "edges"), [((80, 400, 16000), (0, 8000)), ((40, 512, 22050), (125, 7600))])
def test_mel_weight_matrix(sizes, edges):
    operands = [*map(np.int64, sizes), *map(np.float32, edges)]
    assert_matches_onnxruntime(*single("MelWeightMatrix", *map(Const, operands)))
