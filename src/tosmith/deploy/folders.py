"""A bundle's folder appears whole, and replaces only an earlier bundle."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tosmith.documents import read_json
from tosmith.errors import FileError
from tosmith.files import real_path

MANIFEST = "bundle.json"
FORMAT = {"format": "tosmith-bundle", "version": 1}


def _own_files(folder: Path) -> set[str]:
    path = folder / MANIFEST
    if not path.is_file():
        return set()
    try:
        manifest = read_json(path)
    except FileError:
        manifest = None
    match manifest:
        case {"format": kind, "files": list(names)} if kind == FORMAT["format"]:
            return {MANIFEST, *(name for name in names if isinstance(name, str))}
    raise FileError(f"'{path}' is damaged, or is not a bundle's; name a new folder, or delete this one")


def _check_replaceable(folder: Path) -> None:
    if not os.path.lexists(folder):
        return
    if folder == Path.cwd():
        raise FileError(f"'{folder}' is the current folder, and a bundle is written whole; name a new folder")
    if others := sorted({path.name for path in folder.iterdir()} - _own_files(folder)):
        raise FileError(f"'{folder}' holds {others[0]!r}, which is no part of a bundle; name a new folder")


@contextmanager
def written_whole(destination: Path) -> Iterator[Path]:
    """Gives an empty folder, which takes the destination's place if all goes well."""
    folder = real_path(destination)
    draft, old = (folder.parent / f".tosmith-{secrets.token_hex(8)}.{end}" for end in ("part", "old"))
    try:
        _check_replaceable(folder)
        draft.mkdir(parents=True)
        yield draft
        _check_replaceable(folder)
        if folder.exists():
            folder.rename(old)
        draft.rename(folder)
    except OSError as error:
        raise FileError(f"cannot write '{destination}': {error.strerror}") from None
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)
