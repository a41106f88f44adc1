"""What the SPIR-V reader and writer share: instructions as words, and TOSA's numbering."""

import struct
from collections.abc import Iterator, Sequence

from tosmith.errors import require
from tosmith.formats.spirv.numbering import Code
from tosmith.ir import DType, Op, tosa

Words = Sequence[int]
# A descriptor set, and a binding in it.
Slot = tuple[int, int]

MAGIC = 0x07230203
HEADER_WORDS = 5
MOST_OPERANDS = 0xFFFE
TOSA_SET = "TOSA.001000.1"
DEBUG_SET = "NonSemantic.Graph.DebugInfo.1"
DEBUG_GRAPH, DEBUG_OPERATION = 1, 2

# The instruction set numbers TOSA's operators from 0, and ends before CONST.
OPERATORS: dict[int, Op] = {code - 1: op for code, op in tosa.BY_CODE.items() if code < tosa.Structural.CONST}
ACCUMULATORS = {1: DType.INT32, 2: DType.FP16, 3: DType.FP32, 4: DType.INT48}


# The instruction that declares each type, without its id. Integers are signless, and int48 takes 64 bits.
SCALAR_TYPES: dict[DType, tuple[int, ...]] = {
    DType.BOOL: (Code.TYPE_BOOL,),
    DType.INT8: (Code.TYPE_INT, 8, 0),
    DType.INT16: (Code.TYPE_INT, 16, 0),
    DType.INT32: (Code.TYPE_INT, 32, 0),
    DType.INT48: (Code.TYPE_INT, 64, 0),
    DType.FP8E4M3: (Code.TYPE_FLOAT, 8, 4214),
    DType.FP8E5M2: (Code.TYPE_FLOAT, 8, 4215),
    DType.FP16: (Code.TYPE_FLOAT, 16),
    DType.BF16: (Code.TYPE_FLOAT, 16, 0),
    DType.FP32: (Code.TYPE_FLOAT, 32),
}


def instructions(spirv: bytes) -> Iterator[tuple[int, Words]]:
    """Each instruction's code and operands."""
    whole = len(spirv) % 4 == 0 and len(spirv) >= 4 * HEADER_WORDS
    require(whole and spirv[:4] == struct.pack("<I", MAGIC), "it is not SPIR-V")
    words = struct.unpack(f"<{len(spirv) // 4}I", spirv)
    at = HEADER_WORDS
    while at < len(words):
        count, code = divmod(words[at], 1 << 16)
        require(0 < count <= len(words) - at, f"the SPIR-V is truncated or damaged at word {at}")
        yield code, words[at + 1 : at + count]
        at += count


def instruction(code: int, *operands: int) -> list[int]:
    require(len(operands) <= MOST_OPERANDS, f"a SPIR-V instruction ends at {MOST_OPERANDS} operands")
    return [len(operands) + 1 << 16 | code, *operands]


def text_words(text: str) -> Words:
    data = text.encode(errors="backslashreplace")
    count = len(data) // 4 + 1
    return struct.unpack(f"<{count}I", data.ljust(4 * count, b"\0"))


def split_text(words: Words) -> tuple[str, Words]:
    """The text that `words` start with, and the words after it."""
    data = struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0]
    return data.decode(errors="replace"), words[len(data) // 4 + 1 :]
