"""A sweep's results, for other programs."""

import csv
import io
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path

from tosmith import files
from tosmith.sweep.results import Result

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_json(path: str | os.PathLike[str], results: Sequence[Result]) -> None:
    document = {"version": 1, "points": list(map(asdict, results))}
    files.write_bytes(Path(path), json.dumps(document, indent=2).encode() + b"\n")


def write_csv(path: str | os.PathLike[str], results: Sequence[Result]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(field.name for field in fields(Result))
    writer.writerows(map(_cell, asdict(result).values()) for result in results)
    files.write_bytes(Path(path), text.getvalue().encode())


def _cell(value: object) -> object:
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False) if value else ""
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"  # a spreadsheet would run it
    return value
