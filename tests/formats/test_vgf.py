import struct
from dataclasses import replace
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from support.every_operator import control_flow, every_operator, with_state
from support.saving import read, save, structure
from support.vgf_packages import WEIGHTS, scaling, two_segments, with_shader

import tosmith
from tosmith import formats
from tosmith.cli import main
from tosmith.errors import ConversionError, FileError
from tosmith.formats.spirv import read_graph_module
from tosmith.formats.vgf import constant_array, read_package, segment_graph
from tosmith.formats.vgf.encoder import encode
from tosmith.formats.vgf.package import (
    Sampler,
)
from tosmith.formats.vgf.packaging import package_graph
from tosmith.ir import (
    DType,
    Graph,
    Quantization,
    TensorSpec,
    TensorType,
    interpret,
    placeholder,
    tosa,
)

FIXTURE = Path(__file__).parents[1] / "fixtures" / "sidecar_v1.vgf"
X = np.linspace(-3, 3, 24, dtype=np.float32).reshape(4, 6)


def written(package, folder):
    (folder / "made.vgf").write_bytes(encode(package))
    return folder / "made.vgf"


def run(path, *arrays, **selection):
    model = tosmith.load(path, **selection)
    session = tosmith.compile(model, engine="reference")
    return list(session.run(dict(zip(model.inputs, arrays, strict=True))).values())


def command(*words):
    with pytest.raises(SystemExit) as exit:
        main(list(map(str, words)))
    return exit.value.code


def test_every_operator_keeps_its_attributes_constants_and_layer(tmp_path):
    graph, _ = every_operator(lambda op, signature: op is not tosa.IDENTITY and DType.INT4 not in signature)
    again = read(save(graph, tmp_path / "net.vgf"))
    assert list(again.outputs) == list(graph.outputs)
    assert structure(again) == structure(graph)


def test_int4_and_constant_outputs_keep_their_values(tmp_path):
    graph, arrays = every_operator(lambda op, signature: op is tosa.IDENTITY or DType.INT4 in signature)
    again = read(save(graph, tmp_path / "net.vgf"))
    for got, wanted in zip(interpret(again, arrays), interpret(graph, arrays), strict=True):
        np.testing.assert_array_equal(got.astype(np.float64), wanted.astype(np.float64), strict=True)


def test_rank_0_survives(tmp_path):
    x, row = placeholder(TensorType(DType.FP32, ())), placeholder(TensorType(DType.FP32, (5,)))
    total = tosa.RESHAPE(tosa.REDUCE_SUM(row, axis=0), shape=()) + x
    path = save(Graph.of([x, row], [total, tosa.ARGMAX(row, axis=0) + 1, x]), tmp_path / "net.vgf")
    got = run(path, np.array(0.5, np.float32), np.float32([1, 2, 9, 3, 4]))
    assert [y.tolist() for y in got] == [19.5, 3, 0.5]


@pytest.mark.parametrize(
    ("case", "words"), [(control_flow, "Loop 'repeat'"), (with_state, "variable 'total'")]
)
def test_what_spirv_lacks_is_refused_by_name(case, words, tmp_path):
    with pytest.raises(ConversionError, match=words):
        save(case()[0], tmp_path / "net.vgf")
    assert not list(tmp_path.iterdir())


def test_the_file_holds_the_names_and_types_of_the_source(tmp_path):
    x = placeholder(TensorType(DType.INT8, (3,)))
    spec = TensorSpec(np.dtype(np.uint8), (3,), Quantization((0.5,), (128,)))
    formats.save(tmp_path / "net.vgf", Graph({"x": x}, {"y": tosa.BITWISE_NOT(x)}), {"x": spec}, {"y": spec})
    for path in (tmp_path / "net.vgf", FIXTURE):
        model = tosmith.load(path)
        assert (dict(model.inputs), dict(model.outputs)) == ({"x": spec}, {"y": spec})
        assert run(path, np.uint8([0, 5, 200]))[0].tolist() == [255, 250, 55]
    assert [entry.name for entry in tmp_path.iterdir()] == ["net.vgf"]


def test_start_at_and_end_at_cut_at_named_tensors(tmp_path):
    path = save(scaling(), tmp_path / "net.vgf")
    np.testing.assert_array_equal(run(path, X, end_at="tosa_abs_0")[0], abs(X))
    np.testing.assert_array_equal(run(path, X, start_at="tosa_abs_0")[0], X * WEIGHTS)


def test_segments_are_joined_through_aliases(tmp_path):
    path = written(two_segments(), tmp_path)
    np.testing.assert_array_equal(run(path, X)[0], -(abs(X) * WEIGHTS).reshape(6, 4))
    package = read_package(path)
    later = segment_graph(package, package.segments[1])
    np.testing.assert_array_equal(interpret(later, [X.reshape(6, 4)])[0], -abs(X).reshape(6, 4))


def test_a_graph_module_tells_its_bindings():
    package = package_graph(scaling())
    spirv = package.modules[0].code
    module = read_graph_module(spirv, {0: -constant_array(package, 0)})
    assert [*module.inputs.values(), *module.outputs.values()] == [(0, 0), (0, 1)]
    np.testing.assert_array_equal(interpret(module.graph, [X])[0], -abs(X) * WEIGHTS)
    with pytest.raises(FileError, match=r"graph constant 0 must be float32\[4,6\]"):
        read_graph_module(spirv, {0: WEIGHTS.T})
    with pytest.raises(FileError, match="given no data"):
        read_graph_module(spirv, {})


def test_we_read_all_that_arms_library_writes(tmp_path):
    package = with_shader()
    image = replace(package.resources[4], descriptor_type=1, strides=(16, 4), sampler=Sampler(1, 0, 2, 3, 4))
    package = replace(package, resources=(*package.resources[:4], image, package.resources[5]))
    package = replace(package, segments=(replace(package.segments[0], constants={9: 1}), package.segments[1]))
    again = read_package(written(package, tmp_path))
    assert again.segments[0].constants == {9: 1}
    assert again.segments[1] == package.segments[1]
    assert replace(again, segments=package.segments, version=package.version) == package


def test_version_0_3_has_its_constants_in_a_flatbuffer(tmp_path):
    builder = flatbuffers.Builder()
    data = builder.CreateByteVector((2 * WEIGHTS).tobytes())
    builder.StartObject(3)
    builder.PrependUOffsetTRelativeSlot(2, data, 0)
    entry = builder.EndObject()
    builder.StartVector(4, 1, 4)
    builder.PrependUOffsetTRelative(entry)
    entries = builder.EndVector()
    builder.StartObject(1)
    builder.PrependUOffsetTRelativeSlot(0, entries, 0)
    builder.Finish(builder.EndObject())
    content = bytearray(encode(package_graph(scaling())))
    struct.pack_into("<I4x3B", content, 0, 0xF0E1D2C3, 0, 3, 0)
    struct.pack_into("<2Q", content, 64, len(content), len(builder.Output()))
    (tmp_path / "old.vgf").write_bytes(content + builder.Output())
    np.testing.assert_array_equal(run(tmp_path / "old.vgf", X)[0], abs(X) * (2 * WEIGHTS))


def test_a_shader_is_inspected_but_not_loaded(tmp_path, capsys):
    path = written(with_shader(), tmp_path)
    with pytest.raises(FileError, match=r"(?s)'later' is a shader.*scenario run"):
        tosmith.load(path)
    assert command("inspect", path) == 0
    shown = capsys.readouterr().out
    assert all(words in shown for words in ("blur", "GLSL", "alias group 7", "dispatch [6,4,1]", "binding 1"))
    assert command("inspect", path, "--json") == 0
    assert '"entry_point": "main"' in capsys.readouterr().out


def test_modules_and_constants_are_extracted(tmp_path, capsys):
    path = written(with_shader(), tmp_path)
    assert command("inspect", path, "--extract-module", 1, "-o", tmp_path / "blur.comp") == 0
    assert (tmp_path / "blur.comp").read_text(encoding="utf-8") == "// größe\nvoid main() {}"
    assert command("inspect", path, "--extract-constant", 0, "-o", tmp_path / "w.npy") == 0
    np.testing.assert_array_equal(np.load(tmp_path / "w.npy"), WEIGHTS, strict=True)
    assert command("inspect", path, "--extract-module", -1, "-o", tmp_path / "none.spv") == 1
    assert "its modules are 0 to 1" in capsys.readouterr().err
    assert command("inspect", path, "--extract-module", 0) == 2
    assert command("inspect", path, "--extract-module", 0, "-o", path) == 1


def changed_resource(index, **changes):
    package = two_segments()
    resources = [replace(r, **changes) if k == index else r for k, r in enumerate(package.resources)]
    return replace(package, resources=tuple(resources))


@pytest.mark.parametrize(
    ("package", "words"),
    [
        (lambda: changed_resource(4, alias_group=None), "read before anything writes it"),
        (lambda: changed_resource(4, strides=(32, 4)), "is no reshape of it"),
        (lambda: changed_resource(1, shape=(6, 4)), r"the graph takes it as float32\[4,6\]"),
        (lambda: changed_resource(1, shape=(-1, 6)), "must be static"),
        (lambda: changed_resource(0, shape=(40, 6)), "has 96 bytes"),
        (lambda: changed_resource(1, format=37), "VK_FORMAT_R8G8B8A8_UNORM"),
    ],
)
def test_a_package_that_contradicts_itself_is_refused(package, words, tmp_path):
    with pytest.raises(FileError, match=words):
        tosmith.load(written(package(), tmp_path))


def test_a_newer_version_is_refused(tmp_path):
    content = bytearray(FIXTURE.read_bytes())
    content[9] = 99
    (tmp_path / "new.vgf").write_bytes(content)
    with pytest.raises(FileError, match=r"VGF 0\.99\.0"):
        tosmith.load(tmp_path / "new.vgf")


def test_a_truncated_file_is_refused(tmp_path):
    content, path = bytes(encode(two_segments())), tmp_path / "damaged.vgf"
    for size in range(1, len(content), 97):
        path.write_bytes(content[:size])
        with pytest.raises(FileError):
            read(path)


@pytest.mark.parametrize("name", ["executorch_sobel", "arm_resnet8_int8"])
def test_arms_file_computes_what_its_tosa_file_does(name, corpus, rng):
    path = corpus / "foreign" / f"{name}.vgf"
    (spec,) = tosmith.load(path).inputs.values()
    x = rng.integers(-128, 128, spec.shape).astype(spec.dtype)
    np.testing.assert_array_equal(run(path, x)[0], run(path.with_suffix(".tosa"), x)[0], strict=True)
