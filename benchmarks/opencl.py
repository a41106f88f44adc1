"""The opencl engine against tinygrad's OpenCL back end on the same device, and against the cpu engine.

    pip install tinygrad
    python benchmarks/opencl.py MODEL.onnx

The runtimes take turns. Each time runs from a NumPy input to a NumPy output. The cpu engine gets as many
threads as the device has compute units, which is how many PoCL starts.
"""

import argparse
import os
import statistics
import time

import numpy as np
import pyopencl

import tosmith

RUNS_IN_A_ROUND = 5


def tinygrad_runtime(path, name):
    """With its JIT, which replays the kernels without going through the graph again."""
    os.environ["DEV"] = "CL"
    from tinygrad import Device, Tensor, TinyJit
    from tinygrad.nn.onnx import OnnxRunner

    runner = OnnxRunner(path).to("CL")
    replay = TinyJit(lambda x: next(iter(runner({name: x}).values())).realize(), prune=True)
    return lambda x: replay(Tensor(x).realize()).numpy(), Device["CL"].device_name


def find_device(name):
    devices = [device for platform in pyopencl.get_platforms() for device in platform.get_devices()]
    return next(device for device in devices if device.name == name)


def tosmith_runtime(model, **settings):
    session, (name,) = tosmith.compile(model, **settings), model.inputs
    return lambda x: next(iter(session.run({name: x}).values()))


def milliseconds(runtime, x):
    start = time.perf_counter()
    runtime(x)
    return 1000 * (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a float32 ONNX model with one input of a fixed shape")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--conv", default="auto")
    parser.add_argument("--layout", default="nhwc")
    options = parser.parse_args()

    model = tosmith.load(options.model)
    ((input_name, spec),) = model.inputs.items()
    tinygrad, device_name = tinygrad_runtime(options.model, input_name)
    threads = find_device(device_name).max_compute_units
    choices = {"device": device_name, "conv": options.conv, "layout": options.layout}
    runtimes = {
        "opencl": tosmith_runtime(model, engine="opencl", **choices),
        "tinygrad": tinygrad,
        "cpu": tosmith_runtime(model, threads=threads),
    }
    rng = np.random.default_rng(0)
    for _ in range(4):  # tinygrad's JIT captures the second call, and replays from the third on
        x = rng.uniform(-1, 1, spec.shape).astype(np.float32)
        expected = runtimes["cpu"](x)
        for name in ("opencl", "tinygrad"):
            tolerance = 1e-4 * np.abs(expected).max()
            np.testing.assert_allclose(runtimes[name](x), expected, rtol=0, atol=tolerance, err_msg=name)

    rounds = {name: [] for name in runtimes}
    for _ in range(options.rounds):
        for name, runtime in runtimes.items():
            rounds[name].append(min(milliseconds(runtime, x) for _ in range(RUNS_IN_A_ROUND)))
    print(f"{device_name}, {threads} threads; the outputs agree")
    for name, times in rounds.items():
        print(f"{name:9} {statistics.median(times):8.2f} ms (median of rounds) {min(times):8.2f} ms (least)")
    for slower, faster in (("tinygrad", "opencl"), ("opencl", "cpu")):
        ratios = np.divide(rounds[slower], rounds[faster])
        print(f"{slower} ÷ {faster}: {np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})")


if __name__ == "__main__":
    main()
