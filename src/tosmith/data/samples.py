"""Many samples for a model's inputs, read one at a time."""

import math
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from tosmith import images, npy
from tosmith.data.fitting import fit_array, fit_picture
from tosmith.errors import FileError, InputError
from tosmith.ir import Array, Shape, TensorSpec, format_shape
from tosmith.model import Model

PICTURE_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


@dataclass(frozen=True)
class Samples:
    """Each iteration reads the files anew, and gives arrays by input name."""

    read: Callable[[], Iterator[dict[str, Array]]]
    count: int
    files: list[Path]
    notes: list[str]

    def __iter__(self) -> Iterator[dict[str, Array]]:
        return self.read()

    def __len__(self) -> int:
        return self.count


def read_samples(
    source: str | os.PathLike[str], model: Model, pictures: images.PictureOptions | None = None
) -> Samples:
    """A folder of pictures, with its subfolders, or an .npz file of samples stacked on a new first axis."""
    path, pictures = Path(source), pictures or images.PictureOptions()
    if os.path.isdir(path):
        return _from_folder(path, model.inputs, pictures)
    if not os.path.exists(path):
        raise FileError(f"there is no folder or file '{path}'")
    if path.suffix.lower() != ".npz":
        raise FileError(f"samples come from a folder of pictures or an .npz file, and '{path}' is neither")
    if pictures.changes_pictures:
        raise InputError(
            f"--resize, --keep-aspect, --mean, --std and --crop apply to pictures, and '{path}' holds arrays"
        )
    return _from_archive(path, model)


def visible_files(folder: Path) -> list[Path]:
    """Those of its subfolders too, in order, without what a leading dot hides."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if not (path.is_dir() or any(part.startswith(".") for part in path.relative_to(folder).parts))
    ]


def archive_shapes(path: Path) -> dict[str, Shape]:
    with npy.parsing(path, ".npz"), zipfile.ZipFile(path) as archive:
        return {entry: _header(archive.open(entry))[0] for entry in archive.namelist()}


def _from_folder(folder: Path, specs: Mapping[str, TensorSpec], options: images.PictureOptions) -> Samples:
    if len(specs) != 1:
        raise InputError(
            f"a folder of pictures serves one input, and the model has {len(specs)}; use an .npz file"
        )
    ((name, spec),) = specs.items()
    visible = visible_files(folder)
    paths = [path for path in visible if path.suffix.lower() in PICTURE_SUFFIXES]
    if not paths:
        raise FileError(f"'{folder}' holds no pictures ({', '.join(sorted(PICTURE_SUFFIXES))})")

    def sample(path: Path, steps: list[str]) -> dict[str, Array]:
        return {name: fit_picture(images.read(path), spec, options, f"input {name!r}", steps)}

    steps: list[str] = []
    sample(paths[0], steps)
    notes = [f"input {name!r} (from '{paths[0]}'): {', '.join(steps)}"]
    if others := [path for path in visible if path.suffix.lower() not in PICTURE_SUFFIXES]:
        notes.append(
            f"files that are not named as pictures are left out: {len(others):,}, such as '{others[0]}'"
        )
    return Samples(lambda: (sample(path, []) for path in paths), len(paths), paths, notes)


def _from_archive(path: Path, model: Model) -> Samples:
    shapes = archive_shapes(path)
    keys = {entry: entry.removesuffix(".npy") for entry in shapes}
    entries = {key if key in model.inputs else model._aliases.get(key, key): e for e, key in keys.items()}
    if entries.keys() != model.inputs.keys():
        held, wanted = (", ".join(map(repr, names)) or "nothing" for names in (keys.values(), model.inputs))
        raise InputError(f"'{path}' holds {held}, and must hold an array for each input: {wanted}")
    counts = {name: _count(name, shapes[entry], model.inputs[name], path) for name, entry in entries.items()}
    if len(set(counts.values())) != 1:
        listed = ", ".join(f"{count:,} for {name!r}" for name, count in counts.items())
        raise InputError(f"'{path}' must hold as many samples for each input, and has {listed or 'none'}")
    return Samples(partial(_unstacked, path, entries, model.inputs), max(counts.values()), [path], [])


def _count(name: str, shape: Shape, spec: TensorSpec, path: Path) -> int:
    """A batch of 1 may be left out."""
    if not shape or spec.shape not in (shape[1:], (1, *shape[1:])):
        raise InputError(
            f"the samples for input {name!r} must be stacked as {format_shape(('N', *spec.shape))}, "
            f"and '{path}' has {format_shape(shape)}"
        )
    return shape[0]


def _unstacked(
    path: Path, entries: Mapping[str, str], specs: Mapping[str, TensorSpec]
) -> Iterator[dict[str, Array]]:
    for rows in zip(*(archive_rows(path, entries[name]) for name in specs), strict=True):
        yield {
            name: fit_array(row.reshape(spec.shape), spec, f"input {name!r} (from '{path}')", [])
            for (name, spec), row in zip(specs.items(), rows, strict=True)
        }


def archive_rows(path: Path, entry: str) -> Iterator[Array]:
    with npy.parsing(path, ".npz"), zipfile.ZipFile(path) as archive, archive.open(entry) as stream:
        shape, by_columns, dtype = _header(stream)
        if by_columns:  # each sample is spread over the whole array
            yield from np.lib.format.read_array(archive.open(entry), allow_pickle=False)
            return
        for _ in range(shape[0]):
            yield np.frombuffer(stream.read(math.prod(shape[1:]) * dtype.itemsize), dtype).reshape(shape[1:])


def _header(stream: IO[bytes]) -> tuple[Shape, bool, np.dtype[Any]]:
    is_first_version = np.lib.format.read_magic(stream) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    return read(stream)
