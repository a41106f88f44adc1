"""What is refused before torch is imported."""

import pickle
import sys
import zipfile

import pytest

import tosmith
from tosmith.errors import FileError


@pytest.fixture(autouse=True)
def without_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)


@pytest.mark.parametrize(
    ("name", "records", "message"),
    [
        ("m.pth", ["data.pkl"], "(?s)pickled checkpoint.*torch.export.save"),
        ("m.pt2", ["data.pkl"], "pickled checkpoint"),
        ("m.pt", ["data.pkl", "constants.pkl"], "(?s)TorchScript.*torch.export.save"),
        ("m.pt", ["archive_format"], "give it the suffix .pt2"),
        ("m.pt2", ["archive_format", "data/aotinductor/model/m.so"], "AOTInductor"),
        ("m.pt2", ["archive_format", "models/model.json", "data/weights/model.pt"], "raw weights"),
        ("m.pt2", ["notes.txt"], "not a file from torch.export.save"),
    ],
)
def test_an_archive_is_told_by_its_records(tmp_path, name, records, message):
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        for record in records:
            archive.writestr(f"m/{record}", "x")
    with pytest.raises(FileError, match=message):
        tosmith.load(tmp_path / name)


def test_a_bare_pickle_gets_the_lines_that_export_it(tmp_path):
    (tmp_path / "m.ckpt").write_bytes(pickle.dumps({"weight": [1.0]}))
    with pytest.raises(FileError, match=r"torch\.export\.export\(model\.eval"):
        tosmith.load(tmp_path / "m.ckpt")
