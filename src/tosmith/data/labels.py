"""Class names, and the best guesses of a classifier."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tosmith.documents import read_text
from tosmith.errors import FileError, InputError
from tosmith.ir import Array, TensorSpec
from tosmith.model.carrier import real_values

_NUMBERED = re.compile(r"([0-9]{1,9})(?:\s*[:,;]\s*|\s+)(.+)")
IMAGENET_CLASSES = 1000  # TensorFlow's models put a background class before them


@dataclass(frozen=True)
class Guess:
    index: int
    label: str
    score: float


@dataclass(frozen=True)
class Ranking:
    output: str
    row: int | None  # in a batch of more than one
    top: list[Guess]


@dataclass(frozen=True)
class Labels:
    """Names by class index, and the outputs that have a score for each class."""

    names: Mapping[int, str]
    count: int
    outputs: Mapping[str, TensorSpec]

    def rank(self, results: Mapping[str, Array], best: int = 5) -> list[Ranking]:
        rankings = []
        for name, spec in self.outputs.items():
            rows = real_values(results[name], spec).reshape(-1, _classes(spec))
            for k, scores in enumerate(rows):
                order = np.argsort(-scores, kind="stable")[:best].tolist()
                top = [Guess(index, self._name(index, len(scores)), float(scores[index])) for index in order]
                rankings.append(Ranking(name, k if len(rows) > 1 else None, top))
        return rankings

    def _name(self, index: int, classes: int) -> str:
        position = index - (classes - self.count)
        return "background" if position < 0 else self.names.get(position, "(no label)")


def read_names(path: Path) -> dict[int, str]:
    """One label a line, or `index label` on every line, counted from 0 or 1. Blank lines are skipped."""
    lines = [line.strip() for line in re.split(r"[\r\n]", read_text(path)) if line.strip()]
    if not lines:
        raise FileError(f"'{path}' holds no labels")
    return _numbered(lines) or dict(enumerate(lines))


def read_labels(path: Path, outputs: Mapping[str, TensorSpec]) -> Labels:
    names = read_names(path)
    count = max(names) + 1
    fitting = (count, count + 1) if count == IMAGENET_CLASSES else (count,)
    scored = {name: spec for name, spec in outputs.items() if _classes(spec) in fitting}
    if not scored:
        listed = ", ".join(f"{name!r} ({spec})" for name, spec in outputs.items())
        raise InputError(
            f"'{path}' has {count:,} labels, and no output is a list of {count:,} scores; "
            f"the outputs are {listed}"
        )
    return Labels(names, count, scored)


def _numbered(lines: list[str]) -> dict[int, str] | None:
    names = {int(match[1]): match[2] for line in lines if (match := _NUMBERED.fullmatch(line))}
    if len(names) < len(lines) or (first := min(names)) > 1:
        return None
    return {index - first: name for index, name in names.items()}


def _classes(spec: TensorSpec) -> int:
    """The length of the one long axis after the batch, or 0 if the tensor is no list of scores."""
    sizes = [size for size in (spec.shape[1:] or spec.shape) if size != 1] or [1]
    return sizes[0] if len(sizes) == 1 else 0
