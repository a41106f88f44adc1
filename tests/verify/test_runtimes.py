"""What the source's runtime does wrong reaches the user as a message."""

import os
import signal

import numpy as np
import pytest
from support.onnx_models import single
from support.tflite_models import single_op

import tosmith
from tosmith.verify import Verifier
from tosmith.verify.runtimes import litert, onnx_runtime
from tosmith.verify.runtimes.isolation import isolated

X = np.float32([1, 2])


def crash(*arguments):
    os.write(2, b"raw text")
    os.kill(os.getpid(), signal.SIGKILL)  # which leaves no core file


@pytest.mark.parametrize("runtime", [litert, onnx_runtime])
@pytest.mark.parametrize(("start", "act"), [(crash, "load"), (lambda part, wanted: crash, "run")])
def test_a_crash_is_explained(runtime, start, act, tmp_path, monkeypatch, capfd):
    source, _ = single_op(tmp_path, "NEG", X) if runtime is litert else single("Neg", X)
    monkeypatch.setattr(runtime, "start", start)
    with pytest.raises(tosmith.ExecutionError, match=rf"(?s)cannot {act} the source.*crashed \(killed"):
        Verifier(source).check(engine="reference")
    assert capfd.readouterr() == ("", "")


def test_an_error_comes_without_the_runtimes_own_source_lines():
    model, _ = single("Neg", X)
    model.ir_version = 99
    with pytest.raises(tosmith.ExecutionError, match="ONNX Runtime says: Unsupported model IR version: 99"):
        Verifier(model).check(engine="reference")


def test_an_interruption_ends_the_child():
    def waiting():
        yield os.getpid()
        signal.pause()

    items = isolated(waiting())
    child = next(items)
    with pytest.raises(KeyboardInterrupt):
        items.throw(KeyboardInterrupt)
    with pytest.raises(ChildProcessError):
        os.waitpid(child, os.WNOHANG)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"inputs": [{"other": X}]}, "no input 'other'"),
        ({"inputs": [{"x0": X[:1]}]}, r"float32\[2\]"),
        ({"seed": -1}, "seed must not be negative"),
    ],
)
def test_wrong_arguments_never_reach_the_runtime(arguments, message):
    with pytest.raises(tosmith.InputError, match=message):
        Verifier(single("Neg", X)[0]).check(**arguments)
