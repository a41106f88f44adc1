import struct
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tosmith import FileError, InputError
from tosmith.images import dxgi, texels
from tosmith.images.formats import by_number, pixel_format
from tosmith.images.textures import Texture, mip_sizes, read_texture, with_mips, write_texture

RGBA8, RGBA32F = pixel_format("R8G8B8A8_UNORM"), pixel_format("R32G32B32A32_SFLOAT")


@pytest.fixture
def pixels(rng):
    return rng.integers(0, 256, (5, 7, 4), np.uint8)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.dds"


def legacy(width, height, data, flags=4, fourcc=b"", bits=0, masks=(0, 0, 0, 0), pitch=0, caps2=0, mips=0):
    fields = (124, 0x100F, height, width, pitch, 0, mips, 32, flags, fourcc, bits, *masks, 0x1000, caps2)
    return b"DDS " + struct.pack("<7I44x2I4s7I12x", *fields) + data


def dx10(number, dimension=3, flags=0, layers=1, data=bytes(64), **header):
    return legacy(2, 2, struct.pack("<5I", number, dimension, flags, layers, 0) + data, 4, b"DX10", **header)


@pytest.mark.parametrize(
    ("name", "number", "size"),
    [
        ("R8_SINT", 14, 1),
        ("B8G8R8A8_SRGB", 50, 4),
        ("A2B10G10R10_UINT_PACK32", 68, 4),
        ("R16G16B16A16_SFLOAT", 97, 8),
        ("R32G32B32A32_SFLOAT", 109, 16),
        ("R64G64B64A64_SFLOAT", 121, 32),
        ("X8_D24_UNORM_PACK32", 125, 4),
        ("R8_BOOL_ARM", 1000460000, 1),
    ],
)
def test_formats_have_vulkans_numbers(name, number, size):
    assert (by_number(number).name, pixel_format(name.lower()).texel_bytes) == (f"VK_FORMAT_{name}", size)


def test_an_unknown_format_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean VK_FORMAT_R32G32B32A32_SFLOAT"):
        pixel_format("VK_FORMAT_R32G32B32A32_FLOAT")


@pytest.mark.parametrize(
    ("name", "word", "values"),
    [
        ("B10G11R11_UFLOAT_PACK32", 15 << 6 | (16 << 6 | 32) << 11 | 14 << 27, [1, 3, 0.5]),
        ("E5B9G9R9_UFLOAT_PACK32", 256 | 128 << 9 | 16 << 27, [1, 0.5, 0]),
        ("R5G6B5_UNORM_PACK16", 0xF800, [1, 0, 0]),
        ("A2B10G10R10_SINT_PACK32", 1023 | 5 << 10 | 1 << 30, [-1, 5, 0, 1]),
        ("D32_SFLOAT_S8_UINT", 0x3F000000, [0.5]),
    ],
)
def test_packed_texels_mean_what_vulkan_says(name, word, values):
    format = pixel_format(name)
    assert texels.decoded(np.full((1, 1, 1), word, format.dtype), format).ravel().tolist() == values
    assert texels.encoded(np.array([[values]], float), format, []).item() == word


def test_every_dds_format_keeps_its_bytes_and_mips(rng, path):
    for format in dxgi.NUMBERS:
        levels = [
            rng.integers(0, 256, (h, w, format.texel_bytes), np.uint8).view(format.dtype)
            for w, h in [(7, 5), (3, 2), (1, 1)]
        ]
        write_texture(path, Texture(format, tuple(levels)))
        assert [x.tobytes() for x in read_texture(path, format).levels] == [x.tobytes() for x in levels]


@pytest.mark.parametrize("name", ["R8G8B8A8_UNORM", "R8G8B8_UNORM"])
def test_pillow_reads_our_dds(name, pixels, path):
    level = pixels[..., : pixel_format(name).channels]
    write_texture(path, with_mips(Texture(pixel_format(name), (level,)), 3))
    with Image.open(path) as picture:
        np.testing.assert_array_equal(picture, level)


@pytest.mark.parametrize("mode", ["RGBA", "RGB", "L", "LA"])
def test_we_read_pillows_legacy_dds(mode, pixels, path):
    picture = Image.fromarray(pixels).convert(mode)
    picture.save(path)
    write_texture(path.with_suffix(".png"), read_texture(path))
    with Image.open(path.with_suffix(".png")) as ours:
        np.testing.assert_array_equal(ours.convert("RGBA"), picture.convert("RGBA"))


def test_legacy_floats_padded_rows_and_odd_masks(path):
    path.write_bytes(legacy(2, 1, struct.pack("<2f", 1.5, -2), fourcc=struct.pack("<I", 114)))
    assert read_texture(path).levels[0].ravel().tolist() == [1.5, -2]
    path.write_bytes(
        legacy(1, 2, bytes([1, 2, 3, 9, 4, 5, 6, 9]), 0x40, b"", 24, (255, 255 << 8, 255 << 16, 0), 4)
    )
    assert read_texture(path).levels[0].ravel().tolist() == [1, 2, 3, 4, 5, 6]
    path.write_bytes(legacy(1, 1, bytes([0b111_000_01]), 0x40, b"", 8, (0xE0, 0x1C, 3, 0)))
    assert read_texture(path).levels[0].ravel().tolist() == [255, 0, 85]


REFUSED = {
    "cube map": dx10(28, flags=4),
    "is a cube map": legacy(2, 2, b"", caps2=0xFE00),
    "volume": dx10(28, dimension=4),
    "array of 6": dx10(28, layers=6),
    r"block-compressed \(BC7": dx10(98),
    r"block-compressed \(DXT5": legacy(4, 4, bytes(16), fourcc=b"DXT5"),
    "DXGI format 103": dx10(103),
    "has 151 bytes, and needs 164": dx10(28, data=bytes(3)),
    "cut short": b"DDS \0",
    "limit is 65,536": legacy(2**31, 2**31, b""),
    "at least 1x1": legacy(0, 1, b"", fourcc=b"r"),
    "1 to 2 mip levels": dx10(28, mips=2**31),
    "not a DDS": b"\x89PNG",
}


@pytest.mark.parametrize("words", REFUSED)
def test_other_dds_files_are_refused_by_name(words, path):
    path.write_bytes(REFUSED[words])
    with pytest.raises(FileError, match=words):
        read_texture(path)


def test_a_file_of_another_format_is_not_reinterpreted(pixels, path):
    write_texture(path, Texture(RGBA8, (pixels,)))
    np.save(path.with_suffix(".npy"), pixels.astype(np.int32))
    for file in (path, path.with_suffix(".npy")):
        with pytest.raises(FileError, match="tosmith image IN OUT --format VK_FORMAT_R32G32B32A32_SFLOAT"):
            read_texture(file, RGBA32F)


@pytest.mark.parametrize(
    "saved",
    [
        np.asfortranarray,
        lambda x: x.astype(">f4"),
        np.float64,
        lambda x: x[None],
        lambda x: x.transpose(2, 0, 1),
    ],
)
def test_npy_as_users_save_it(saved, pixels, tmp_path):
    np.save(tmp_path / "a.npy", saved(pixels.astype(np.float32)))
    assert read_texture(tmp_path / "a.npy", RGBA32F).levels[0].tobytes() == pixels.astype("<f4").tobytes()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("R32G32B32A32_SFLOAT", lambda x: np.float32(x / 255)),
        ("B8G8R8A8_UNORM", lambda x: x[..., [2, 1, 0, 3]]),
        ("R16G16_UNORM", lambda x: x[..., :2] * 257),
        ("R8G8B8A8_SINT", lambda x: x - 128),
        ("R32G32B32_UINT", lambda x: x[..., :3]),
    ],
)
def test_a_picture_follows_the_formats_meaning(name, expected, pixels, tmp_path):
    Image.fromarray(pixels).save(tmp_path / "a.png")
    (level,) = read_texture(tmp_path / "a.png", pixel_format(name)).levels
    np.testing.assert_array_equal(level, expected(pixels.astype(int)))


def test_mips_halve_and_average(rng):
    level = rng.random((4, 8, 4), np.float32)
    assert mip_sizes(8, 3, 4) == [(8, 3), (4, 1), (2, 1), (1, 1)]
    half = with_mips(Texture(RGBA32F, (level,)), 2).levels[1]
    np.testing.assert_allclose(half, level.reshape(2, 2, 4, 2, 4).mean((1, 3)), rtol=1e-6)


def test_textures_need_no_pillow():
    code = "import sys, tosmith.images.textures; sys.exit('PIL' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.toolchains
@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("R16G16B16A16_FLOAT", "R16G16B16A16_SFLOAT"),
        ("R32G32B32A32_FLOAT", "R32G32B32A32_SFLOAT"),
        ("R11G11B10_FLOAT", "B10G11R11_UFLOAT_PACK32"),
        ("D32_FLOAT_S8X24_UINT", "D32_SFLOAT_S8_UINT"),
        ("B8G8R8A8_UNORM", "B8G8R8A8_UNORM"),
        ("R8G8_SINT", "R8G8_SINT"),
    ],
)
def test_we_read_and_write_arms_files_byte_for_byte(theirs, ours, path):
    from support.ml_sdk import dds_utils

    format, again, array = pixel_format(ours), path.with_name("b.dds"), path.with_suffix(".npy")
    size = ("--height", 5, "--width", 7, "--element-size", format.texel_bytes, "--element-dtype", "fp16")
    dds_utils("--action", "generate", *size, "--format", f"DXGI_FORMAT_{theirs}", "--output", path)
    texture = read_texture(path, format)
    write_texture(again, texture)
    assert again.read_bytes() == path.read_bytes()
    dds_utils("--action", "to_npy", "--input", again, "--output", array, "--element-size", 1)
    np.testing.assert_array_equal(np.load(array)[0], texture.levels[0].view(np.int8))
