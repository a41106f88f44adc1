"""A data set of picture files."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path

from tosmith import images
from tosmith.data.fitting import fit_picture
from tosmith.errors import FileError, InputError
from tosmith.evaluate.dataset import Dataset
from tosmith.evaluate.listing import by_folder, by_truth_file
from tosmith.ir import Array, TensorSpec


def from_folder(
    folder: Path,
    specs: Mapping[str, TensorSpec],
    truth: Path | None,
    labels: Mapping[int, str],
    options: images.PictureOptions,
    limit: int | None,
) -> Dataset:
    if len(specs) != 1:
        raise InputError(f"pictures serve one input, and the model has {len(specs)}; use an .npz file")
    ((name, spec),) = specs.items()
    batch = spec.shape[0] if len(spec.shape) == 4 else 1
    single = replace(spec, shape=(1, *spec.shape[1:])) if batch > 1 else spec
    listing = by_folder(folder, labels, limit) if truth is None else by_truth_file(folder, truth, limit)

    def sample(file: str, steps: list[str]) -> dict[str, Array] | FileError:
        try:
            return {name: fit_picture(images.read(folder / file), single, options, f"input {name!r}", steps)}
        except FileError as error:
            return error

    def read() -> Iterator[dict[str, Array] | FileError]:
        return (sample(file, []) for file in listing.truths)

    steps: list[str] = []
    first = next((file for file in listing.truths if not isinstance(sample(file, steps), FileError)), None)
    if first is None:
        raise FileError(f"no picture in '{folder}' can be read; for one, {next(read())}")
    return Dataset(
        names=list(listing.truths),
        truths=list(listing.truths.values()),
        read=read,
        batch=batch,
        numbering=listing.numbering,
        labels=listing.labels,
        preprocessing=asdict(options)
        | {"mean": options.mean or (0.0,), "std": options.std or (1.0,), "steps": steps},
        files=[*(folder / file for file in listing.truths), *filter(None, [truth])],
        notes=[*listing.notes, f"input {name!r} (from '{folder / first}'): {', '.join(steps)}"],
        unlisted=listing.unlisted,
    )
