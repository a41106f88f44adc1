import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from PIL import Image
from support.onnx_graphs import parse
from support.scenarios import buffer, dispatch, graph, group, image, run, save_doubler, tensor, write

import tosmith
from tosmith import scenario
from tosmith.errors import Caution
from tosmith.formats import vgf
from tosmith.images.formats import pixel_format
from tosmith.images.textures import Texture, read_texture, with_mips, write_texture

DIMS = [1, 2, 3, 4]
PLAIN = [graph("doubler.vgf"), tensor("x", DIMS, src="x.npy"), tensor("y", DIMS, dst="y.npy")]


@pytest.mark.parametrize(
    ("suffix", "name", "engine"),
    [
        (".vgf", "dispatch_graph", "cpu"),
        (".vgf", "dispatch_vgf", "reference"),
        (".tosa", "dispatch_graph", "reference"),
        (".onnx", "dispatch_graph", "reference"),
    ],
)
def test_a_graph_is_any_model(tmp_path, x, suffix, name, engine):
    model = save_doubler(tmp_path / f"model{suffix}")
    report = run(tmp_path, [graph(model.name), *PLAIN[1:]], [dispatch("x", "y", name=name)], engine)
    assert report.outputs == {"y": tmp_path / "y.npy"}
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 2 * x + 1, strict=True)


@pytest.mark.parametrize("name", ["dispatch_spirv_graph", "dispatch_data_graph"])
def test_a_spirv_graph_takes_its_constants_from_the_scenario(tmp_path, rng, name):
    model = parse("g (float[4,64] x) => (float[4,64] y) { y = Mul(x, w) }")
    x, packed, given = rng.random((3, 4, 64), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(packed, "w"))
    tosmith.load(model).save(tmp_path / "g.vgf")
    (tmp_path / "g.spv").write_bytes(vgf.read_package(tmp_path / "g.vgf").modules[0].code)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "w.npy", given)
    resources = [
        {"shader": {"uid": "g", "type": "SPIR-V", "src": "g.spv"}},
        {"graph_constant": {"uid": "w", "dims": [4, 64], "format": "VK_FORMAT_R32_SFLOAT", "src": "w.npy"}},
        tensor("x", [4, 64], src="x.npy"),
        tensor("y", [4, 64], dst="y.npy"),
    ]
    run(tmp_path, resources, [dispatch("x", "y", name=name, graph_constants=["w"])])
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x * given)


@pytest.mark.parametrize(
    ("on_image", "on_tensor"), [({}, {"alias_target": {"resource_ref": "picture"}}), (group(), group())]
)
def test_a_write_through_a_tensor_is_seen_through_its_image(tmp_path, x, on_image, on_tensor):
    resources = [*PLAIN[:2], tensor("y", DIMS, **on_tensor), image("picture", 3, 2, dst="y.dds", **on_image)]
    run(tmp_path, resources, [dispatch("x", "y")])
    np.testing.assert_array_equal(read_texture(tmp_path / "y.dds").levels[0], 2 * x[0] + 1)


def test_each_repeat_reads_what_the_last_one_wrote_through_an_alias(tmp_path, x):
    resources = [
        PLAIN[0],
        tensor("x", DIMS, src="x.npy", **group()),
        tensor("y", DIMS, dst="y.npy", **group()),
    ]
    run(tmp_path, resources, [dispatch("x", "y")], repeat=3)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), 8 * x + 7, rtol=1e-6)


def test_offsets_place_aliases_side_by_side(tmp_path, x):
    resources = [
        PLAIN[0],
        tensor("x", DIMS, src="x.npy", **group()),
        tensor("y", DIMS, **group(96)),
        buffer("both", 192, dst="both.npy", **group()),
    ]
    run(tmp_path, resources, [dispatch("x", "y")])
    expected = np.concatenate([x, 2 * x + 1]).reshape(-1).view(np.int8)
    np.testing.assert_array_equal(np.load(tmp_path / "both.npy"), expected, strict=True)


def test_a_narrower_tensor_sees_the_left_of_each_row(tmp_path, x):
    resources = [image("i", 3, 2, src="x.dds", **group()), tensor("t", [1, 2, 2, 4], dst="t.npy", **group())]
    run(tmp_path, resources)
    np.testing.assert_array_equal(np.load(tmp_path / "t.npy"), x[:, :, :2])


def test_an_image_is_read_from_a_picture_and_written_to_one(tmp_path, rng):
    pixels = rng.integers(0, 256, (2, 3, 4), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "in.png")
    resources = [
        image("i", 3, 2, "VK_FORMAT_R8G8B8A8_UNORM", src="in.png", dst="out.png", **group()),
        tensor("t", DIMS, "VK_FORMAT_R8_UINT", dst="t.npy", **group()),
    ]
    run(tmp_path, resources)
    np.testing.assert_array_equal(np.load(tmp_path / "t.npy")[0], pixels, strict=True)
    np.testing.assert_array_equal(Image.open(tmp_path / "out.png"), pixels)


def test_only_the_first_mip_level_is_written(tmp_path, rng):
    first = rng.random((4, 4, 4), np.float32)
    write_texture(tmp_path / "in.dds", with_mips(Texture(pixel_format("R32G32B32A32_SFLOAT"), (first,)), 3))
    run(tmp_path, [image("i", 4, 4, src="in.dds", dst="out.dds", mips=2, tiling="OPTIMAL")])
    np.testing.assert_array_equal(read_texture(tmp_path / "out.dds").levels, [first])


def test_barriers_and_boundaries_go_by_either_name(tmp_path, x):
    access = {"src_access": "graph_write", "dst_access": "graph_read"}
    commands = [
        dispatch("x", "between"),
        {"dispatch_barrier": {"tensor_barrier_refs": ["b"], "memory_barrier_refs": []}},
        {"pipeline_barrier": {"tensor_barrier_refs": ["b"]}},
        {"mark_boundary": {"resources": ["between"], "frame_id": 0}},
        dispatch("between", "y"),
        {"frame_boundary": {"resources": ["y"]}},
    ]
    barrier = {"tensor_barrier": {"uid": "b", "tensor_resource": "between", **access}}
    run(tmp_path, [*PLAIN, tensor("between", DIMS), barrier], commands)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), 4 * x + 3, rtol=1e-6)


def test_a_bom_crlf_and_another_working_folder_change_nothing(tmp_path, x, monkeypatch):
    path = write(tmp_path, PLAIN, [dispatch("x", "y")])
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2), "utf-8-sig", newline="\r\n")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    scenario.run("../scenario.json", output="new/results", engine="reference")
    np.testing.assert_array_equal(np.load("new/results/y.npy"), 2 * x + 1)


def test_backslashes_and_upper_case_suffixes_change_nothing(tmp_path, x):
    (tmp_path / "in").mkdir()
    for name in ("doubler.vgf", "x.dds"):
        (tmp_path / name).rename(tmp_path / "in" / name.upper())
    resources = [
        graph("in\\DOUBLER.VGF"),
        image("i", 3, 2, src=".\\in\\X.DDS", **group()),
        tensor("x", DIMS, **group()),
        tensor("y", DIMS, dst="out\\Y.NPY"),
    ]
    run(tmp_path, resources, [dispatch("x", "y")])
    np.testing.assert_array_equal(np.load(tmp_path / "out" / "Y.NPY"), 2 * x + 1)


@pytest.mark.parametrize("stored", [np.asfortranarray, lambda x: x.astype(">f4")])
def test_a_file_in_another_order_gives_the_same_values(tmp_path, x, stored):
    np.save(tmp_path / "x.npy", stored(x))
    run(tmp_path, PLAIN, [dispatch("x", "y")])
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 2 * x + 1)


def test_a_file_of_another_type_keeps_its_bits_with_a_warning(tmp_path, x):
    with pytest.warns(tosmith.TosmithWarning, match="without conversion"):
        report = run(tmp_path, [tensor("t", DIMS, "VK_FORMAT_R32_SINT", src="x.npy", dst="t.npy")])
    np.testing.assert_array_equal(np.load(tmp_path / "t.npy"), x.view(np.int32), strict=True)
    assert [type(note) for note in report.notes] == [Caution]


def test_scalars_and_bfloat16_pass_through(tmp_path):
    np.save(tmp_path / "in.npy", np.array(1.5, ml_dtypes.bfloat16))
    format = "VK_FORMAT_R16_SFLOAT_FPENCODING_BFLOAT16_ARM"
    report = run(tmp_path, [tensor("t", [], format, src="in.npy", dst="out.npy")])
    saved = np.load(tmp_path / "out.npy")
    assert (saved.dtype, saved.shape, saved.view(ml_dtypes.bfloat16), report.notes) == ("V2", (), 1.5, ())


def test_a_dry_run_writes_nothing(tmp_path, x):
    report = run(tmp_path, PLAIN, [dispatch("x", "y")], dry_run=True)
    assert (report.outputs, report.timings) == ({}, ())
    assert not (tmp_path / "y.npy").exists()
