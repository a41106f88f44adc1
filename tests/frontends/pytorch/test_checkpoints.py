"""What is refused before torch is imported."""

import json
import pickle
import sys
import zipfile

import pytest
from support.torch_archives import RECORDS, archive_of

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


WEIGHTS = "data/weights/model_weights_config.json"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"models/model.json": b"[]"}, "'models/model.json' is not the JSON"),
        ({WEIGHTS: RECORDS[WEIGHTS].replace(b"weight_0", b"weight_1")}, "lacks the record .*weight_1"),
        ({WEIGHTS: RECORDS[WEIGHTS].replace(b": 2}", b": 2000000000}")}, "8 bytes for 'fc.bias'"),
        ({"models/model.json": json.dumps({"expr_str": "-" * 10**5 + "1"}).encode()}, "has the size"),
    ],
)
def test_a_damaged_program_is_explained(tmp_path, changes, message):
    (tmp_path / "M.PT2").write_bytes(archive_of(RECORDS | changes))
    with pytest.raises(FileError, match=message):
        tosmith.load(tmp_path / "M.PT2")


def test_a_truncated_archive_is_explained(tmp_path):
    (tmp_path / "m.pt2").write_bytes(archive_of(RECORDS)[:-30])
    with pytest.raises(FileError, match="damaged: its list of records"):
        tosmith.load(tmp_path / "m.pt2")


def test_an_archive_that_claims_gigabytes_is_not_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.pt2", "w") as archive:
        archive.writestr("m/archive_format", "pt2")
        archive.getinfo("m/archive_format").file_size = 1 << 40
    with pytest.raises(FileError, match="unpacks to 1,048,576 MiB"):
        tosmith.load(tmp_path / "m.pt2")


def test_a_bare_pickle_gets_the_lines_that_export_it(tmp_path):
    (tmp_path / "m.ckpt").write_bytes(pickle.dumps({"weight": [1.0]}))
    with pytest.raises(FileError, match=r"torch\.export\.export\(model\.eval"):
        tosmith.load(tmp_path / "m.ckpt")
