import pytest
from support.tensorflow_cases import matching, normal
from support.tensorflow_models import graph_def, tf

import tosmith
from tosmith.errors import ConversionError

pytestmark = pytest.mark.frameworks

A, B = normal(2, 4, 6), normal(2, 4, 6, seed=1)


def of_complex(function):
    def parts(a, b):
        return [part(y) for y in function(tf.complex(a, b)) for part in (tf.math.real, tf.math.imag)]

    return parts, A, B


def mfccs(samples):
    spectrogram = tf.abs(tf.signal.stft(samples, 400, 160, pad_end=True))
    mel = tf.tensordot(spectrogram, tf.signal.linear_to_mel_weight_matrix(40, 257, 16000, 80, 7600), 1)
    return tf.signal.mfccs_from_log_mel_spectrograms(tf.math.log(mel + 1e-6))[..., :13]


test_complex_numbers = matching(
    {
        "transforms": of_complex(
            lambda z: [getattr(tf.signal, f"{i}fft{d}")(z) for i in ("", "i") for d in ("", "2d", "3d")]
        ),
        "real transforms": of_complex(
            lambda z: (
                [tf.signal.rfft(tf.math.real(z), [n]) for n in (4, 7, 8)]
                + [tf.signal.rfft2d(tf.math.imag(z))]
            )
        ),
        "inverses": of_complex(
            lambda z: [tf.signal.irfft(z, [n]) for n in (2, 7, 10, 16)] + [tf.signal.irfft2d(z)]
        ),
        "arithmetic": of_complex(
            lambda z: [
                z * z[0],
                z / z[::-1],
                z - z[:1],
                -z + 2j,
                tf.exp(z),
                tf.math.log(z),
                tf.math.conj(z),
                tf.square(z),
            ]
        ),
        "polar": of_complex(lambda z: [tf.abs(z), tf.math.angle(z)]),
        "casts": of_complex(lambda z: [tf.cast(tf.cast(z, tf.float32), tf.complex64)]),
        "layout": of_complex(
            lambda z: [
                tf.concat(tf.split(z, 2, 1), 0),
                tf.linalg.adjoint(z),
                tf.reduce_sum(z, 1),
                tf.signal.fftshift(z),
                tf.pad(z, [[0, 1]] * 3),
            ]
        ),
        "products": of_complex(
            lambda z: [tf.matmul(z, z, adjoint_b=True), tf.matmul(z[0], z[1], transpose_a=True)]
        ),
    }
)

test_signals = matching(
    {
        "mfccs": (mfccs, normal(1, 2000)),
        "there and back": (
            lambda x: tf.signal.inverse_stft(tf.signal.stft(x, 64, 16), 64, 16),
            normal(2, 200),
        ),
        "cosine transforms": (lambda x: [tf.signal.dct(x, kind, norm="ortho") for kind in (2, 3, 4)], A),
    },
    atol=2e-4,
)


def test_an_operator_without_a_complex_form_says_so():
    with pytest.raises(ConversionError, match="these are complex"):
        tosmith.load(graph_def(lambda a, b: tf.abs(tf.tanh(tf.complex(a, b))), A, B))
