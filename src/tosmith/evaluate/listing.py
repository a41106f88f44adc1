"""Which picture is of which class: by its folder, or by a truth file."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tosmith.data.samples import PICTURE_SUFFIXES, visible_files
from tosmith.documents import read_text
from tosmith.errors import Caution, FileError, InputError
from tosmith.evaluate.dataset import Numbering, some

_TRUTH_LINE = re.compile(r'"?(.*?[^\s,;"])"?[\s,;]+"?([0-9]{1,9})"?[\s,;]*')
_SYNSET = re.compile(r"n[0-9]{8}\b")


@dataclass(frozen=True)
class Listing:
    truths: dict[str, int]  # by path within the folder
    numbering: Numbering
    notes: list[str]
    unlisted: list[str]
    labels: dict[int, str] = field(default_factory=dict)


class _Classes(NamedTuple):
    numbers: dict[str, int]  # by folder
    numbering: Numbering
    labels: dict[int, str]
    how: str


def by_truth_file(folder: Path, path: Path, limit: int | None) -> Listing:
    present = [name for name in _files(folder) if _is_picture(name)]
    by_stem = defaultdict(list)
    for name in present:
        by_stem[name.rpartition(".")[0]].append(name)
    truths: dict[str, int] = {}
    for number, line in enumerate(re.split(r"\r\n?|\n", read_text(path)), 1):
        if not line.replace(",", "").replace(";", "").strip():  # a spreadsheet's empty row too
            continue
        match = _TRUTH_LINE.fullmatch(line.strip())
        if not match or "\0" in line:
            raise FileError(
                f"'{path}', line {number}: a line is a picture's name and its class number, "
                f"such as 'cat.jpg 281', and this one is {line[:80]!r}"
            )
        name = str(PurePosixPath(match[1].replace("\\", "/")))
        if len(by_stem.get(name, ())) == 1 and not os.path.isfile(folder / name):
            name = by_stem[name][0]
        if name in truths:
            raise FileError(f"'{path}', line {number}: {name!r} is listed twice; keep one line for it")
        truths[name] = int(match[2])
    if not truths:
        raise FileError(f"'{path}' lists no pictures")
    listed = {os.path.abspath(folder / name) for name in truths}
    unlisted = [name for name in present if os.path.abspath(folder / name) not in listed]
    numbering = Numbering(min(truths.values()), max(truths.values()))
    notes = _left_out(f"pictures that '{path}' does not list", unlisted)
    return Listing(dict(list(truths.items())[:limit]), numbering, notes, unlisted)


def by_folder(folder: Path, labels: Mapping[int, str], limit: int | None) -> Listing:
    found = _files(folder)
    members: dict[str, list[str]] = {name: [] for name in _subfolders(folder)}
    loose: list[str] = []
    for name in filter(_is_picture, found):
        members.get(name.partition("/")[0], loose).append(name)
    if not any(members.values()):
        raise FileError(
            f"'{folder}' has no subfolders of pictures; give each class a folder, "
            "or list the pictures' classes with --truth FILE"
        )
    numbers, numbering, names, how = _classes(list(members), labels)
    in_turns = [name for turn in zip_longest(*members.values()) for name in turn if name]
    truths = {name: numbers[name.partition("/")[0]] for name in sorted(in_turns[:limit])}
    notes = [
        f"classes are numbered by {how}",
        *_left_out("pictures outside the classes' folders", loose),
        *_left_out("files that are not named as pictures", [name for name in found if not _is_picture(name)]),
    ]
    return Listing(truths, numbering, notes, loose, names)


def _classes(folders: list[str], labels: Mapping[int, str]) -> _Classes:
    matches = _label_matches(folders, labels)
    if all(len(found) == 1 for found in matches.values()):
        numbers = {name: min(found) for name, found in matches.items()}
        numbering = Numbering(min(numbers.values()), max(numbers.values()), max(labels) + 1, "--labels")
        return _Classes(numbers, numbering, dict(labels), "the folders' names in --labels")
    if all(re.fullmatch("[0-9]{1,9}", name) for name in folders):
        numbers = {name: int(name) for name in folders}
        numbering = Numbering(min(numbers.values()), max(numbers.values()))
        return _Classes(numbers, numbering, {}, "the numbers that name the folders")
    # ImageNet's classes are in the order of their synset ids, which most label files leave out.
    are_unnamed_synsets = all(map(_SYNSET.fullmatch, folders)) and not any(matches.values())
    if labels and not are_unnamed_synsets:
        faulty = [name for name, found in matches.items() if len(found) != 1]
        raise InputError(
            f"each folder must match one line of --labels, and {faulty[0]!r} matches "
            f"{len(matches[faulty[0]])}; rename {some(faulty)}, or name all the folders by class number"
        )
    remedy = "name the folders by class number, or list their names in the model's order with --labels FILE"
    return _Classes(
        {name: k for k, name in enumerate(folders)},
        Numbering(0, len(folders) - 1, len(folders), "the data set, by its folders,", remedy),
        {} if labels else dict(enumerate(folders)),
        f"the sorted order of the folders' names, from {folders[0]!r} (0) to {folders[-1]!r}",
    )


def _label_matches(folders: list[str], labels: Mapping[int, str]) -> dict[str, set[int]]:
    """A whole label comes before its parts: 'n01440764 tench, Tinca tinca' has three."""
    whole, parts = defaultdict(set), defaultdict(set)
    for number, label in labels.items():
        whole[_plain(label)].add(number)
        words = _SYNSET.sub("", label)
        for part in (*_SYNSET.findall(label), words, *words.split(",")):
            parts[_plain(part)].add(number)
    return {name: whole[_plain(name)] or parts[_plain(name)] for name in folders}


def _plain(name: str) -> str:
    composed = unicodedata.normalize("NFC", name)  # macOS stores an accent apart from its letter
    return " ".join(composed.replace("_", " ").casefold().split())


def _subfolders(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))


def _files(folder: Path) -> list[str]:
    """Each subfolder is searched by itself, since it may be a link, which a search does not enter."""
    paths = [path for path in sorted(folder.iterdir()) if not (path.is_dir() or path.name.startswith("."))]
    for name in _subfolders(folder):
        if not os.access(folder / name, os.R_OK | os.X_OK):
            raise FileError(f"cannot read the folder '{folder / name}': permission denied")
        paths += visible_files(folder / name)
    return [path.relative_to(folder).as_posix() for path in paths]


def _is_picture(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in PICTURE_SUFFIXES


def _left_out(what: str, names: list[str]) -> list[str]:
    return [Caution(f"{what} are left out ({len(names):,}): {some(names)}")] if names else []
