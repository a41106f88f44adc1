"""A model's description among the debug strings of a module, which a driver ignores."""

from tosmith.formats.description import KEY
from tosmith.formats.spirv.binary import instructions, split_text, text_words
from tosmith.formats.spirv.builder import Builder, Section
from tosmith.formats.spirv.numbering import Code

_PREFIX = f"{KEY} "
_PIECE = 30_000  # SPIR-V ends a string at 65,535 characters


def add_description(builder: Builder, text: str) -> None:
    for start in range(0, len(text), _PIECE):
        builder.define(
            Section.STRINGS, Code.STRING, None, *text_words(_PREFIX + text[start : start + _PIECE])
        )


def description_in(spirv: bytes) -> str | None:
    strings = (split_text(words[1:])[0] for code, words in instructions(spirv) if code == Code.STRING)
    return "".join(text.removeprefix(_PREFIX) for text in strings if text.startswith(_PREFIX)) or None


def names_its_writer(spirv: bytes) -> bool:
    """Ours have 0 in the header's third word."""
    return any(spirv[8:12])
