"""Fourier transforms over the last one, two or three axes."""

from functools import partial

from tosmith.frontends.common import fourier
from tosmith.frontends.tensorflow.registry import converts

for _rank, _suffix in enumerate(("", "2D", "3D"), start=1):
    converts(f"FFT{_suffix}")(partial(fourier.transform, _rank, False))
    converts(f"IFFT{_suffix}")(partial(fourier.transform, _rank, True))
    converts(f"RFFT{_suffix}")(partial(fourier.real_transform, _rank))
    converts(f"IRFFT{_suffix}")(partial(fourier.inverse_real_transform, _rank))
