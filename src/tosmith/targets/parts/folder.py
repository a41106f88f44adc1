"""Writes a plan and its parts, whole or not at all."""

import os
import re
import secrets
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tosmith import files, npy
from tosmith.errors import ConversionError, FileError
from tosmith.ir import Array
from tosmith.model.plan import Place, Plan, Port, State, Step

PLAN = "plan.json"
_OUR_FILES = re.compile(r"plan\.json|part\d+_(accelerator|host)\.(onnx|tosa|tosa\.json)|state\d+\.npy")


@dataclass(frozen=True)
class Piece:
    """A part that is cut out, and has no file yet."""

    accelerated: bool
    inputs: Sequence[str]
    outputs: Sequence[str]
    layers: Sequence[str]
    save: Callable[[Path], None]


@dataclass(frozen=True)
class Pieces:
    """`state` has, by the name under which parts read it, the name of its next value and its first."""

    suffix: str
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    parts: Sequence[Piece]
    state: Mapping[str, tuple[str, Array]] = field(default_factory=dict)
    notes: Sequence[str] = ()


def check_folder(folder: Path, model: Path) -> None:
    """Refuse early what `write_folder` could not write, or must not replace."""
    if not folder.absolute().parent.is_dir():
        raise FileError(f"cannot write '{folder}': there is no folder '{folder.parent}'")
    if os.path.lexists(folder) and not folder.is_dir():
        raise FileError(f"cannot write '{folder}': it is a file, and the parts need a folder")
    for old in _earlier_files(folder):
        if old.is_dir():
            raise FileError(f"cannot replace '{old}': it is a folder")
        if old.exists() and model.exists() and old.samefile(model):
            raise FileError(f"cannot write '{folder}': it would replace '{model}', which this command reads")


def write_folder(folder: Path, target: str, pieces: Pieces) -> Plan:
    """The files of an earlier plan go, and all others stay."""
    exists = folder.is_dir()
    draft = (folder if exists else folder.parent) / f".tosmith-{secrets.token_hex(8)}.part"
    try:
        draft.mkdir()
        plan = _write(draft, target, pieces)
        if exists:
            _move_in(draft, folder)
        else:
            draft.rename(folder)
    except OSError as error:
        raise FileError(f"cannot write '{folder}': {error.strerror}") from None
    except FileError as error:  # the user knows nothing of the draft
        raise FileError(str(error).replace(str(draft), str(folder))) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return plan


def _earlier_files(folder: Path) -> list[Path]:
    return [file for file in folder.iterdir() if _OUR_FILES.fullmatch(file.name)] if folder.is_dir() else []


def _move_in(draft: Path, folder: Path) -> None:
    """The plan goes first and comes last, so that none ever names the parts of another run."""
    for old in sorted(_earlier_files(folder), key=lambda file: file.name != PLAN):
        old.unlink()
    for new in sorted(draft.iterdir(), key=lambda file: file.name == PLAN):
        new.replace(folder / new.name)


def _write(folder: Path, target: str, pieces: Pieces) -> Plan:
    digits = max(2, len(str(len(pieces.parts))))
    steps = []
    for number, part in enumerate(pieces.parts):
        place: Place = "accelerator" if part.accelerated else "host"
        file = f"part{number:0{digits}}_{place}{pieces.suffix}"
        try:
            part.save(folder / file)
        except ConversionError as error:
            raise ConversionError(f"cannot write {file}: {error}") from None
        inputs, outputs, layers = tuple(part.inputs), tuple(part.outputs), tuple(part.layers)
        steps.append(Step(file=file, place=place, inputs=inputs, outputs=outputs, layers=layers))
    state = []
    for number, (name, (following, initial)) in enumerate(pieces.state.items()):
        state.append(State(name=name, next=following, initial=f"state{number}.npy"))
        npy.write_npy(folder / state[-1].initial, initial)
    plan = Plan(
        version=1,
        target=target,
        inputs=tuple(pieces.inputs),
        outputs=tuple(pieces.outputs),
        state=tuple(state),
        parts=tuple(steps),
    )
    files.write_bytes(folder / PLAN, plan.to_bytes())
    return plan
