"""From C to a shared library, with Clang from the `ziglang` wheel and a cache on disk."""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from tosmith import files
from tosmith.engines import caching
from tosmith.engines.cpu.target import Target
from tosmith.errors import ExecutionError

# With contraction "on", only a product and a sum in one expression fuse, which is in our hands.
FLAGS = (
    "-O2",
    "-g0",
    "-std=gnu11",
    "-fwrapv",
    "-ffp-contract=on",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-w",
)
# The code is vectorised already. It links no libc: building one takes a minute, and the process has one.
_LIBRARY_FLAGS = (
    "-fno-vectorize",
    "-fno-stack-protector",
    "-fvisibility=hidden",
    "-fPIC",
    "-shared",
    "-nostdlib",
)


def _zig() -> Path:
    spec = find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise ExecutionError("the cpu engine's compiler is missing; install it with: pip install ziglang")
    return Path(spec.origin).with_name("zig")


def compiler_name() -> str:
    from importlib.metadata import version

    return f"zig {version('ziglang')}"


def run_zig(arguments: Sequence[str], folder: Path, libc_cache: Path | None = None) -> None:
    """Zig keeps a copy of every object that it builds, so it gets a cache that lasts only for libc."""
    with tempfile.TemporaryDirectory(prefix="tosmith-") as passing:
        caches = {"ZIG_LOCAL_CACHE_DIR": passing, "ZIG_GLOBAL_CACHE_DIR": str(libc_cache or passing)}
        done = subprocess.run(
            [str(_zig()), *arguments],
            cwd=folder, env={**os.environ, **caches}, capture_output=True, text=True, errors="replace",
        )  # fmt: skip
    if done.returncode:
        raise ExecutionError(f"the C compiler failed with status {done.returncode}:\n{done.stderr[:2000]}")


def compile_c(source: str, target: Target, flags: Sequence[str]) -> bytes:
    try:
        with tempfile.TemporaryDirectory(prefix="tosmith-") as folder:
            Path(folder, "model.c").write_text(source)
            command = ["cc", "-target", f"{target.architecture}-linux-gnu", f"-mcpu={target.cpu}"]
            run_zig([*command, *FLAGS, *flags, "model.c", "-o", "model.out"], Path(folder))
            return Path(folder, "model.out").read_bytes()
    except OSError as error:
        raise ExecutionError(f"cannot compile the model: {error}") from None


def load_library(source: str, target: Target) -> ctypes.CDLL:
    identity = (source, target.architecture, target.cpu, FLAGS, _LIBRARY_FLAGS, _zig().stat().st_size)
    entry = caching.entry_for(identity, ".so")
    if caching.read(entry):  # the loader ignores the digest at its end
        return _open(entry)
    library = compile_c(source, target, _LIBRARY_FLAGS)
    if caching.write(entry, library):
        return _open(entry)
    with tempfile.TemporaryDirectory(prefix="tosmith-") as folder:
        files.write_bytes(Path(folder, entry.name), library)
        return _open(Path(folder, entry.name))


def _open(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise ExecutionError(
            f"cannot load the compiled model: {error}\n  set TOSMITH_CACHE to a folder that allows programs"
        ) from None
