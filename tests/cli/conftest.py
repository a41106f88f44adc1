import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from support.onnx_models import make_model

from tosmith.cli import main


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))

    def refused(self, *words):
        assert (self.status, self.out) == (1, "")
        message = self.err[self.err.index("error: ") :]
        for word in words:
            assert word in message


@pytest.fixture
def tosmith(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder. The first argument is split at spaces, and the others are not."""
    monkeypatch.chdir(tmp_path)

    def call(words, *more):
        with pytest.raises(SystemExit) as exit:
            main([*words.split(), *map(str, more)])
        return Done(exit.value.code, *capsys.readouterr())

    return call


@pytest.fixture
def save_model(tmp_path):
    """Writes net.onnx. By default each input is copied to an output."""

    def save(inputs, nodes=None, outputs=None, constants=None):
        outputs = outputs or [f"y{k}" for k in range(len(inputs))]
        nodes = nodes or [
            helper.make_node("Identity", [x], [y]) for x, y in zip(inputs, outputs, strict=True)
        ]
        model = make_model(nodes, inputs, outputs, constants)
        Path(tmp_path, "net.onnx").write_bytes(model.SerializeToString())
        return model

    return save


@pytest.fixture
def x(rng, tmp_path):
    """An array that is also saved as x.npy."""
    array = rng.standard_normal((2, 3), np.float32)
    np.save(tmp_path / "x.npy", array)
    return array
