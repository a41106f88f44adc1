"""A read past a tile's edge changes no result, so it takes a simulated device to find one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")


@pytest.mark.toolchains
@pytest.mark.parametrize("tests", ["opencl/test_convolution_kernels.py", "test_bounds.py::test_on_opencl"])
def test_kernels_stay_inside_their_tensors_and_do_not_race(tmp_path, tests):
    assert OCLGRIND.exists(), "apt install oclgrind"
    (tmp_path / "oclgrind.icd").write_text(str(OCLGRIND))
    folder = Path(__file__).parents[1]
    simulated = {
        "OCL_ICD_VENDORS": str(tmp_path),
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_LOG": str(tmp_path / "log"),
    }
    run = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-m",
            "toolchains",
            "-p",
            "support.exact_blocks",
            folder / tests,
        ],
        env=os.environ | simulated | {"PYTHONPATH": str(folder.parent)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
    assert (tmp_path / "log").read_text() == ""
