from dataclasses import replace

import numpy as np
import pytest

from tosmith.errors import ExecutionError, InputError, TosmithWarning
from tosmith.images.formats import pixel_format
from tosmith.scenario.vulkan import BufferBinding, ImageBinding, Sampler

pytestmark = pytest.mark.toolchains

ONE = (1, 1, 1)
FLIP = """
layout(binding = 0, FORMAT) uniform readonly IMAGE source;
layout(binding = 1, FORMAT) uniform writeonly IMAGE target;
void main() {
    imageStore(target, ivec2(imageSize(target).x - 1 - ID.x, ID.y), imageLoad(source, ivec2(ID.xy)));
}
"""
SAMPLE = """
layout(binding = 0) uniform sampler2D source;
layout(binding = 1) buffer Out { float o; };
layout(push_constant) uniform At { vec3 at; };
void main() { o = textureLod(source, at.xy, at.z).r; }
"""


def image(number, array, name, width, height, **more):
    return ImageBinding(
        0, number, array.reshape(-1).view(np.uint8), pixel_format(name), width, height, **more
    )


@pytest.fixture
def sample(device, glsl):
    def run(source, *at):
        out = np.zeros(1, np.float32)
        bindings = [source, BufferBinding(0, 1, out.view(np.uint8))]
        device.dispatch(glsl(SAMPLE), bindings, ONE, np.float32(at).tobytes())
        return out[0]

    return run


@pytest.mark.parametrize(
    ("name", "qualifier", "kind"),
    [
        ("R8G8B8A8_UNORM", "rgba8", "image2D"),
        ("R16G16_SFLOAT", "rg16f", "image2D"),
        ("R32G32B32A32_SFLOAT", "rgba32f", "image2D"),
        ("R8_SINT", "r8i", "iimage2D"),
        ("R32_UINT", "r32ui", "uimage2D"),
    ],
)
def test_a_storage_image_is_flipped_as_numpy_flips_it(device, glsl, name, qualifier, kind):
    texel = pixel_format(name)
    source = np.random.default_rng(0).uniform(0, 127, (3, 5, texel.channels)).astype(texel.dtype)
    target = np.zeros_like(source)
    shader = glsl(FLIP, build_options=f"-DFORMAT={qualifier} -DIMAGE={kind}")
    device.dispatch(shader, [image(0, source, name, 5, 3), image(1, target, name, 5, 3)], (5, 3, 1))
    np.testing.assert_array_equal(target, source[:, ::-1])


@pytest.mark.parametrize(
    ("sampler", "x", "expected"),
    [
        (Sampler(), 0.45, 20),
        (Sampler("LINEAR", "LINEAR"), 0.5, 25),
        (Sampler(), 1.4, 40),
        (Sampler(address_mode="REPEAT"), 1.4, 20),
        (Sampler(address_mode="MIRRORED_REPEAT"), 1.4, 30),
        (Sampler(address_mode="CLAMP_BORDER"), 1.4, 0),
        (Sampler(address_mode="CLAMP_BORDER", border_color="FLOAT_OPAQUE_WHITE"), 1.4, 1),
        (
            Sampler("NEAREST", "NEAREST", "NEAREST", "CLAMP_BORDER", "FLOAT_CUSTOM_EXT", (6.5, 0, 0, 0)),
            1.4,
            6.5,
        ),
    ],
)
def test_samplers_filter_and_wrap(sample, sampler, x, expected):
    assert (
        sample(image(0, np.float32([10, 20, 30, 40]), "R32_SFLOAT", 4, 1, sampler=sampler), x, 0.5, 0)
        == expected
    )


def test_mips_are_averages_and_can_be_sampled(device, sample):
    memory = np.zeros(16 + 4 + 2 + 1, np.float32)
    memory[:16] = np.random.default_rng(0).uniform(0, 1, 16)
    source = image(0, memory, "R32_SFLOAT", 8, 2, mips=4)
    device.generate_mips(source)
    first = memory[:16].reshape(2, 4, 2).mean((0, 2))
    np.testing.assert_allclose(memory[16:], [*first, *first.reshape(2, 2).mean(1), first.mean()], rtol=1e-5)
    assert sample(source, 0.9, 0.5, 1) == memory[19]
    assert sample(replace(source, lod=2), 0.9, 0.5, 0) == memory[21]
    blended = sample(replace(source, sampler=Sampler(mip_filter="LINEAR")), 0.9, 0.5, 2.5)
    assert blended == pytest.approx(memory[21:].mean(), rel=1e-3)


def test_one_level_of_an_image_is_written_from_another(device, glsl):
    memory = np.arange(8 + 2, dtype=np.float32)
    levels = [image(lod, memory, "R32_SFLOAT", 4, 2, mips=2, lod=lod) for lod in (0, 1)]
    device.dispatch(glsl(FLIP, build_options="-DFORMAT=r32f -DIMAGE=image2D"), levels, (2, 1, 1))
    assert memory.tolist() == [*range(8), 1, 0]


def test_an_image_does_not_undo_what_its_alias_wrote(device, glsl):
    shader = glsl("""
        layout(binding = 0, r32f) uniform image2D picture;
        layout(binding = 1) buffer B { float b[]; };
        void main() { imageStore(picture, ivec2(0), vec4(5)); b[2] = 6; }
    """)
    memory = np.ones(4, np.float32)
    device.dispatch(
        shader, [image(0, memory, "R32_SFLOAT", 2, 2), BufferBinding(0, 1, memory.view(np.uint8))], ONE
    )
    assert memory.tolist() == [5, 1, 6, 1]


def test_depth_is_sampled_without_its_stencil(sample):
    assert sample(image(0, np.float32([0.25, 9, 0.75, 9]), "D32_SFLOAT_S8_UINT", 2, 1), 0.9, 0.5, 0) == 0.75


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (BufferBinding(0, 0, np.zeros(4, np.uint8)), InputError, "a sampled image, but a buffer is bound"),
        (image(0, np.zeros(4, np.int32), "R32_SINT", 2, 2), InputError, "float texels, but .* R32_SINT"),
        (image(0, np.zeros(3, np.float32), "R32_SFLOAT", 2, 2), InputError, "takes 16 bytes"),
        (image(0, np.zeros(4, np.float32), "R32_SFLOAT", 2, 2, lod=1), InputError, "lod 1"),
        (image(0, np.zeros(6, np.float32), "R32_SFLOAT", 2, 2, mips=3), InputError, "1 to 2 mip levels"),
        (image(0, np.zeros(10**6, np.uint8), "R8_UNORM", 10**6, 1), ExecutionError, "side is 1000000"),
        (image(0, np.zeros(4, np.uint8), "R8_BOOL_ARM", 2, 2), ExecutionError, "cannot use R8_BOOL_ARM"),
    ],
)
def test_an_image_that_does_not_fit_is_refused(sample, source, error, message):
    with pytest.raises(error, match=message):
        sample(source, 0, 0, 0)


def test_a_format_that_differs_from_the_shaders_is_pointed_out(device, glsl):
    bindings = [image(number, np.zeros(1, np.float16), "R16_SFLOAT", 1, 1) for number in (0, 1)]
    with pytest.warns(TosmithWarning, match="as R32_SFLOAT, but the image there is R16_SFLOAT"):
        device.dispatch(glsl(FLIP, build_options="-DFORMAT=r32f -DIMAGE=image2D"), bindings, ONE)
