"""Time and memory to convert and save chains of 2,000 and 20,000 ONNX nodes, each in a process of its own."""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import tosmith

SIZES = (2_000, 20_000)


def chain(count):
    """Residual blocks, in reverse order: the sorting, the transposes and the folding all have work to do."""
    rng = np.random.default_rng(0)
    nodes, weights, x = [], [], "x"
    for k in range(count // 4):
        for name, shape in ((f"w{k}", (4, 4, 1, 1)), (f"s{k}", (4, 1, 1))):
            weights.append(numpy_helper.from_array(rng.standard_normal(shape, np.float32), name))
        nodes += [
            helper.make_node("Conv", [x, f"w{k}"], [f"a{k}"]),
            helper.make_node("Mul", [f"a{k}", f"s{k}"], [f"b{k}"]),
            helper.make_node("Tanh", [f"b{k}"], [f"c{k}"]),
            helper.make_node("Add", [f"c{k}", x], [x := f"d{k}"]),
        ]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, 4, 8, 8))] for name in ("x", x)]
    graph = helper.make_graph(nodes[::-1], "chain", *ends, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def measure(count):
    """Seconds of processor time, and MB beyond those of a process that has converted a tiny model."""
    with tempfile.TemporaryDirectory() as folder:
        tosmith.load(chain(4)).save(Path(folder, "warm.tosa"))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        source = chain(count)
        start = time.process_time()
        tosmith.load(source).save(Path(folder, "chain.tosa"))
        return time.process_time() - start, (
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        ) / 1024


if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        results = list(pool.map(measure, SIZES))
    for count, (seconds, memory) in zip(SIZES, results, strict=True):
        print(f"{count:6,} nodes {seconds:6.2f} s {memory:6.0f} MB")
    print("ratio        {:6.1f}   {:6.1f}".format(*np.divide(results[1], results[0])))
