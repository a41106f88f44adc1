"""A data set in an .npz file, read a sample at a time."""

import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from tosmith import npy
from tosmith.data.fitting import fit_array
from tosmith.data.samples import archive_rows, archive_shapes
from tosmith.errors import InputError
from tosmith.evaluate.dataset import Dataset, Numbering
from tosmith.ir import Array, Shape, TensorSpec, format_shape


def from_archive(path: Path, specs: Mapping[str, TensorSpec], limit: int | None) -> Dataset:
    shapes = {entry.removesuffix(".npy"): shape for entry, shape in archive_shapes(path).items()}
    keys = {name: "x" if len(specs) == 1 and "x" in shapes else name for name in specs}
    if not specs or "y" in keys.values() or not {*keys.values(), "y"} <= shapes.keys():
        wanted = "'x'" if len(specs) == 1 else f"an array for each input ({', '.join(map(repr, specs))})"
        held = ", ".join(map(repr, shapes)) or "nothing"
        raise InputError(f"'{path}' must hold {wanted} and the classes as 'y', and holds {held}")
    truths, numbering = _classes(path)
    singles = {
        name: _one_sample(spec, shapes[keys[name]], len(truths), f"{keys[name]!r} in '{path}'")
        for name, spec in specs.items()
    }
    batches = {1 if singles[name] == spec else spec.shape[0] for name, spec in specs.items()}
    if len(batches) > 1:
        raise InputError(f"the inputs must have one batch size, and have {sorted(batches)}; use --shape")

    def read(steps: list[str] | None = None) -> Iterator[dict[str, Array]]:
        streams = [archive_rows(path, f"{key}.npy") for key in keys.values()]
        for rows in islice(zip(*streams, strict=True), limit):
            taken = [] if steps is None else steps
            yield {
                name: fit_array(
                    row.reshape(spec.shape), spec, f"each sample of {keys[name]!r} in '{path}'", taken
                )
                for (name, spec), row in zip(singles.items(), rows, strict=True)
            }

    steps: list[str] = []
    next(read(steps))
    truths = truths[:limit]
    return Dataset(
        names=[str(k) for k in range(len(truths))],
        truths=truths,
        read=read,
        batch=batches.pop(),
        numbering=numbering,
        preprocessing={"steps": steps},
        files=[path],
        notes=[f"the samples are {', '.join(steps)}"] if steps else [],
    )


def _one_sample(spec: TensorSpec, stacked: Shape, count: int, what: str) -> TensorSpec:
    if stacked == (count, *spec.shape):
        return spec
    single = (1, *spec.shape[1:])
    if spec.shape and stacked in ((count, *single), (count, *single[1:])):
        return replace(spec, shape=single)
    raise InputError(
        f"{what} must be {format_shape((count, *spec.shape[1:]))}, for an input of {spec} and the "
        f"{count:,} samples of 'y', and is {format_shape(stacked)}"
    )


def _classes(path: Path) -> tuple[list[int], Numbering]:
    what = f"'y' in '{path}'"
    with npy.parsing(path, ".npz"), zipfile.ZipFile(path) as archive:
        given = np.lib.format.read_array(archive.open("y.npy"), allow_pickle=False)
    if not given.size:
        raise InputError(f"'{path}' holds no samples")
    if given.dtype.kind not in "biuf" or not given.ndim or sum(size > 1 for size in given.shape[1:]) > 1:
        raise InputError(
            f"{what} must be [N] class numbers or [N, classes] one-hot rows, "
            f"and is {given.dtype}{format_shape(given.shape)}"
        )
    rows = given.reshape(len(given), -1)
    is_one_hot = rows.shape[1] > 1
    if is_one_hot:
        valid = ((rows == 1).sum(1) == 1) & ((rows != 0).sum(1) == 1)
        numbers, rule = rows.argmax(1), "a single 1 among zeros"
    else:
        numbers, rule = rows[:, 0].astype(np.float64), "a whole number from 0"
        valid = np.isfinite(numbers) & (numbers >= 0) & (numbers == np.floor(numbers))
    if not valid.all():
        k = int(valid.argmin())
        value = np.array2string(rows[k].squeeze(), threshold=12)
        raise InputError(f"{what} must have {rule} for each sample, and sample {k} has {value}")
    truths = [int(number) for number in numbers]
    return truths, Numbering(min(truths), max(truths), rows.shape[1] if is_one_hot else None, what)
