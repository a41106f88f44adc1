"""Each child has minutes of work before it. Promptness is judged by its processor time, not by the clock."""

import signal

import numpy as np
import onnx
import pytest
from filelock import FileLock
from support import long_runs
from support.child_processes import finished, living_members, processor_seconds, started, wait_until

from tosmith.engines.settings import Settings
from tosmith.engines.tuning.records import Record

pytestmark = pytest.mark.slow
OPENCL = pytest.param("opencl", marks=pytest.mark.toolchains)

RUN = """
import sys, tosmith
from support import long_runs
name, engine, threads = sys.argv[1:]
session = tosmith.compile(tosmith.load(getattr(long_runs, name)()), engine, int(threads))
if name == "loop":
    session.run(long_runs.loop_feeds(1))
try:
    print("running", flush=True)
    session.run(getattr(long_runs, name + "_feeds")())
except KeyboardInterrupt:
    print("interrupted")
if name == "loop":
    print(set(session.run(long_runs.loop_feeds(3))["y"].tolist()))
"""


def work_for(child, seconds):
    start = processor_seconds(child)
    wait_until(lambda: processor_seconds(child) > start + seconds)


def interrupt(child, most_seconds=2.5):
    """Only the child gets the signal, as from `kill -INT`."""
    start = processor_seconds(child)
    child.send_signal(signal.SIGINT)
    wait_until(lambda: child.pid not in living_members(child.pid) or processor_seconds(child) > start + 9)
    assert processor_seconds(child) - start < most_seconds
    return finished(child)


@pytest.mark.parametrize("engine", ["cpu", "reference", OPENCL])
def test_a_loop_stops_and_its_session_goes_on(engine):
    with started(["-c", RUN, "loop", engine, 1]) as child:
        assert child.stdout.readline() == "running\n"
        work_for(child, 0.2)
        assert interrupt(child) == (0, "interrupted\n{3.0}\n", "")


@pytest.mark.parametrize("threads", [1, 2])
def test_one_huge_convolution_stops(threads):
    with started(["-c", RUN, "convolution", "cpu", threads]) as child:
        assert child.stdout.readline() == "running\n"
        work_for(child, 0.3)
        assert interrupt(child) == (0, "interrupted\n", "")


def test_a_handler_that_raises_nothing_lets_the_run_go_on():
    handler = "import signal; signal.signal(signal.SIGINT, lambda *_: print('heard', flush=True))"
    with started(["-c", handler + RUN, "loop", "cpu", 1]) as child:
        assert child.stdout.readline() == "running\n"
        work_for(child, 0.1)
        child.send_signal(signal.SIGINT)
        assert child.stdout.readline() == "heard\n"
        work_for(child, 0.4)
        assert child.poll() is None


def test_the_compiler_ends_and_leaves_nothing(tmp_path):
    onnx.save(long_runs.many_kernels(), tmp_path / "net.onnx")
    (tmp_path / "tmp").mkdir()
    folders = {"TMPDIR": tmp_path / "tmp", "TOSMITH_CACHE": tmp_path / "cache"}
    with started(["-m", "tosmith", "bench", tmp_path / "net.onnx"], **folders) as child:
        wait_until(lambda: len(living_members(child.pid)) == 3)  # with Zig and its Clang
        assert interrupt(child)[0] == 130
        assert not living_members(child.pid)
    assert {path.name for path in tmp_path.rglob("*")} == {"net.onnx", "tmp"}


def test_waiting_for_the_tuning_record_stops(tmp_path, monkeypatch):
    monkeypatch.setenv("TOSMITH_TUNING", str(tmp_path))
    script = "import filelock, time; from tosmith.cli import main\n"
    script += "sleep = time.sleep; time.sleep = lambda s: (print('waiting', flush=True), sleep(s)); main()"
    with (
        FileLock(Record.of(Settings()).path.with_suffix(".lock")),
        started(["-c", script, "tune", "--forget"]) as child,
    ):
        assert child.stdout.readline() == "waiting\n"
        assert interrupt(child)[0] == 130


STUCK = """
import hashlib, sys, tempfile
from tosmith.cli import main
from tosmith.engines.tuning.search import Search

def stuck(search):
    search.choices["kernel"], search.tried["kernel"] = {"size": 2}, 1
    with tempfile.TemporaryDirectory():
        print("stuck", flush=True)
        hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)  # as a driver would be

Search.run = stuck
main()
"""


def test_a_command_that_is_stuck_in_foreign_code_exits_tidies_up_and_keeps_its_winners(tmp_path, monkeypatch):
    monkeypatch.setenv("TOSMITH_TUNING", str(tmp_path / "tuning"))
    onnx.save(long_runs.loop(), tmp_path / "net.onnx")
    (tmp_path / "tmp").mkdir()
    with started(["-c", STUCK, "tune", tmp_path / "net.onnx"], TMPDIR=tmp_path / "tmp") as child:
        assert child.stdout.readline() == "stuck\n"
        work_for(child, 0.1)
        status, _, err = interrupt(child)
    assert status == 130 and "note: tuning was interrupted" in err
    assert Record.of(Settings()).read()["kernel"].choice == {"size": 2}
    assert not list((tmp_path / "tmp").iterdir())


def test_a_command_that_heard_has_time_to_tidy_up():
    script = """
import time, tosmith
from tosmith.cli import main
def load(*arguments, **keywords):
    try:
        print("working", flush=True)
        time.sleep(600)
    finally:
        time.sleep(1.5)
        print("tidy")
tosmith.load = load
main()
"""
    with started(["-c", script, "convert", "net.onnx", "-o", "net.tosa"]) as child:
        assert child.stdout.readline() == "working\n"
        assert interrupt(child) == (130, "tidy\n", "")


@pytest.mark.toolchains
def test_a_command_does_not_wait_for_a_long_opencl_kernel(tmp_path):
    onnx.save(long_runs.convolution(), tmp_path / "net.onnx")
    np.savez(tmp_path / "x.npz", **long_runs.convolution_feeds())
    arguments = ["-m", "tosmith", "run", tmp_path / "net.onnx", "--input", tmp_path / "x.npz"]
    with started([*arguments, "--engine", "opencl"], POCL_MAX_PTHREAD_COUNT=1) as child:
        work_for(child, 6)
        assert interrupt(child) == (130, "", "")
