"""Prints how much more this process holds after long use than after a short one.

python -m support.endurance inferences|sessions KIND THREADS [keep]
"""

import gc
import itertools
import json
import os
import sys
from pathlib import Path

import numpy as np

import tosmith
from support.onnx_graphs import parse

_WIDTHS = (16, 24, 32, 40)  # each has a build of its own


def holdings():
    gc.collect()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    mappings = Path("/proc/self/maps").read_text().splitlines()
    return {
        "bytes": resident,
        "threads": len(os.listdir("/proc/self/task")),
        "files": len(os.listdir("/proc/self/fd")),
        "mappings": len(mappings),
    }


def session_and_feeds(kind, threads, rows, width):
    """With 256 rows, its product is worth sharing between threads."""
    proto = parse(f"g (float[N,64] x, float[64,{width}] w) => (float[N,{width}] y) {{ y = MatMul(x, w) }}")
    feeds = {"x": np.ones((rows, 64), np.float32), "w": np.ones((64, width), np.float32)}
    if kind == "jit":
        return tosmith.jit(proto, threads=threads), feeds
    return tosmith.compile(tosmith.load(proto, shapes={"x": (rows, 64)}), kind, threads), feeds


def inferences(kind, threads):
    session, feeds = session_and_feeds(kind, threads, 128 if threads > 1 else 1, 16)
    while True:
        yield session.run(feeds)


def sessions(kind, threads):
    for width in itertools.cycle(_WIDTHS):
        session, feeds = session_and_feeds(kind, threads, 256, width)
        assert (session.run(feeds)["y"] == 64).all()
        yield session


def growth(uses, count, kept):
    def use(times):
        for each in itertools.islice(uses, times):
            if kept is not None:
                kept.append(each)

    use(count // 10)
    before = holdings()
    use(count)
    return {name: amount - before[name] for name, amount in holdings().items()}


if __name__ == "__main__":
    task, kind, threads, *keeps = sys.argv[1:]
    make, count = {"inferences": (inferences, 100_000), "sessions": (sessions, 200)}[task]
    print(json.dumps(growth(make(kind, int(threads)), count, [] if keeps else None)))
