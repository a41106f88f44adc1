"""Reading and writing whole files, with errors that name the file."""

import os
import secrets
from pathlib import Path

from tosmith.errors import FileError


def read_bytes(path: Path) -> bytes:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise FileError(f"cannot read '{path}': {error.strerror}") from None
    if not data:
        raise FileError(f"'{path}' is empty")
    return data


def write_bytes(path: Path, data: bytes | bytearray | memoryview) -> None:
    """Write a file whole or not at all, even when another process writes the same one."""
    draft = path.parent / f".tosmith-{secrets.token_hex(8)}.part"
    try:
        try:
            draft.write_bytes(data)
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"cannot write '{path}': {error.strerror}") from None
