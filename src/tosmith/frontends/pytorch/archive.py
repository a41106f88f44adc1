"""Opening a .pt2 file without running anything that is stored in it.

`torch.export.load` unpickles sample inputs and some weights, and loads compiled libraries. So it never sees
the user's file: it gets a new archive, of the raw weights and of the graph as `screening` leaves it.
"""

import io
import json
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tosmith.errors import FileError
from tosmith.files import read_bytes
from tosmith.frontends.pytorch.quiet import quietly
from tosmith.frontends.pytorch.screening import Unsafe, screened

_GRAPH = "models/model.json"
_TABLES = ("data/weights/model_weights_config.json", "data/constants/model_constants_config.json")
_HOW_TO_EXPORT = """
  export the model, from the code that defines it, and convert model.pt2:
    model = MyModel()
    model.load_state_dict(torch.load({path!r}, weights_only=True))
    program = torch.export.export(model.eval(), (example_input,))
    torch.export.save(program, "model.pt2")"""
_SAVE_AGAIN = "\n  if you trust the file:  tosmith.load(torch.export.load(path))"
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, AttributeError, EOFError, LookupError, RuntimeError, SyntaxError,
    TypeError, ValueError,
)  # fmt: skip


@dataclass(frozen=True)
class Archive:
    path: Path
    records: dict[str, bytes]
    guards: list[str]  # Python expressions over the inputs' sizes, which PyTorch would run


def checked_archive(path: Path) -> Archive:
    """Needs no torch."""
    data = io.BytesIO(read_bytes(path))
    try:
        archive = zipfile.ZipFile(data) if zipfile.is_zipfile(data) else None
        names = archive.namelist() if archive else []
        _check_kind(path, {name.partition("/")[2] or name for name in names}, data.getvalue()[:32])
        assert archive
        return _copied(path, zipfile.Path(archive, names[0].partition("/")[0] + "/"))
    except Unsafe as reason:
        raise FileError(f"'{path}' is refused, as loading it could run code: {reason}{_SAVE_AGAIN}") from None
    except (*_DAMAGE, FileNotFoundError) as error:
        raise FileError(f"'{path}' is damaged: {type(error).__name__}: {error}") from None


def _check_kind(path: Path, names: set[str], start: bytes) -> None:
    is_program = not names.isdisjoint({"archive_format", "serialized_exported_program.json"})
    has_suffix = path.suffix.lower() == ".pt2"
    if is_program and not has_suffix:
        raise FileError(f"'{path}' is an exported program, not a checkpoint; give it the suffix .pt2")
    if is_program and not names.issuperset((_GRAPH, *_TABLES)):
        if any(name.startswith("data/aotinductor/") for name in names):
            raise Unsafe("it is a compiled AOTInductor package, and not what torch.export.save writes")
        raise Unsafe("it has no program with raw weights, as torch.export.save writes since PyTorch 2.9")
    if is_program:
        return
    if start.startswith(b"version https://git-lfs"):
        raise FileError(f"'{path}' is a Git LFS pointer; fetch the model with 'git lfs pull'")
    if "constants.pkl" in names:
        what = "a TorchScript archive, which holds code that tosmith does not run"
    elif "data.pkl" in names or start.startswith(b"\x80") or not has_suffix:
        what = "a pickled checkpoint, which holds no graph, and can run code when it is loaded"
    else:
        raise FileError(f"'{path}' is truncated, or is not a file from torch.export.save")
    raise FileError(f"'{path}' is {what}" + _HOW_TO_EXPORT.format(path=str(path)))


def _copied(path: Path, root: zipfile.Path) -> Archive:
    program = json.loads((root / _GRAPH).read_bytes())
    guards = [str(guard) for guard in program.pop("guards_code", ())]
    records = {_GRAPH: json.dumps(screened(program)).encode(), "data/sample_inputs/model.pt": b""}
    for name in ("archive_format", "archive_version", ".data/version", "byteorder"):
        records[name] = (root / name).read_bytes()
    for name in _TABLES:
        table = json.loads((root / name).read_bytes())
        for weight, entry in table["config"].items():
            if entry["use_pickle"] or not re.fullmatch(r"(weight|tensor)_\d+", entry["path_name"]):
                raise Unsafe(f"{weight!r} is a pickled object, not a plain tensor")
            record = f"{name.rpartition('/')[0]}/{entry['path_name']}"
            records[record] = (root / record).read_bytes()
            if not records[record] and {"as_int": 0} not in entry["tensor_meta"]["sizes"]:
                raise FileError(f"'{path}' has no values for {weight!r}; load the weights before exporting")
        records[name] = json.dumps(screened(table)).encode()
    return Archive(path, records, guards)


def load_program(archive: Archive) -> Any:
    from torch.export.pt2_archive._package import load_pt2

    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as copy:
        for name, record in archive.records.items():
            copy.writestr(f"model/{name}", record)
    data.seek(0)
    # torch.export.load calls this, but only logs why it fails.
    with quietly(FileError, f"'{archive.path}' is damaged, or is from another version of PyTorch"):
        return load_pt2(data).exported_programs["model"]
