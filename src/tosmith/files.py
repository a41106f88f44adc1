"""Reading and writing whole files, with errors that name the file."""

import os
from pathlib import Path

from tosmith.errors import FileError


def read_bytes(path: Path, most: int | None = None) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(None if most is None else most + 1)
    except OSError as error:
        raise FileError(f"cannot read '{path}': {error.strerror}") from None
    if not data:
        raise FileError(f"'{path}' is empty")
    if most is not None and len(data) > most:
        raise FileError(f"'{path}' is larger than {most >> 20} MiB, which is the limit for such a file")
    return data


def check_replaceable(path: Path) -> None:
    """A new file takes the place of the old, which would be the end of a pipe, or for root of /dev/null."""
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    if is_special or os.path.realpath(path.parent) == "/dev":  # /dev/stdout may lead to a regular file
        raise FileError(f"cannot write '{path}': it is a pipe or a device, and must be a regular file")


def real_path(path: Path) -> Path:
    """As `Path.resolve`, which raises a RuntimeError for links that go round in a circle."""
    return Path(os.path.realpath(path))


def write_bytes(path: Path, data: bytes | bytearray | memoryview) -> None:
    """Write a file whole or not at all, even when another process writes the same one."""
    check_replaceable(path)
    draft = path.parent / f".tosmith-{os.urandom(8).hex()}.part"
    try:
        try:
            draft.write_bytes(data)
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"cannot write '{path}': {error.strerror}") from None
