"""A classifier whose accuracy plain NumPy knows, and sweeps over it."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tosmith.sweep import Result

FEATURES, CLASSES = 6, 8
QUICK = "[timing]\nwarmup = 0\nrepetitions = 3\n"


def weights(seed=0):
    return np.random.default_rng(seed).normal(size=(FEATURES, CLASSES)).astype(np.float32)


def classifier(path, seed=0, last="Identity", domain="", **saving):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["scores"]),
        helper.make_node(last, ["scores"], ["y"], domain=domain),
    ]
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, size])
        for name, size in (("x", FEATURES), ("y", CLASSES))
    )
    graph = helper.make_graph(nodes, "classifier", [x], [y], [numpy_helper.from_array(weights(seed), "w")])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("test", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path, **saving)


def dataset(folder):
    """Writes data.npz, on which `classifier` with seed 0 scores 75%, and calibration.npz."""
    x = np.random.default_rng(1).normal(size=(40, FEATURES)).astype(np.float32)
    y = (x @ weights()).argmax(axis=1)
    y[::4] = (x @ weights()).argmin(axis=1)[::4]
    np.savez(folder / "data.npz", x=x, y=y)
    np.savez(folder / "calibration.npz", x=x[:, None])
    return x, y


def sweep_file(folder, models, rest=QUICK, settings='engine = "reference"', top=""):
    entries = "".join(f'[[models]]\nfile = "{name}"\n' for name in models)
    path = folder / "sweep.toml"
    path.write_text(f"version = 1\n{top}\n{entries}[settings]\n{settings}\n{rest}", encoding="utf-8")
    return path


def plugin(folder, body):
    """`body` runs in the measuring process, whenever it loads a model that ends in test.Step."""
    (folder / "plugin.py").write_text(
        "import os, pathlib, time\nfrom tosmith.custom import converts\n\n"
        f'@converts("onnx", "test.Step")\ndef step(x):\n    {body}\n    return x\n'
    )
    return 'plugins = ["plugin.py"]'


def result(model="net", ms=1.0, **fields):
    settings = {"precision": "source", "engine": "cpu", "device": "default", "conv": "auto", "layout": "nhwc"}
    timing = {"median_ms": ms, "min_ms": 0.9 * ms, "p90_ms": 1.1 * ms, "spread": 0.01}
    others = {"tuner": "auto", "threads": 1, "status": "done", "multiply_adds": 10**6}
    return Result(model, **settings | timing | others | fields)
