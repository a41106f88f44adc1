"""Images that shaders sample: inside a VGF with its stored sampler, and with generated mip levels."""

import numpy as np
import pytest
from support import ml_sdk
from support.scenarios import RGBA32F, bindings, buffer, dispatch, graph, image, run

from tosmith import scenario
from tosmith.cli import main
from tosmith.formats.vgf.encoder import encode
from tosmith.formats.vgf.package import (
    Binding,
    Category,
    DescriptorSet,
    DescriptorType,
    Language,
    Module,
    ModuleKind,
    Package,
    Resource,
    Sampler,
    Segment,
)
from tosmith.images.formats import pixel_format
from tosmith.images.textures import Texture, read_texture, write_texture

NEAREST, LINEAR = 0, 1
REPEAT, CLAMP_EDGE, CLAMP_BORDER = 0, 2, 3
OPAQUE_WHITE = 4
# Each pixel samples the place that is SHIFT pixels to the right and down.
SHIFTER = """#version 450
layout(binding = FROM) uniform sampler2D source;
layout(binding = TO, rgba32f) uniform writeonly image2D target;
void main() {
    vec2 place = (vec2(gl_GlobalInvocationID.xy) + 0.5 + SHIFT) / vec2(imageSize(target));
    imageStore(target, ivec2(gl_GlobalInvocationID.xy), textureLod(source, place, 0));
}
"""
RESOURCES = [graph("shift.vgf"), image("x", 3, 2, src="x.dds"), image("y", 3, 2, dst="y.dds")]


def save_shifter(path, sampler, shift=1.0):
    """One segment copies the input to an image, and another samples that through an alias."""

    def picture(category, type, **more):
        return Resource(category, type, pixel_format(RGBA32F).number, (1, 2, 3, 4), **more)

    sampled, stored = DescriptorType.COMBINED_IMAGE_SAMPLER, DescriptorType.STORAGE_IMAGE
    resources = (
        picture(Category.INPUT, sampled),
        picture(Category.INTERMEDIATE, stored, alias_group=0),
        picture(Category.INTERMEDIATE, sampled, alias_group=0, sampler=sampler),
        picture(Category.OUTPUT, stored),
    )
    modules, segments = [], []
    for k, by in enumerate((0.0, shift)):
        slots = Binding(2 * k, 2 * k), Binding(2 * k + 1, 2 * k + 1)
        code = SHIFTER.replace("FROM", str(2 * k)).replace("TO", str(2 * k + 1)).replace("SHIFT", str(by))
        modules.append(Module(ModuleKind.SHADER, f"shift_{k}", "main", Language.GLSL, code))
        sets = (DescriptorSet(0, slots),)
        segments.append(
            Segment(ModuleKind.SHADER, f"s{k}", k, sets, slots[:1], slots[1:], dispatch_shape=(3, 2, 1))
        )
    ends = (Binding(0, 0, "input_0"),), (Binding(3, 3, "output_0"),)
    path.write_bytes(encode(Package(tuple(modules), resources, tuple(segments), *ends, ())))
    return path


def test_inspect_and_the_template_know_a_vgfs_images(tmp_path, x, capsys):
    path = save_shifter(tmp_path / "shift.vgf", Sampler(NEAREST, NEAREST, REPEAT, REPEAT, 0))
    with pytest.raises(SystemExit, match="0"):
        main(["inspect", str(path)])
    assert f"input         {RGBA32F}" in capsys.readouterr().out
    made = scenario.template(path, inputs=[tmp_path / "x.dds"], outputs=[tmp_path / "y.png"])
    assert [r["image"]["dims"] for r in made["resources"][1:]] == [[1, 3, 2, 1]] * 2


@pytest.mark.toolchains
@pytest.mark.parametrize(
    ("sampler", "shift", "down", "across"),
    [
        (Sampler(NEAREST, NEAREST, REPEAT, REPEAT, 0), 1.0, "wrap", "wrap"),
        (Sampler(NEAREST, NEAREST, REPEAT, CLAMP_BORDER, OPAQUE_WHITE), 1.0, "constant", "wrap"),
        (Sampler(LINEAR, LINEAR, CLAMP_EDGE, CLAMP_EDGE, 0), 0.5, "edge", "edge"),
    ],
    ids=["repeat", "two modes", "linear"],
)
def test_a_vgfs_own_image_is_read_with_its_stored_sampler(tmp_path, x, sampler, shift, down, across):
    save_shifter(tmp_path / "shift.vgf", sampler, shift)
    slots = [{"set": 0, "id": 0, "resource_ref": "x"}, {"set": 0, "id": 3, "resource_ref": "y"}]
    run(tmp_path, RESOURCES, [dispatch(bindings=slots)])
    white = {"constant_values": 1} if down == "constant" else {}
    wider = np.pad(x[0], [(0, 0), (0, 1), (0, 0)], across)
    padded = np.pad(wider, [(0, 1), (0, 0), (0, 0)], down, **white)
    rows = (1 - shift) * padded[:-1] + shift * padded[1:]
    wanted = (1 - shift) * rows[:, :-1] + shift * rows[:, 1:]
    np.testing.assert_allclose(read_texture(tmp_path / "y.dds").levels[0], wanted, atol=1e-6)


@pytest.mark.toolchains
def test_missing_mip_levels_are_generated_as_in_arms_runner(tmp_path, rng):
    first = rng.random((4, 8, 4), np.float32)
    write_texture(tmp_path / "x.dds", Texture(pixel_format(RGBA32F), (first,)))
    (tmp_path / "fetch.comp").write_text("""#version 450
        layout(binding = 0) uniform sampler2D source;
        layout(binding = 1) buffer Out { vec4 texels[]; };
        void main() { texels[gl_WorkGroupID.x] = texelFetch(source, ivec2(gl_WorkGroupID.x, 0), 2); }
    """)
    resources = [
        {"shader": {"uid": "s", "type": "GLSL", "src": "fetch.comp"}},
        image("x", 8, 4, src="x.dds", mips=3, shader_access="readonly", tiling="OPTIMAL"),
        buffer("y", 32, dst="y.npy"),
    ]
    compute = {"shader_ref": "s", "rangeND": [2, 1, 1], "bindings": bindings("x", "y")}
    run(tmp_path, resources, [{"dispatch_compute": compute}], repeat=2)
    ml_sdk.scenario_runner(tmp_path / "scenario.json", "--output", "arm")
    for result in ("y.npy", "arm/y.npy"):
        texels = np.load(tmp_path / result).view(np.float32).reshape(2, 4)
        np.testing.assert_allclose(texels, first.reshape(4, 2, 4, 4).mean((0, 2)), atol=1e-6)
