"""Running a bundle's runner, here or under qemu."""

import subprocess

import numpy as np

from tosmith.ir import TensorSpec
from tosmith.model import Model

QEMU = {
    "x86_64-linux": [],
    "aarch64-linux": ["qemu-aarch64"],
    "aarch64-android": ["qemu-aarch64"],
    "armv7-linux": ["qemu-arm"],
}


def model_of(graph):
    def specs(values):
        return {name: TensorSpec(x.type.dtype.numpy, x.type.shape) for name, x in values.items()}

    return Model(graph, specs(graph.inputs), specs(graph.outputs))


def call(bundle, *words, core=None, env=None):
    emulator = [*(QEMU[bundle.triple] or ["qemu-x86_64"]), "-cpu", core] if core else QEMU[bundle.triple]
    command = [*emulator, bundle.folder / "run", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, cwd=bundle.folder.parent, env=env)


def run(bundle, model, arrays, *options, core=None):
    """The outputs, in order."""
    inputs = [bundle.folder.parent / f"in{k}.npy" for k in range(len(arrays))]
    outputs = [bundle.folder.parent / f"out{k}.npy" for k in range(len(model.outputs))]
    for path, array in zip(inputs, arrays, strict=True):
        np.save(path, array)
    done = call(bundle, *options, *inputs, *outputs, core=core)
    assert done.returncode == 0, done.stderr
    return [np.load(path) for path in outputs]
