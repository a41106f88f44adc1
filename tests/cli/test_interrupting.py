"""Each command has minutes of work before it, and only the command itself gets the signal."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support.child_processes import finished, processor_seconds, started, wait_until
from support.sweeps import FEATURES, classifier, sweep_file

pytestmark = pytest.mark.slow


def descendants(scratch):
    """By the TMPDIR that they inherit, since a sweep's child has a session of its own."""
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if b"TMPDIR=" + os.fsencode(scratch) in environment.read_bytes():
                found.append(int(environment.parent.name))
    return found


@pytest.mark.parametrize(
    "words",
    [
        "bench net.onnx --engine reference --input x.npy --repetitions 10000000",
        "eval net.onnx --engine reference --dataset d.npz -o out.csv",
        "sweep sweep.toml --csv out.csv",
        "bundle net.onnx --triple aarch64-linux -o out",
    ],
    ids=lambda words: words.split()[0],
)
def test_ctrl_c_is_prompt_and_leaves_no_process_or_file(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    (scratch := tmp_path / "scratch").mkdir()
    classifier("net.onnx")
    np.save("x.npy", np.zeros((1, FEATURES)))  # float64, whose note shows that the work begins
    np.savez_compressed("d.npz", x=np.zeros((10**6, FEATURES), "f2"), y=np.zeros(10**6, "u1"))
    sweep_file(
        tmp_path,
        ["net.onnx"],
        "[timing]\nwarmup = 1000000\nrepetitions = 1000000",
        'conv = ["gemm", "direct"]',
    )
    with started(
        ["-m", "tosmith", *words.split()], TMPDIR=scratch, TOSMITH_CACHE=tmp_path / "cache"
    ) as child:
        if words.startswith(("bench", "eval")):
            assert child.stderr.readline().startswith("note: ")
            begun = processor_seconds(child)
            wait_until(lambda: processor_seconds(child) > begun + 0.3)
        else:
            wait_until(lambda: len(descendants(scratch)) > 2 or any(tmp_path.glob("cache/*.so")))  # compiling
        before = processor_seconds(child)
        child.send_signal(signal.SIGINT)
        wait_until(lambda: child.pid not in descendants(scratch))
        assert processor_seconds(child) - before < 1.5
        status, _, errors = finished(child)
        assert (status, "Traceback" in errors) == (130, False)
        wait_until(lambda: not descendants(scratch))
    assert [*scratch.iterdir(), *tmp_path.glob("out*"), *tmp_path.glob(".tosmith*")] == []
