"""What is generated for devices that are only described. None of this runs a driver."""

import math
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support import kernel_cases
from support.engines import Case
from support.every_operator import every_operator
from support.opencl import ADRENO, MALI, program_for

import tosmith
from tosmith import ops
from tosmith.engines import opencl
from tosmith.engines.choosing import Chooser
from tosmith.engines.opencl import building
from tosmith.engines.opencl.device import Device
from tosmith.engines.opencl.driver import number_of
from tosmith.engines.opencl.runner import shrunk
from tosmith.engines.opencl.work_groups import WorkGroup, candidate_groups, static_group
from tosmith.engines.settings import Settings
from tosmith.engines.tuning.records import Record
from tosmith.ir import DType, Layer, Origin, coming_from, tosa

TINY = replace(MALI, max_group_size=8, max_group_shape=(8, 4, 1), local_bytes=1024)


def layers(count=3):
    case = Case()
    x = case.input(1, 64, 256)
    for _ in range(count):
        x = ops.softmax(ops.matmul(x, case.weights(256, 256)), 2)
    case.expect(x)
    return case


@pytest.mark.parametrize(
    ("device", "family"),
    [
        (MALI, "mali"),
        (Device("Immortalis-G720", "ARM"), "mali"),
        (ADRENO, "adreno"),
        (Device("Orin", "NVIDIA Corporation"), "nvidia"),
        (Device("gfx1103", "Advanced Micro Devices, Inc."), "amd"),
        (Device("AMD EPYC", "AuthenticAMD", kind="cpu"), "cpu"),
        (Device("PowerVR", "Imagination"), "other"),
    ],
)
def test_a_device_gets_the_rules_of_its_family(device, family):
    assert device.family.name == family


def test_static_groups_follow_the_family_and_the_grid():
    assert static_group((64, 56, 56), MALI) == WorkGroup(16, 4, 1)
    assert static_group((64, 56, 56), ADRENO) == WorkGroup(32, 4, 1)
    assert static_group((100_000, 1, 1), ADRENO) == WorkGroup(128, 1, 1)
    assert static_group((1, 3, 4096), MALI) == WorkGroup(1, 1, 64)
    assert static_group((1, 1, 1), MALI) == WorkGroup(1, 1, 1)


@pytest.mark.parametrize("device", [MALI, ADRENO, TINY])
def test_no_candidate_or_launch_is_beyond_the_device(device):
    launches = program_for(layers().graph, device).launches
    assert all(not np.mod(each.global_size, each.local_size).any() for each in launches)
    groups = [each.local_size for each in launches]
    for grid in ((1, 1, 1), (1000, 1, 1), (3, 7, 5000), (512, 512, 512)):
        groups += [group.shape for group in candidate_groups(grid, device) if group.shape]
    for group in groups:
        assert math.prod(group) <= device.max_group_size
        assert all(np.less_equal(group, device.max_group_shape))


def test_a_group_shrinks_to_what_the_built_kernel_allows():
    assert shrunk((16, 4, 2), 48) == (4, 4, 2)


def test_the_driver_or_a_tuner_may_choose_the_group():
    case, chooser = Case(), Chooser()
    case.expect(-case.input(4096))
    assert program_for(case.graph, MALI, chooser).launches[0].local_size == (64, 1, 1)
    assert program_for(case.graph, MALI, tuner="none").launches[0].local_size is None
    tuned = Chooser({key: {"x": 128, "y": 1, "z": 1} for key in chooser.decisions})
    assert program_for(case.graph, MALI, tuned).launches[0].local_size == (128, 1, 1)


def test_layers_of_one_shape_share_their_kernels():
    one, three = (program_for(layers(count).graph, MALI) for count in (1, 3))
    assert len(three.launches) == 3 * len(one.launches)
    assert {each.kernel for each in three.launches} == {each.kernel for each in one.launches}


def test_rows_are_shared_through_local_memory_on_a_gpu_only():
    assert program_for(layers().graph, MALI).calls[-1].method == "softmax, teams of 16"
    assert program_for(layers().graph, replace(MALI, kind="cpu")).calls[-1].method == "softmax"


def test_what_a_device_cannot_hold_is_refused():
    for limit, words in (
        ({"max_allocation_bytes": 100_000}, "needs 262,144 bytes.*may have 100,000"),
        ({"memory_bytes": 100_000}, "Mali-G57 MC2 has 100,000"),
        ({"max_parameter_bytes": 16}, "bytes of arguments.*takes 16"),
    ):
        with pytest.raises(tosmith.ExecutionError, match=words):
            program_for(layers().graph, replace(MALI, **limit))


def test_fp16_halves_the_weights_or_is_refused():
    full, half = (program_for(layers().graph, MALI, precision=name) for name in ("fp32", "fp16"))
    assert half.weights_size == pytest.approx(full.weights_size / 2, rel=0.01)
    assert [port.type for port in half.results] == [port.type for port in full.results]
    with pytest.raises(tosmith.ExecutionError, match="needs a device with cl_khr_fp16"):
        program_for(layers().graph, replace(MALI, has_fp16=False), precision="fp16")


def test_a_device_is_named_by_number_or_by_a_part_of_its_name():
    known = [MALI, ADRENO]
    assert [number_of(name, known) for name in (None, 1, "1", "MALI", "adreno", "640")] == [0, 1, 1, 0, 1, 1]
    for wrong in (2, "2", -1, "", "vivante", "m"):
        with pytest.raises(tosmith.InputError, match="0  Mali-G57"):
            number_of(wrong, known)


def test_an_adreno_is_also_named_by_its_version():
    known = [Device("QUALCOMM Adreno(TM)", version=f"OpenCL 2.0 Adreno(TM) {model}") for model in (505, 740)]
    assert [number_of(name, known) for name in ("740", "adreno 505", "Adreno(TM) 740")] == [1, 0, 1]
    assert number_of("opencl", [*known, Device("UHD", platform="Intel OpenCL")]) == 2
    with pytest.raises(tosmith.InputError, match=r"(?s)more than one.*505.*740"):
        number_of("adreno", known)


def test_adrenos_of_one_name_have_records_of_their_own(monkeypatch):
    def path(model):
        device = Device("QUALCOMM Adreno(TM)", version=f"OpenCL 2.0 Adreno(TM) {model}")
        monkeypatch.setattr(opencl, "open_device", lambda wanted: (device, None))
        return Record.of(Settings("opencl")).path

    assert path(505) == path(505) != path(640)


def test_a_binary_is_not_reused_for_another_adreno_or_other_options(monkeypatch):
    def entry(model):
        handle = SimpleNamespace(name="QUALCOMM Adreno(TM)", version=f"OpenCL 2.0 Adreno(TM) {model}")
        handle.driver_version, handle.platform = "2.0", SimpleNamespace(version="2.0")
        return building._entry_for(handle, "kernel void k() {}", ())

    plain = entry(505)
    assert plain == entry(505) != entry(640)
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-cl-fast-relaxed-math")
    assert entry(505) != plain


@pytest.mark.toolchains
@pytest.mark.parametrize("device", [MALI, replace(MALI, kind="cpu")], ids=["gpu", "cpu"])
def test_every_operator_is_opencl_c_1_2_without_extensions(device, tmp_path):
    """By Zig's Clang for a 32-bit device. Zig has no OpenCL header, and PoCL installs Clang's."""
    case = kernel_cases.rows_and_planes()
    case.include(*every_operator(lambda op, signature: signature[-1] is not DType.INT4))
    with coming_from(Origin((Layer("*/ not code \\", "Exp"),))):
        case.expect(tosa.EXP(case.input(77)))
    (tmp_path / "model.cl").write_text(program_for(case.graph, device).source)
    command = [sys.executable, "-m", "ziglang", "clang", "-cc1", "-triple", "spir", "-cl-std=CL1.2"]
    command += ["-cl-ext=-all", "-include", "/usr/share/pocl/include/opencl-c.h", "-fsyntax-only", "model.cl"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:2000]
