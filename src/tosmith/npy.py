"""NumPy's .npy and .npz files. Pickles are never read or written."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tosmith import files
from tosmith.errors import FileError

_LARGEST_ARCHIVE = 2**32  # bytes, unpacked


def read_npy(path: Path) -> NDArray[Any]:
    content = io.BytesIO(files.read_bytes(path))
    with parsing(path, ".npy"):
        return np.lib.format.read_array(content, allow_pickle=False)


def read_npz(path: Path) -> dict[str, NDArray[Any]]:
    content = io.BytesIO(files.read_bytes(path))
    with parsing(path, ".npz"), zipfile.ZipFile(content) as archive:
        if (size := sum(entry.file_size for entry in archive.infolist())) > _LARGEST_ARCHIVE:
            raise ValueError(f"it unpacks to {size:,} bytes, and the limit is 4 GiB")
        return {
            name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
            for name in archive.namelist()
        }


def write_npy(path: Path, array: NDArray[Any]) -> None:
    content = io.BytesIO()
    np.lib.format.write_array(content, array, allow_pickle=False)
    files.write_bytes(path, content.getbuffer())


def write_npz(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Unlike `np.savez`, this takes any name, such as 'file', and adds nothing to the path."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            if "\0" in name:
                raise FileError(f"cannot write '{path}': an .npz file cannot hold the name {name!r}")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)
    files.write_bytes(path, content.getbuffer())


@contextmanager
def parsing(path: Path, suffix: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # NumPy's header parser, zipfile and each decompressor raise their own
        raise FileError(f"cannot read '{path}' as {suffix}: {error}") from None
