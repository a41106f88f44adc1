import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.engines import Case
from support.random_graphs import model_of

import tosmith
from tosmith import ops
from tosmith.engines.cpu import toolchain
from tosmith.ir import DType, Graph, Layer, Origin, TensorType, coming_from, constant, placeholder, tosa


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOSMITH_CACHE", str(tmp_path / "my cäche"))
    return tmp_path / "my cäche"


def product(name="layer"):
    case = Case()
    with coming_from(Origin((Layer(name, "MatMul"),))):
        case.expect(ops.matmul(case.input(512, 64), case.weights(64, 96)))
    return case


def test_a_second_build_comes_from_the_cache(cache, monkeypatch):
    product().check()
    monkeypatch.setattr(toolchain, "compile_c", None)
    product().check()
    assert len(list(cache.iterdir())) == 1


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: data[::-1]]
)
def test_a_damaged_entry_is_built_again(cache, damage):
    product().check()
    gc.collect()
    (entry,) = cache.iterdir()
    content = entry.read_bytes()
    entry.unlink()
    entry.write_bytes(damage(content))
    product().check()


def test_an_unwritable_cache_warns_and_still_runs(cache):
    cache.write_text("a file where the folder should be")
    with pytest.warns(UserWarning, match="set TOSMITH_CACHE"):
        product().check()


def test_two_processes_share_a_cold_cache(cache):
    script = "from support.kernel_cases import control_flow; control_flow().check()"
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    processes = [subprocess.Popen([sys.executable, "-c", script], env=environment) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert [entry.suffix for entry in cache.iterdir()] == [".so"]


@pytest.mark.parametrize(
    "name", ["*/ #error /*", "a\n#error\n", "ends in \\", "*??/\n/", "*\\\n/ #error", "é\0"]
)
def test_a_layer_name_stays_a_comment(name):
    product(name).check()


def test_dropping_a_session_ends_its_threads():
    case = product()
    session = tosmith.compile(model_of(case.graph), threads=4)
    before = set(os.listdir("/proc/self/task"))
    session.run({"in0": case.arrays[0]})
    workers = set(os.listdir("/proc/self/task")) - before
    assert len(workers) == 3
    del session
    gc.collect()
    assert not workers & set(os.listdir("/proc/self/task"))


def test_an_endless_loop_is_an_error_that_names_its_layer():
    case, flag = Case(), placeholder(TensorType(DType.BOOL, ()))
    loop = {
        "cond_graph": Graph.of([flag], [constant(True)]),
        "body_graph": Graph.of([flag], [tosa.LOGICAL_NOT(flag)]),
    }
    with coming_from(Origin((Layer("forever", "Loop"),))):
        case.expect(tosa.WHILE_LOOP(case.given(np.True_), **loop))
    with pytest.raises(tosmith.ExecutionError, match="Loop 'forever': the loop has not ended"):
        case.run()
