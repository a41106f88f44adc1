import ml_dtypes
import numpy as np
import pytest
from support.lowering import computed

from tosmith import ops
from tosmith.ir import DType


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_floats_and_their_bits_go_both_ways(rng, dtype):
    size = np.dtype(dtype).itemsize
    special = np.array(
        [0, -0.0, np.inf, -np.inf, np.nan, 1, 2, ml_dtypes.finfo(dtype).smallest_subnormal], dtype
    )
    x = np.append(np.frombuffer(rng.bytes(20_000 * size), dtype), special)
    bits = x.view(f"i{size}")
    with np.errstate(invalid="ignore"):
        is_number = ~np.isnan(x)
    encoded = computed(lambda x: ops.bit_cast(x, DType.of(bits.dtype)), x)
    decoded = computed(lambda bits: ops.bit_cast(bits, DType.of(dtype)), bits)
    for got in (encoded.view(dtype), decoded):
        np.testing.assert_array_equal(got.view(bits.dtype)[is_number], bits[is_number])
        assert np.isnan(got[~is_number]).all()
