import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.onnx_models import single
from support.saving import save

import tosmith
from tosmith import formats
from tosmith.errors import FileError
from tosmith.formats import seeded
from tosmith.ir import DType, Graph, Quantization, TensorSpec, TensorType, placeholder, tosa

FIXTURES = Path(__file__).parents[1] / "fixtures"
PIXELS = TensorSpec(np.dtype(np.uint8), (2, 3), Quantization((0.1, 0.25, 2.0), (128, 0, 255), axis=1))
INPUTS = {"pixels": PIXELS, "ids": TensorSpec(np.dtype(np.int64), (2,))}
OUTPUTS = {
    "ids": INPUTS["ids"],
    "mirrored": TensorSpec(np.dtype(np.uint8), (2, 3), Quantization((0.5,), (3,))),
}


def graph():
    pixels, ids = placeholder(TensorType(DType.INT8, (2, 3))), placeholder(TensorType(DType.INT32, (2,)))
    return Graph({"pixels": pixels, "ids": ids}, {"ids": ids + 1, "mirrored": tosa.REVERSE(pixels, axis=1)})


@pytest.fixture
def path(tmp_path):
    formats.save(tmp_path / "net.tosa", graph(), INPUTS, OUTPUTS)
    return tmp_path / "net.tosa"


@pytest.fixture
def sidecar(path):
    return path.with_name("net.tosa.json")


def assert_opens(path):
    model = tosmith.load(path)
    assert (list(model.inputs.items()), list(model.outputs.items())) == (
        [*INPUTS.items()],
        [*OUTPUTS.items()],
    )
    inputs = {"pixels": np.uint8([[0, 128, 255], [1, 2, 200]]), "ids": np.int64([-5, 7])}
    outputs = tosmith.compile(model, engine="reference").run(inputs)
    np.testing.assert_array_equal(outputs["ids"], inputs["ids"] + 1, strict=True)
    np.testing.assert_array_equal(outputs["mirrored"], inputs["pixels"][:, ::-1], strict=True)


def test_types_quantization_and_names_come_back(path):
    assert_opens(path)


def test_version_1_as_first_released_still_opens():
    assert_opens(FIXTURES / "sidecar_v1.tosa")


def test_a_bom_and_crlf_are_fine(path, sidecar):
    sidecar.write_bytes(b"\xef\xbb\xbf" + sidecar.read_bytes().replace(b"\n", b"\r\n"))
    assert_opens(path)


def test_the_pair_may_be_renamed(path, sidecar):
    shutil.move(sidecar, path.with_name("other.tosa.json"))
    assert_opens(shutil.move(path, path.with_name("other.tosa")))


def test_a_cut_keeps_the_types_of_what_remains(path):
    model = tosmith.load(path, end_at=["ids"])
    assert dict(model.inputs) == dict(model.outputs) == {"ids": INPUTS["ids"]}


def test_an_old_one_is_removed_when_there_is_nothing_to_say(path, sidecar):
    x = placeholder(TensorType(DType.FP32, (1,)))
    save(Graph({"x": x}, {"y": tosa.ABS(x)}), path)
    assert not sidecar.exists()


def test_no_model_is_left_when_its_sidecar_cannot_be_written(tmp_path):
    (tmp_path / "net.tosa.json").mkdir()
    with pytest.raises(FileError, match=r"cannot write .*net\.tosa\.json"):
        formats.save(tmp_path / "net.tosa", graph(), INPUTS, OUTPUTS)
    assert [entry.name for entry in tmp_path.iterdir()] == ["net.tosa.json"]


def test_a_name_too_long_for_one_serves_a_model_that_needs_none(tmp_path):
    x = placeholder(TensorType(DType.FP32, (1,)))
    path = save(Graph({"x": x}, {"y": tosa.ABS(x)}), tmp_path / ("n" * 250 + ".tosa"))
    assert list(tosmith.load(path).outputs) == ["y"]


FAULTS = {
    "belongs to another file": lambda document: document.update(sha256="0" * 64),
    "version 2, and this tosmith reads up to 1": lambda document: document.update(version=2),
    "the version cannot be '1'": lambda document: document.update(version="1"),
    "it lacks 'outputs'": lambda document: document.pop("outputs"),
    "must list the tensors": lambda document: document["inputs"].reverse(),
    "given twice": lambda document: document["inputs"][0].update(name="ids"),
    "int8 cannot carry 'float32'": lambda document: document["inputs"][0].update(dtype="float32"),
    "cannot carry 'object'": lambda document: document["inputs"][0].update(dtype="object"),
    "do not fit int8": lambda document: document["inputs"][0]["quantization"].update(axis=0),
    "must be integers": lambda document: document["inputs"][0]["quantization"].update(zero_point=["abc"]),
    "of 64 bits": lambda document: document["outputs"][1]["quantization"].update(zero_point=[10**30]),
    "that float32 holds": lambda document: document["outputs"][1]["quantization"].update(scale=[1e300]),
    "'inputs' cannot be None": lambda document: document.update(inputs=None),
    "it lacks 'tensor'": lambda document: document.update(inputs=[1, 2]),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_wrong_one_is_refused(reason, path, sidecar):
    document = json.loads(sidecar.read_text())
    FAULTS[reason](document)
    sidecar.write_text(json.dumps(document))
    with pytest.raises(FileError, match=rf"net\.tosa\.json.*{reason}"):
        tosmith.load(path)


@pytest.mark.parametrize(
    "content", [b"", b"{", b"[]", b"null", b"\xff\xfe\xfd", b"[" * 100_000], ids=range(6)
)
def test_one_that_is_not_a_sidecar_is_refused(content, path, sidecar):
    sidecar.write_bytes(content)
    with pytest.raises(FileError, match=r"net\.tosa\.json' is (damaged|empty)"):
        tosmith.load(path)


@pytest.mark.parametrize("suffix", [".tosa", ".vgf"])
def test_the_mark_of_seeded_weights_lasts_until_other_weights_are_saved(tmp_path, suffix):
    if suffix == ".vgf":
        pytest.importorskip("vgfpy")
    proto, _ = single("Neg", np.float32([1, 2]))
    path, again = tmp_path / f"net{suffix}", tmp_path / "again.onnx"
    proto.metadata_props.add(key="tosmith.weights", value="seeded")
    tosmith.load(proto).save(path)
    document = json.loads(Path(f"{path}.json").read_text())
    assert (document["version"], document["tosmith.weights"]) == (1, "seeded")
    assert seeded.NOTE in tosmith.load(path).notes
    tosmith.load(path).save(again)
    assert seeded.NOTE in tosmith.load(again).notes

    del proto.metadata_props[:]
    tosmith.load(proto).save(path)
    assert seeded.NOTE not in tosmith.load(path).notes
