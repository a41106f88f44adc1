import numpy as np
import pytest
from support.engines import HOST_TARGETS, Case
from support.kernel_cases import CASES, integer_products, other_types
from support.standalone import run_on_aarch64, run_with_address_sanitizer

from tosmith.ir import DType, tosa

pytestmark = pytest.mark.toolchains


@pytest.mark.parametrize("make", CASES)
def test_gcc_builds_the_same_c_and_the_sanitizer_finds_nothing(make, tmp_path):
    case = make()
    case.compare(run_with_address_sanitizer(case, tmp_path))


@pytest.mark.parametrize("make", CASES)
def test_the_aarch64_build_is_right_under_qemu(make, tmp_path):
    case = make()
    case.compare(run_on_aarch64(case, tmp_path))


@pytest.mark.parametrize("make", [integer_products, other_types])
def test_arms_dot_product_is_right_under_qemu(make, tmp_path):
    case = make()
    case.compare(run_on_aarch64(case, tmp_path, "neon-dot"))


@pytest.mark.parametrize("target", HOST_TARGETS[1:])
@pytest.mark.parametrize("make", CASES)
def test_narrower_vectors_give_the_same(make, target):
    make().check(target)


@pytest.mark.parametrize("channels", [1, 20])
def test_wild_indices_are_clamped_and_stay_inside_their_buffers(channels, tmp_path):
    case = Case()
    values, updates = case.input(1, 5, channels), case.input(1, 2, channels)
    wild = np.array([[-(2**31), 2**31 - 1, 5, -1, 2]], np.int32)
    case.expect(tosa.GATHER(values, case.given(wild)))
    case.expect(tosa.SCATTER(values, case.given(wild[:, :2]), updates))
    case.expect(tosa.INTDIV(case.given(wild), case.input(1, 5, dtype=DType.INT32, span=(-1, 0))))
    gathered, scattered, _ = run_with_address_sanitizer(case, tmp_path)
    np.testing.assert_array_equal(gathered, case.arrays[0][:, [0, 4, 4, 0, 2]])
    np.testing.assert_array_equal(scattered[:, [0, 4]], case.arrays[1])
