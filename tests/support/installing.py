"""tosmith as a stranger gets it: in a new environment, away from the checkout, with no compiler on PATH."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

from support.onnx_models import single
from support.tflite_models import single_op

ROOT = Path(__file__).parents[2]
X = np.array([[-1.5, 0, 2]], np.float32)
_GRAPH_DEF = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: 1 } dim { size: 3 } } } } }
node { name: "y" op: "Relu" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
"""


def succeed(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def repository(folder):
    """A git repository of the working tree, so that uncommitted changes are tested too."""
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], [*author, "commit", "--message", "tosmith"]):
        succeed("git", *words, cwd=folder)
    return folder


def wheel(source, folder):
    succeed(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source)
    return next(folder.glob("tosmith-*.whl"))


class Stranger:
    """Has a home folder, with an environment and three models that compute max(X, 0)."""

    def __init__(self, home):
        self.home, self.bin = home, home / "env" / "bin"
        succeed(sys.executable, "-m", "venv", self.bin.parent)
        np.save(home / "x.npy", X)
        onnx.save(single("Relu", X)[0], home / "net.onnx")
        Path(single_op(home, "RELU", X)[0]).rename(home / "net.tflite")
        (home / "net.pbtxt").write_text(_GRAPH_DEF)

    def install(self, *words):
        succeed(self.bin / "python", "-m", "pip", "install", "--quiet", "--no-compile", *words)
        succeed(self.bin / "python", "-m", "pip", "check")

    def attempt(self, program, *words, path=None):
        environment = {"HOME": str(self.home), "LANG": "C.UTF-8", "PATH": path or str(self.bin)}
        command = [self.bin / program, *words]
        return subprocess.run(command, cwd=self.home, env=environment, capture_output=True, text=True)

    def tosmith(self, words, *, with_system=False):
        """`with_system` adds the usual PATH, which drivers need for their own tools."""
        done = self.attempt("tosmith", *words.split(), path=os.defpath if with_system else None)
        assert done.returncode == 0, done.stderr
        return done

    def assert_runs(self, model, flags="", **options):
        self.tosmith(f"run {model} --input x.npy -o y.npy {flags}", **options)
        np.testing.assert_array_equal(np.load(self.home / "y.npy"), np.maximum(X, 0))
        (self.home / "y.npy").unlink()
