import numpy as np
import pytest
from support.rewriting import noise
from support.tensorflow_models import assert_matches_tensorflow, assert_same, graph_def, tf

import tosmith

pytestmark = pytest.mark.frameworks

RANGES = [(-6.0, 6.0), (0.0, 6.0), (-0.37, 1.91), (0.5, 3.0), (-3.0, -1.0)]


def around_ties(step, levels):
    ties = np.float32((np.arange(-levels - 2, levels + 2) + 0.5) * step)
    return np.stack([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)], 1)


@pytest.mark.parametrize(("low", "high"), RANGES)
@pytest.mark.parametrize(("bits", "narrow"), [(8, False), (8, True), (3, False)])
@pytest.mark.parametrize("engine", ["reference", "cpu"])
def test_fake_quant_is_exact_at_ties(low, high, bits, narrow, engine):
    levels, attrs = 2**bits - 1 - narrow, {"num_bits": bits, "narrow_range": narrow}
    lows, highs = np.float32([low, low, 0]), np.float32([high, high, 0])

    def rounded(x, lows, highs):
        return (
            tf.quantization.fake_quant_with_min_max_args(x, low, high, **attrs),
            tf.quantization.fake_quant_with_min_max_vars(x, low, high, **attrs),
            tf.quantization.fake_quant_with_min_max_vars(x, 0, 0, **attrs),
            tf.quantization.fake_quant_with_min_max_vars_per_channel(x, lows, highs, **attrs),
        )

    x = around_ties((high - low) / levels, levels)
    assert_matches_tensorflow(rounded, x, lows, highs, rtol=1e-6, atol=0, engine=engine)


@pytest.mark.parametrize(("low", "high"), RANGES[:3])
@pytest.mark.parametrize(("signed", "narrow"), [(True, False), (True, True), (False, False)])
def test_quantize_and_dequantize(low, high, signed, narrow):
    attrs = {"signed_input": signed, "narrow_range": narrow, "num_bits": 6}
    whole = {"input_min": low, "input_max": high, **attrs}
    each = {"input_min": [low, -1.0, low], "input_max": [high, high, 9.0], "axis": 1, **attrs}

    def rounded(x, y):
        return (
            tf.raw_ops.QuantizeAndDequantizeV2(input=x, range_given=True, round_mode="HALF_UP", **whole),
            tf.raw_ops.QuantizeAndDequantizeV3(input=x, **whole),
            tf.raw_ops.QuantizeAndDequantizeV3(input=x, **each),
            tf.raw_ops.QuantizeAndDequantizeV4(input=y, **whole),
            tf.raw_ops.QuantizeAndDequantizeV3(input=y * [1, 0, 3], range_given=False, **each),
        )

    x = around_ties(high / (31 if signed else 63), 64)
    assert_matches_tensorflow(rounded, x, noise(40, 3), rtol=1e-6, atol=0)


@pytest.mark.parametrize("range_given", [False, True])
def test_the_first_quantize_and_dequantize(range_given):
    x = np.linspace(-3, 3, 61, dtype=np.float32)

    def rounded(x):
        return tf.quantization.quantize_and_dequantize_v2(x, -1.0, 2.0, num_bits=4, range_given=range_given)

    old = graph_def(tf.abs, x)  # TensorFlow no longer builds this operator
    (node,) = (node for node in old.node if node.op == "Abs")
    node.op = "QuantizeAndDequantize"
    node.attr["num_bits"].i, node.attr["range_given"].b = 4, range_given
    node.attr["input_min"].f, node.attr["input_max"].f = -1, 2
    assert_same(tosmith.compile(tosmith.load(old), "reference").run({"x0": x}), [rounded(x)])
