"""A read past a tile's edge changes no result, so it takes a simulated device to find one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")


@pytest.mark.toolchains
def test_convolution_kernels_stay_inside_their_tensors_and_do_not_race(tmp_path):
    assert OCLGRIND.exists(), "apt install oclgrind"
    (tmp_path / "oclgrind.icd").write_text(str(OCLGRIND))
    tests = Path(__file__).with_name("test_convolution_kernels.py")
    simulated = {
        "OCL_ICD_VENDORS": str(tmp_path),
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_LOG": str(tmp_path / "log"),
    }
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "toolchains", "-p", "support.exact_blocks", tests],
        env=os.environ | simulated | {"PYTHONPATH": str(tests.parents[2])},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
    assert (tmp_path / "log").read_text() == ""
