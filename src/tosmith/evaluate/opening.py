"""From a path to a data set."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tosmith.data.labels import read_names
from tosmith.errors import FileError, InputError
from tosmith.evaluate.arrays import from_archive
from tosmith.evaluate.dataset import Dataset
from tosmith.evaluate.pictures import from_folder
from tosmith.images import PictureOptions
from tosmith.ir import TensorSpec

_UNCHANGED = PictureOptions()


def open_dataset(
    path: str | os.PathLike[str],
    model_inputs: Mapping[str, TensorSpec],
    truth: str | os.PathLike[str] | None = None,
    pictures: PictureOptions = _UNCHANGED,
    limit: int | None = None,
    *,
    labels: str | os.PathLike[str] | None = None,
) -> Dataset:
    """A folder for each class, a folder of pictures with a `truth` file, or an .npz file with x and y."""
    path = Path(path)
    if limit is not None and limit < 1:
        raise InputError(f"--limit must be at least 1, and is {limit}")
    names = {} if labels is None else read_names(Path(labels))
    if os.path.isdir(path):
        dataset = from_folder(
            path, model_inputs, None if truth is None else Path(truth), names, pictures, limit
        )
    elif not os.path.exists(path):
        raise FileError(f"there is no folder or file '{path}'")
    elif path.suffix.lower() != ".npz":
        raise FileError(f"a data set is a folder of pictures or an .npz file, and '{path}' is neither")
    elif truth is not None or pictures.changes_pictures:
        raise InputError(
            f"--truth, --resize, --keep-aspect, --mean, --std and --crop apply to pictures, "
            f"and '{path}' holds arrays"
        )
    else:
        dataset = from_archive(path, model_inputs, limit)
    if labels is None:
        return dataset
    return replace(dataset, model_labels=names, files=[*dataset.files, Path(labels)])
