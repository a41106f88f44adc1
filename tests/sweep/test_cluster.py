import os
import signal
import sqlite3
from contextlib import closing

import pytest
from support.sweeps import QUICK, classifier, dataset, plugin, sweep_file

from tosmith import InputError
from tosmith.sweep import run_sweep

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.toolchains


@pytest.fixture
def cluster(tmp_path):
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        resources={"host": 1},
        local_directory=str(tmp_path / "workers"),
        memory_limit=0,
    ) as started:
        yield started


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_every_point_is_recorded_once_though_a_worker_is_lost(tmp_path, cluster, ending):
    folder, marker = tmp_path / "client", tmp_path / "lost"
    folder.mkdir()
    dataset(folder)
    names = [f"{k}.onnx" for k in range(8)]
    for name in names:
        classifier(folder / name)
    classifier(folder / names[4], last="Step", domain="test")
    workers = [nanny.pid for nanny in cluster.workers.values()]
    # The first time that this point runs, it ends the worker under it: one of the two started above.
    top = plugin(
        folder,
        f"if not os.path.exists({str(marker)!r}) and os.getppid() in {workers}: "
        f"pathlib.Path({str(marker)!r}).touch(); os.kill(os.getppid(), {int(ending)}); time.sleep(600)",
    )
    file, told = sweep_file(folder, names, QUICK + '[data]\ndataset = "data.npz"', top=top), []

    def progress(count, due, label, outcome):
        told.append(label)
        if count == 1:  # from here on, only the workers' copies exist
            os.rename(folder, tmp_path / "moved")

    results = run_sweep(file, tmp_path / "r.sqlite", scheduler=cluster.scheduler_address, progress=progress)
    assert marker.exists()
    assert [(r.model, r.status, r.top1) for r in results] == [(name, "done", 0.75) for name in names]
    assert sorted(told) == [result.label for result in results]
    with closing(sqlite3.connect(tmp_path / "r.sqlite")) as connection:
        assert connection.execute("SELECT count(*) FROM points").fetchone() == (8,)


def test_a_worker_times_one_point_at_a_time_and_a_missing_resource_is_named(tmp_path, cluster):
    dataset(tmp_path)
    names = [f"{k}.onnx" for k in range(4)]
    for seed, name in enumerate(names):
        classifier(tmp_path / name, seed, last="Step", domain="test")
    busy = f"pathlib.Path({str(tmp_path)!r}, f'busy-{{os.getppid()}}')"
    top = plugin(tmp_path, f"{busy}.mkdir(); time.sleep(0.3); {busy}.rmdir()")
    address = cluster.scheduler_address
    results = run_sweep(sweep_file(tmp_path, names, top=top), tmp_path / "r.sqlite", scheduler=address)
    assert [result.status for result in results] == ["done"] * 4
    assert not list((tmp_path / "workers").rglob("*.onnx"))

    file = sweep_file(tmp_path, names, settings='device = "adb://absent"')
    with pytest.raises(InputError, match='--resources "adb://absent=1"'):
        run_sweep(file, tmp_path / "r.sqlite", scheduler=address)
