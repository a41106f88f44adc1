"""Builds on disk. An entry appears whole, by a rename, so processes can share the cache without a lock."""

import hashlib
import os
import warnings
from pathlib import Path

import platformdirs

from tosmith import files
from tosmith.errors import FileError

_DIGEST_SIZE = hashlib.sha256().digest_size


def cache_folder() -> Path:
    return Path(os.environ.get("TOSMITH_CACHE") or platformdirs.user_cache_dir("tosmith")).absolute()


def entry_for(identity: object, suffix: str) -> Path:
    return cache_folder() / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:40]}{suffix}"


def read(entry: Path) -> bytes | None:
    """A damaged build could crash the process, so an entry ends with its digest."""
    try:
        stored = entry.read_bytes()
    except OSError:
        return None
    content = stored[:-_DIGEST_SIZE]
    return content if hashlib.sha256(content).digest() == stored[-_DIGEST_SIZE:] else None


def write(entry: Path, content: bytes) -> bool:
    """Whether it could be written."""
    try:
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        files.write_bytes(entry, content + hashlib.sha256(content).digest())
    except (OSError, FileError) as error:
        warnings.warn(
            f"the build is not cached ({error}); set TOSMITH_CACHE to a writable folder", stacklevel=1
        )
        return False
    return True
