import hashlib
import subprocess
import sys

import pytest
from support.sweeps import CLASSES, FEATURES, QUICK, classifier, dataset, plugin, sweep_file, weights

from tosmith import FileError
from tosmith.sweep import read_results, run_sweep
from tosmith.sweep.database import writing
from tosmith.sweep.isolation import Isolated

DATA = '[data]\ndataset = "data.npz"\ncalibration = "calibration.npz"\n'


@pytest.fixture
def jobs(monkeypatch):
    seen, measure = [], Isolated.measure
    monkeypatch.setattr(Isolated, "measure", lambda self, job: seen.append(job) or measure(self, job))
    return seen


def test_points_are_recorded_and_only_changed_ones_run_again(tmp_path, jobs):
    x, y = dataset(tmp_path)
    classifier(tmp_path / "a.onnx")
    classifier(tmp_path / "b.onnx")
    settings = 'engine = "reference"\nthreads = [1, 2]'
    file, database = sweep_file(tmp_path, ["a.onnx", "b.onnx"], QUICK + DATA, settings), tmp_path / "r.sqlite"
    a, skipped, *_ = first = run_sweep(file, database)
    assert (a.status, a.top1, a.samples, a.repetitions) == ("done", 0.75, 40, 3)
    assert a.model_sha256 == hashlib.sha256((tmp_path / "a.onnx").read_bytes()).hexdigest()
    assert a.multiply_adds == FEATURES * CLASSES and 0 < a.min_ms <= a.median_ms <= a.p90_ms
    assert a.hardware["processor"] and a.versions["tosmith"]
    assert skipped.status == "skipped" and "threads" in skipped.reason
    assert run_sweep(file, database) == first and len(jobs) == 2

    classifier(tmp_path / "b.onnx", seed=5)
    again = run_sweep(file, database)
    assert again[:2] == first[:2] and len(again) == 4 and len(jobs) == 3
    assert again[2].top1 == ((x @ weights(5)).argmax(axis=1) == y).mean()


@pytest.mark.toolchains
def test_accuracy_is_computed_once_for_each_precision(tmp_path, jobs):
    dataset(tmp_path)
    classifier(tmp_path / "a.onnx")
    settings = 'precision = ["fp32", "int8", "int16"]\nthreads = [1, 2]'
    results = run_sweep(sweep_file(tmp_path, ["a.onnx"], QUICK + DATA, settings), tmp_path / "r.sqlite")
    assert [job.with_accuracy for job in jobs] == [True, False] * 3
    assert [result.top1 for result in results] == pytest.approx([0.75] * 6, abs=0.051)
    assert results[2].weight_bytes != results[0].weight_bytes


@pytest.mark.toolchains
@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("raise ValueError('no')", "ValueError"),
        ("print('last words', flush=True); os.kill(os.getpid(), 9)", "signal 9 (Killed): last words"),
        ("time.sleep(600)", "no result after 12 s"),
    ],
)
def test_a_failing_point_is_recorded_and_the_rest_go_on(tmp_path, body, reason):
    cure = tmp_path / "cure"
    classifier(tmp_path / "bad.onnx", last="Step", domain="test")
    classifier(tmp_path / "good.onnx")
    top = plugin(tmp_path, f"if not os.path.exists({str(cure)!r}): {body}")
    file = sweep_file(tmp_path, ["bad.onnx", "good.onnx"], QUICK + "timeout = 12", top=top)
    bad, good = run_sweep(file, tmp_path / "r.sqlite")
    assert (bad.status, good.status) == ("failed", "done") and reason in bad.reason
    cure.touch()
    assert run_sweep(file, tmp_path / "r.sqlite") == [bad, good]
    cured, same = run_sweep(file, tmp_path / "r.sqlite", retry_failed=True)
    assert (cured.status, cured.reason, same) == ("done", None, good)


def test_a_killed_sweep_resumes(tmp_path, jobs):
    cure, database = tmp_path / "cure", tmp_path / "sweep.sqlite"
    classifier(tmp_path / "a.onnx")
    classifier(tmp_path / "slow.onnx", last="Step", domain="test")
    top = plugin(tmp_path, f"if not os.path.exists({str(cure)!r}): time.sleep(600)")
    file = sweep_file(tmp_path, ["a.onnx", "slow.onnx"], top=top)
    with subprocess.Popen([sys.executable, "-m", "tosmith", "sweep", file], stdout=subprocess.PIPE) as sweep:
        try:
            assert sweep.stdout.readline().startswith(b"[1/2] a.onnx")
            with pytest.raises(FileError, match="another sweep is writing"):
                run_sweep(file, database)
        finally:
            sweep.kill()
    done, pending = read_results(database)
    assert (done.status, pending.status) == ("done", "pending")
    cure.touch()
    same, resumed = run_sweep(file, database)
    assert (same, resumed.status, len(jobs)) == (done, "done", 1)


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("some text " * 50)
    with pytest.raises(FileError, match="not a database"), writing(tmp_path / "notes"):
        pass
    assert (tmp_path / "notes").read_text() == "some text " * 50
