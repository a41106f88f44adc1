"""The runner's reader and writer of .npy files, built by GCC with its sanitizers."""

import io
import random
import subprocess
from unittest.mock import patch

import ml_dtypes
import numpy as np
import pytest
from fuzz.data import mutate_npy
from onnx.helper import make_node
from support.onnx_models import make_model

import tosmith
from tosmith.deploy import bundle

pytestmark = pytest.mark.toolchains

CASES = 300
SHAPE = (2, 3, 4)
VALUES = np.arange(24).reshape(SHAPE)
TYPES = [np.float32, np.float64, np.int8, np.uint8, np.int64, np.float16, ml_dtypes.float8_e5m2]
NAME = 'a "*/ %s%n ??/ \\ $(touch x) é\n#error \0'


class Runner:
    """Its model copies an input of each of `TYPES` to an output."""

    def __init__(self, folder):
        self.folder = folder
        self.sound = [saved(VALUES.astype(dtype)) for dtype in TYPES]

    def call(self, *words):
        options = {"ASAN_OPTIONS": "detect_leaks=0:exitcode=99", "UBSAN_OPTIONS": "exitcode=99"}
        done = subprocess.run(["net/run", *words], cwd=self.folder, env=options, capture_output=True)
        assert done.returncode in (0, 1), done.stderr
        return done.stderr.decode()

    def paths(self, dtype, content):
        for k, sound in enumerate(self.sound):
            (self.folder / f"in{k}").write_bytes(content if TYPES[k] is dtype else sound)
        return [f"{side}{k}" for side in ("in", "out") for k in range(len(TYPES))]

    def copy(self, dtype, content):
        """The output, or the error."""
        return self.call(*self.paths(dtype, content)) or np.load(self.folder / f"out{TYPES.index(dtype)}")


def saved(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runner")
    names = [f"{k}{NAME}" for k in range(len(TYPES))]
    source = make_model(
        [make_node("Identity", [name], [f"copy {name}"]) for name in names],
        {name: VALUES.astype(dtype) for name, dtype in zip(names, TYPES, strict=True)},
        [f"copy {name}" for name in names],
        opset=21,
    )
    with patch.object(bundle, "build"):
        bundle.write_bundle(tosmith.load(source), folder / "net", "x86_64-linux")
    flags = "-O1 -g -Wall -Werror -fsanitize=address,undefined -fno-sanitize-recover=all"
    subprocess.run(["make", "CC=gcc", f"CFLAGS={flags}"], cwd=folder / "net", check=True)
    assert not (folder / "net" / "x").exists()
    return Runner(folder)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("wanted", "given"),
    [
        *((np.float32, given) for given in ("<f4", ">f4", "<f8", ">f8")),
        *((np.int8, given) for given in ("i1", "<i8", ">i2")),
        *((np.int64, given) for given in ("i1", ">i8", "<i4")),
        (np.float64, ">f4"),
        (np.float16, ">f2"),
        (np.uint8, ">i4"),
    ],
)
def test_any_order_and_width_gives_numpys_values(runner, rng, wanted, given, order):
    values = np.array(rng.uniform(0 if wanted is np.uint8 else -128, 127, SHAPE), given, order=order)
    np.testing.assert_array_equal(runner.copy(wanted, saved(values)), values.astype(wanted), strict=True)


@pytest.mark.parametrize(
    ("wanted", "value"),
    [
        (np.int8, np.int16(128)),
        (np.int8, np.int64(-129)),
        (np.int8, np.int64(-(2**63))),
        (np.uint8, np.int8(-1)),
        (np.uint8, np.uint16(256)),
        (np.int64, np.uint64(2**63)),
        (np.float32, np.float64(-1e39)),
    ],
)
def test_what_does_not_fit_is_refused_and_never_wrapped(runner, wanted, value):
    message = runner.copy(wanted, saved(np.full(SHAPE, value)))
    assert f"cannot hold the value {value}" in message and repr(NAME)[1:] in message


def test_numpy_loads_float8(runner):
    values = VALUES.astype(ml_dtypes.float8_e5m2)
    for content in (saved(values), saved(values.view("V1"))):
        assert runner.copy(ml_dtypes.float8_e5m2, content).tobytes() == values.tobytes()


def test_a_list_from_windows(runner):
    line = "\t".join(runner.paths(np.float32, saved(np.ones(SHAPE))))
    (runner.folder / "list").write_bytes(f"\ufeff{line}\r\n \r\n\r\n".encode())
    assert runner.call("--list", "list") == ""
    assert np.load(runner.folder / "out0").tolist() == np.ones(SHAPE).tolist()


def test_a_damaged_file_is_refused_or_read(runner):
    accepted = 0
    for case in range(CASES):
        rng = random.Random(case)
        dtype = rng.choice(TYPES[:5])
        content = mutate_npy(saved(np.array(VALUES, dtype, order=rng.choice("CF"))), rng)
        result = runner.copy(dtype, content)
        assert not isinstance(result, str) or result.startswith("error: ")
        accepted += not isinstance(result, str)
    assert 0 < accepted < CASES
