"""Installs each extra alone, from a wheel into a new environment, and uses it.

    python tests/suites/extras.py [EXTRA...]

`opencl` and `vulkan` need the drivers that scripts/test-toolchains installs.
"""

import sys
import tempfile
import tomllib
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import installing

KERAS = "import keras; keras.Sequential([keras.Input([3]), keras.layers.ReLU()]).save('net.keras')"
TORCH = (
    "import torch; torch.export.save(torch.export.export(torch.nn.ReLU(), (torch.ones(1, 3),)), 'net.pt2')"
)
DASK = """
import pathlib, distributed
from tosmith import sweep
pathlib.Path("nets.toml").write_text('version = 1\\n[[models]]\\nfile = "net.onnx"\\n')
local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
with distributed.LocalCluster(n_workers=1, processes=False, resources={"host": 1}, **local) as cluster:
    (result,) = sweep.run_sweep("nets.toml", "nets.sqlite", scheduler=cluster.scheduler_address)
assert result.status == "done", result
"""
VULKAN = "from tosmith.scenario.vulkan import Device\nwith Device(): pass"


def python(stranger, code):
    done = stranger.attempt("python", "-c", code)
    assert done.returncode == 0, done.stderr


def verify(stranger):
    stranger.tosmith("verify net.onnx")
    stranger.tosmith("verify net.tflite")


def tensorflow(stranger):
    python(stranger, KERAS)
    stranger.assert_runs("net.keras")
    stranger.tosmith("verify net.pbtxt")


def torch(stranger):
    python(stranger, TORCH)
    stranger.assert_runs("net.pt2")
    stranger.tosmith("verify net.pt2")


def vgf(stranger):
    stranger.tosmith("convert net.onnx -o net.vgf")
    stranger.assert_runs("net.vgf")


USES = {
    "verify": verify,
    "tensorflow": tensorflow,
    "torch": torch,
    "vgf": vgf,
    "opencl": lambda stranger: stranger.assert_runs("net.onnx", "--engine opencl", with_system=True),
    "dask": lambda stranger: python(stranger, DASK),
    "vulkan": lambda stranger: python(stranger, VULKAN),
}


def main():
    project = tomllib.loads((installing.ROOT / "pyproject.toml").read_text())["project"]
    for extra in sys.argv[1:] or [name for name in project["optional-dependencies"] if name != "dev"]:
        with tempfile.TemporaryDirectory() as folder:
            wheel = installing.wheel(installing.ROOT, Path(folder))
            stranger = installing.Stranger(Path(folder, "home"))
            stranger.install(f"{wheel}[{extra}]")
            USES[extra](stranger)
        print(f"{extra}: installs alone, and works", flush=True)


if __name__ == "__main__":
    main()
