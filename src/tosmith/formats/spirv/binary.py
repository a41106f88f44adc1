"""What the SPIR-V reader and writer share: instructions as words, and the numbering."""

import struct
from collections.abc import Iterator, Sequence
from enum import IntEnum

from tosmith.errors import require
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
BINDING, DESCRIPTOR_SET = 33, 34

# The instruction set numbers TOSA's operators from 0, and ends before CONST.
OPERATORS: dict[int, Op] = {code - 1: op for code, op in tosa.BY_CODE.items() if code < tosa.Structural.CONST}
ACCUMULATORS = {1: DType.INT32, 2: DType.FP16, 3: DType.FP32, 4: DType.INT48}


class Code(IntEnum):
    NAME = 5
    STRING = 7
    LINE = 8
    EXTENSION = 10
    EXT_INST_IMPORT = 11
    EXT_INST = 12
    MEMORY_MODEL = 14
    CAPABILITY = 17
    TYPE_VOID = 19
    TYPE_BOOL = 20
    TYPE_INT = 21
    TYPE_FLOAT = 22
    TYPE_ARRAY = 28
    TYPE_STRUCT = 30
    TYPE_POINTER = 32
    CONSTANT_TRUE = 41
    CONSTANT_FALSE = 42
    CONSTANT = 43
    CONSTANT_COMPOSITE = 44
    CONSTANT_NULL = 46
    VARIABLE = 59
    DECORATE = 71
    COMPOSITE_EXTRACT = 81
    NO_LINE = 317
    TYPE_TENSOR = 4163
    GRAPH_CONSTANT = 4181
    GRAPH_ENTRY_POINT = 4182
    GRAPH = 4183
    GRAPH_INPUT = 4184
    GRAPH_SET_OUTPUT = 4185
    GRAPH_END = 4186
    TYPE_GRAPH = 4190
    CONSTANT_REPLICATE = 4461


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
