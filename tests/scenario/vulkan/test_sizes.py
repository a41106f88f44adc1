import pytest
from support.spirv_shaders import FIRST_FREE, FLOAT, TWO, with_every_binding, with_push_constants

from tosmith.errors import FileError
from tosmith.formats.spirv.numbering import Code
from tosmith.scenario.vulkan import Shader, compile_shader


@pytest.fixture(autouse=True)
def without_validator(monkeypatch):
    monkeypatch.setenv("PATH", "")


def nested(code, operands, depth):
    """`operands` gives those of each type, from the type inside it."""
    inner = [FLOAT, *range(FIRST_FREE, FIRST_FREE + depth - 1)]
    return with_push_constants([(code, FIRST_FREE + k, *operands(each)) for k, each in enumerate(inner)])


def push_size(spirv, **constants):
    return compile_shader(Shader(spirv, "SPIR-V", **constants)).interface.push_constants_size


def test_an_array_has_the_length_that_the_scenario_gives():
    assert push_size(with_every_binding(), constants={0: 5}) == 16 + 5 * 8


def test_structures_of_structures_are_each_measured_once():
    assert push_size(nested(Code.TYPE_STRUCT, lambda inner: [inner] * 2, 29)) == 4 * 2**29


@pytest.mark.parametrize(
    ("spirv", "words"),
    [
        (nested(Code.TYPE_ARRAY, lambda inner: [inner, TWO], 200), "the limit is 4 GiB"),
        (nested(Code.TYPE_STRUCT, lambda inner: [inner], 300), "nest more than 255"),
        (with_push_constants([(Code.TYPE_STRUCT, FIRST_FREE, FIRST_FREE)]), "nest more than 255"),
    ],
    ids=["large", "deep", "endless"],
)
def test_a_type_past_the_limits_is_refused(spirv, words):
    with pytest.raises(FileError, match=words):
        push_size(spirv)
