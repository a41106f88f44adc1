import json

import numpy as np
import pytest
from support.scenarios import save_doubler

RUN = "scenario run --scenario s.json --engine reference"


@pytest.fixture
def finished(tosmith, tmp_path):
    save_doubler(tmp_path / "m.vgf", (4,))
    np.save("x.npy", np.arange(4, dtype=np.float32))
    assert tosmith("scenario template m.vgf --input x.npy --output y.npy -o s.json").out == "wrote s.json\n"


def test_a_template_is_printed_or_says_what_to_replace(tosmith, finished, tmp_path):
    printed = tosmith("scenario template m.vgf").json
    assert "replace TEMPLATE_PATH_TENSOR_INPUT_0, " in tosmith("scenario template m.vgf -o s.json").err
    assert json.loads((tmp_path / "s.json").read_text()) == printed
    tosmith(RUN).refused("2 faults", "resources[1].tensor.src: the template's placeholder")


def test_a_run_reports_its_files_and_timings(tosmith, finished, tmp_path):
    done = tosmith(RUN, "--output", "out", "--repeat", 2, "--json", "--perf-counters-dump-path", "c.json")
    assert done.json["outputs"] == {"output_0_ref": "out/y.npy"}
    assert [timing["iteration"] for timing in done.json["timings"]] == [1, 2]
    assert np.load("out/y.npy").tolist() == [1, 3, 5, 7]
    assert json.loads((tmp_path / "c.json").read_text())["Time to Inference"] > 0


@pytest.mark.parametrize(
    ("level", "out", "notes"), [("error", "", 0), ("info", "wrote y.npy\n", 1), ("debug", "wrote y.npy\n", 2)]
)
def test_the_log_level_says_how_much_is_printed(tosmith, finished, level, out, notes):
    done = tosmith(RUN, "--log-level", level, "--pipeline-caching")
    assert (done.status, done.out, done.err.count("note: ")) == (0, out, notes)


def test_a_flag_that_cannot_be_honoured_is_refused(tosmith, finished):
    tosmith(RUN, "--session-memory-dump-dir", ".").refused("--session-memory-dump-dir is not supported")


def test_a_dump_never_replaces_the_scenario(tosmith, finished):
    tosmith(RUN, "--profiling-dump-path", "s.json").refused("would replace")
