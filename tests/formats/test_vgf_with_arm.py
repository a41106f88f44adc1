"""Our VGF in Arm's tools, and theirs in ours."""

import numpy as np
import pytest
from support import arm, ml_sdk
from support.every_operator import every_operator
from support.saving import read, save

from tosmith.formats.vgf import read_package
from tosmith.ir import DType, interpret, tosa

pytestmark = pytest.mark.toolchains

# The emulation layer is given no bfloat16 or float8, which NumPy's files cannot name.
_EXOTIC = {DType.BF16, DType.FP8E4M3, DType.FP8E5M2}
_TOLERANCES = {"float16": 2e-2, "float32": 1e-4}


def packed_by_arm(op, signature):
    """Its validator takes CONCAT of int16 for a part of TOSA 1.1, and it writes no IDENTITY."""
    return op is not tosa.IDENTITY and (op, signature[0]) != (tosa.CONCAT, DType.INT16)


def test_arms_converter_gives_the_same_bindings_and_results(tmp_path):
    graph, arrays = every_operator(packed_by_arm)
    theirs = ml_sdk.model_converter(save(graph, tmp_path / "net.tosa"), tmp_path / "arm.vgf")
    assert ml_sdk.interface(save(graph, tmp_path / "net.vgf")) == ml_sdk.interface(theirs)
    results = zip(graph.outputs, interpret(read(theirs), arrays), interpret(graph, arrays), strict=True)
    for name, got, wanted in results:
        assert (got.shape, got.tobytes()) == (wanted.shape, wanted.tobytes()), name


def test_vgf_dump_extracts_the_module_that_we_read(tmp_path):
    path = save(every_operator(lambda op, _: op is tosa.CONV2D)[0], tmp_path / "net.vgf")
    arm.call(ml_sdk.tool("vgf_dump"), "--input", path, "--dump-spirv", "0", "--output", tmp_path / "0.spv")
    assert (tmp_path / "0.spv").read_bytes() == read_package(path).modules[0].code


@pytest.mark.parametrize("op", [op for op in tosa.BY_CODE.values() if op.types], ids=str)
def test_arms_runner_runs_our_file(op, tmp_path):
    graph, arrays = every_operator(lambda other, signature: other is op and _EXOTIC.isdisjoint(signature))
    outputs = ml_sdk.run_vgf(save(graph, tmp_path / "net.vgf"), arrays)
    for name, got, wanted in zip(graph.outputs, outputs, interpret(graph, arrays), strict=True):
        # An unsigned result has the same bits.
        got = got.astype(wanted.dtype).astype(np.float64).reshape(wanted.shape)
        tolerance = _TOLERANCES.get(wanted.dtype.name, 0)
        np.testing.assert_allclose(got, wanted.astype(np.float64), tolerance, tolerance, err_msg=name)
