"""Audio features and fused recurrent cells."""

import numpy as np
import pytest
from support.rewriting import noise
from support.tensorflow_models import assert_matches_tensorflow, graph_def, tf

import tosmith

pytestmark = pytest.mark.frameworks

SOUND = noise(2000, 2) / 4


@pytest.mark.parametrize(("window", "stride", "squared"), [(640, 320, True), (256, 300, False), (5, 3, True)])
def test_spectrogram(window, stride, squared):
    assert_matches_tensorflow(
        lambda x: tf.raw_ops.AudioSpectrogram(
            input=x, window_size=window, stride=stride, magnitude_squared=squared
        ),
        SOUND,
    )


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize(
    "attrs", [{}, {"lower_frequency_limit": 0, "upper_frequency_limit": 3000, "filterbank_channel_count": 13}]
)
def test_mfcc_with_a_constant_rate_or_a_given_one(rate, attrs):
    def features(x, given):
        power = tf.raw_ops.AudioSpectrogram(input=x, window_size=480, stride=160, magnitude_squared=True)
        return [tf.raw_ops.Mfcc(spectrogram=power, sample_rate=hertz, **attrs) for hertz in (rate, given)]

    assert_matches_tensorflow(features, SOUND, np.int32(rate), atol=2e-4)


def test_mfcc_above_half_the_sample_rate_is_refused():
    graph = graph_def(lambda x: tf.raw_ops.Mfcc(spectrogram=x, sample_rate=6000), noise(1, 2, 257))
    with pytest.raises(tosmith.TosmithError, match="6000 does not reach 4000"):
        tosmith.load(graph)


def lstm_operands():
    vectors = {name: noise(5, seed=k) for k, name in enumerate(["wci", "wcf", "wco"])}
    return {
        "cs_prev": 3 * noise(2, 5),
        "h_prev": noise(2, 5, seed=1),
        "w": noise(8, 20),
        "b": noise(20),
        **vectors,
    }


@pytest.mark.parametrize("attrs", [{}, {"use_peephole": True, "cell_clip": 0.5}])
@pytest.mark.parametrize("op", ["BlockLSTM", "BlockLSTMV2"])
@pytest.mark.parametrize("time", [4, 300])
def test_block_lstm(op, attrs, time):
    def outputs(x, length):
        whole = getattr(tf.raw_ops, op)(seq_len_max=time, x=x, **lstm_operands(), **attrs)
        short = getattr(tf.raw_ops, op)(seq_len_max=length, x=x, **lstm_operands(), **attrs)
        return *whole, short.cs, short.h

    assert_matches_tensorflow(outputs, noise(time, 2, 3), np.int64(2), atol=1e-4)


def test_single_cells():
    def outputs(x, h):
        gru = tf.raw_ops.GRUBlockCell(
            x=x, h_prev=h, w_ru=noise(8, 10), w_c=noise(8, 5), b_ru=noise(10), b_c=noise(5)
        )
        return *gru, *tf.raw_ops.LSTMBlockCell(x=x, use_peephole=True, forget_bias=0.3, **lstm_operands())

    assert_matches_tensorflow(outputs, noise(2, 3), noise(2, 5))


def test_cudnn_is_refused_with_advice():
    def lstm(x, h):
        return tf.raw_ops.CudnnRNN(input=x, input_h=h, input_c=h, params=noise(200)).output

    with pytest.raises(tosmith.TosmithError, match="use_cudnn=False"):
        tosmith.load(graph_def(lstm, noise(4, 2, 3), noise(1, 2, 5)))
