"""From C to a shared library, with Clang from the `ziglang` wheel and a cache on disk."""

import ctypes
import hashlib
import os
import subprocess
import tempfile
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import platformdirs

from tosmith import files
from tosmith.engines.cpu.target import Target
from tosmith.errors import ExecutionError, FileError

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
_DIGEST_SIZE = hashlib.sha256().digest_size


def cache_folder() -> Path:
    return Path(os.environ.get("TOSMITH_CACHE") or platformdirs.user_cache_dir("tosmith")).absolute()


def _zig() -> Path:
    spec = find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise ExecutionError("the cpu engine's compiler is missing; install it with: pip install ziglang")
    return Path(spec.origin).with_name("zig")


def compile_c(source: str, target: Target, flags: Sequence[str]) -> bytes:
    try:
        with tempfile.TemporaryDirectory(prefix="tosmith-") as folder:
            Path(folder, "model.c").write_text(source)
            command = [
                str(_zig()),
                "cc",
                "-target",
                f"{target.architecture}-linux-gnu",
                f"-mcpu={target.cpu}",
            ]
            # Zig would otherwise keep a copy of every object that it ever built.
            environment = {**os.environ, "ZIG_LOCAL_CACHE_DIR": folder, "ZIG_GLOBAL_CACHE_DIR": folder}
            done = subprocess.run(
                [*command, *FLAGS, *flags, "model.c", "-o", "model.out"],
                cwd=folder, env=environment, capture_output=True, text=True, errors="replace",
            )  # fmt: skip
            if done.returncode:
                raise ExecutionError(
                    f"the C compiler failed with status {done.returncode}:\n{done.stderr[:2000]}"
                )
            return Path(folder, "model.out").read_bytes()
    except OSError as error:
        raise ExecutionError(f"cannot compile the model: {error}") from None


def load_library(source: str, target: Target) -> ctypes.CDLL:
    """Entries appear whole, by a rename, so processes can share the cache without a lock."""
    identity = repr((source, target.architecture, target.cpu, FLAGS, _LIBRARY_FLAGS, _zig().stat().st_size))
    entry = cache_folder() / f"{hashlib.sha256(identity.encode()).hexdigest()[:40]}.so"
    if _is_intact(entry):
        return _open(entry)
    library = compile_c(source, target, _LIBRARY_FLAGS)
    try:
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        files.write_bytes(entry, library + hashlib.sha256(library).digest())
    except (OSError, FileError) as error:
        warnings.warn(
            f"the build is not cached ({error}); set TOSMITH_CACHE to a writable folder", stacklevel=1
        )
        with tempfile.TemporaryDirectory(prefix="tosmith-") as folder:
            files.write_bytes(Path(folder, entry.name), library)
            return _open(Path(folder, entry.name))
    return _open(entry)


def _is_intact(entry: Path) -> bool:
    """A damaged library would crash the process, so an entry ends with its digest; the loader ignores it."""
    try:
        content = entry.read_bytes()
    except OSError:
        return False
    return hashlib.sha256(content[:-_DIGEST_SIZE]).digest() == content[-_DIGEST_SIZE:]


def _open(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise ExecutionError(
            f"cannot load the compiled model: {error}\n  set TOSMITH_CACHE to a folder that allows programs"
        ) from None
