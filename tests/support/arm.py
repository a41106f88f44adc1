"""Arm's tosa-tools as judges. Each runs in a child process, because they abort on some faults."""

import os
import pickle
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np

_TARGET = (
    "specification_version=1.0 level=8k profiles=pro_int,pro_fp "
    "extensions=int16,int4,bf16,fp8e4m3,fp8e5m2,fft,variable,controlflow,doubleround,inexactround"
)
# The reference model takes only NumPy's own types, and looks at nothing but their bytes.
_STAND_INS = {"uint8": np.int8, "bfloat16": np.int16, "float8_e4m3fn": np.int8, "float8_e5m2": np.int8}
_RUNNER = """
import pickle, sys
from tosa_tools import tosa_reference_model as model

with open(sys.argv[1], "rb") as file:
    graph, arrays = pickle.load(file)
outputs, status = model.run(graph, arrays, tosa_level="EIGHTK")
if status != model.GraphStatus.TOSA_VALID:
    sys.exit(str(status))
with open(sys.argv[1], "wb") as file:
    pickle.dump(outputs, file)
"""


class Refused(AssertionError):
    """One of Arm's tools does not accept a file."""


def tool(name):
    return Path(metadata.distribution("tosa-tools").locate_file(f"tosa_tools/bin/{name}"))


def call(*command):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", timeout=300)
    if done.returncode:
        lines = [line[:400] for line in (done.stderr + done.stdout).splitlines()[:12]]
        raise Refused("\n".join([f"{Path(command[0]).name} exits with {done.returncode}", *lines]))
    return done.stdout


def validate(path):
    """Raise `Refused` unless a .tosa file is pure TOSA 1.0 at level 8K. Returns it as MLIR text."""
    mlir = Path(path).with_suffix(".arm.mlir")
    call(tool("tosa-translate"), "--deserialize", path, "-o", mlir)
    validate_mlir(mlir)
    return mlir.read_text(encoding="utf-8")


def validate_mlir(path):
    strictly = [f"--tosa-attach-target={_TARGET}", "--tosa-validate=strict-op-spec-alignment"]
    call(tool("tosa-opt"), path, *strictly, "-o", os.devnull)


def run_reference_model(path, arrays):
    """The outputs of a .tosa file, in its order and types. Inputs go as the file carries them.

    Outputs of bfloat16 and float8 come as raw elements, to `.view`. Those of int4 and int48 come empty.
    """
    exchange = Path(path).with_suffix(".arm.pickle")
    arrays = [np.array(x, order="C").view(_STAND_INS.get(x.dtype.name, x.dtype)) for x in arrays]
    exchange.write_bytes(pickle.dumps((Path(path).read_bytes(), arrays)))
    call(sys.executable, "-c", _RUNNER, exchange)
    return pickle.loads(exchange.read_bytes())
