"""CPU time to write and build a graph of 5,000 nodes, with tosmith.author and with Spox.

python benchmarks/authoring.py
"""

import sys
import time

import numpy as np
import spox
import spox.opset.ai.onnx.v17

from tosmith import author

NODES = 5000
ROUNDS = 3


def seconds(library, op):
    start = time.process_time()
    x = y = library.argument(library.Tensor(np.float32, ("N", 8)))
    weights = op.const(np.eye(8, dtype=np.float32))
    for _ in range(NODES // 5):
        y = op.softmax(op.add(op.relu(op.matmul(y, weights)), op.neg(x)), axis=1)
    model = library.build({"x": x}, {"y": y})
    assert len(model.graph.node) >= NODES
    return time.process_time() - start


if __name__ == "__main__":
    sys.setrecursionlimit(10 * NODES)  # for Spox
    rounds = [
        (seconds(author, author.opset(17)), seconds(spox, spox.opset.ai.onnx.v17)) for _ in range(ROUNDS)
    ]
    ours, theirs = np.min(rounds, axis=0)
    print(f"tosmith.author {ours:.2f} s, Spox {theirs:.2f} s: {ours / theirs:.2f} of Spox's time")
