"""Tuning records: stored or imported, and then compiled with. None may change an answer."""

import json
import os
import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

from support.engines import Case
from support.fuzzing import Parser
from support.mutations import mutate_json
from support.random_graphs import model_of

import tosmith
from tosmith import bench, ops
from tosmith.engines import cpu
from tosmith.engines.choosing import Chooser, fields_of
from tosmith.engines.settings import Settings
from tosmith.engines.tuning.records import Entry, Record


@cache
def network():
    case, same = Case(), {"strides": (1, 1), "pads": [(1, 1)] * 2}
    x = ops.conv(case.input(1, 5, 7, 3), case.weights(9, 3, 3, 3), **same)
    case.expect(ops.conv(x, case.weights(9, 3, 3, 1), groups=9, **same))
    return case


@cache
def offers():
    """By key, what the engine offers under each method of convolution."""
    found = {}
    for conv in ("auto", "gemm", "winograd"):
        cpu.build(network().graph, Settings(conv=conv), chooser := Chooser())
        found |= {key: list(map(fields_of, each.candidates())) for key, each in chooser.decisions.items()}
    return found


def sound_files(folder):
    os.environ |= {"TOSMITH_CACHE": str(folder.with_name("cache")), "TOSMITH_TUNING": str(folder / "tuning")}
    record, paths = Record.of(Settings()), [folder / f"{k}.json" for k in range(3)]
    for k, path in enumerate(paths):
        with record.editing() as entries:
            entries |= {key: Entry(each[k % len(each)], k) for key, each in offers().items()}
        record.export(path)
    return paths


def mutate(data, rng):
    """Also a choice that is valid for another kernel, or one that is off by a little."""
    if rng.random() < 0.7:
        return mutate_json(data, rng)
    content = json.loads(data)
    choice = dict(rng.choice(rng.choice(list(offers().values()))))
    if isinstance(choice[name := rng.choice(list(choice))], int):
        choice[name] += rng.choice([-1, 0, 1, 0.0, 16])
    alike = [entry for entry in content["kernels"].values() if name in entry["choice"]]
    rng.choice(alike)["choice"] = choice
    return json.dumps(content).encode()


def run_network():
    case = network()
    case.compare(list(tosmith.compile(model_of(case.graph)).run({"in0": case.arrays[0]}).values()))


def use(path):
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, TOSMITH_TUNING=folder):
        Record.of(Settings()).path.write_bytes(path.read_bytes())
        run_network()
        bench.forget_tuning()
        bench.import_tuning(path)
        run_network()
        bench.export_tuning(Path(folder, "exported.json"))
        bench.import_tuning(Path(folder, "exported.json"))


PARSERS = {"tuning": Parser(sound_files, use, mutate, quick_cases=80)}
