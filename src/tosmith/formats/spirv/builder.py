"""Collects the instructions of a SPIR-V module by section, with each type and constant once."""

import struct
from collections import defaultdict
from enum import IntEnum

import numpy as np

from tosmith.formats.spirv.binary import MAGIC, MOST_OPERANDS, SCALAR_TYPES, Words, instruction, text_words
from tosmith.formats.spirv.numbering import Code
from tosmith.ir import Array, DType, TensorType

_VERSION = 0x00010500
_LOGICAL_ADDRESSING, _VULKAN_MEMORY_MODEL = 0, 3
# A character takes at most two words, even when it is escaped.
_LONGEST_TEXT = MOST_OPERANDS // 2 - 1

# Shader, Int8, TensorsARM, GraphARM and VulkanMemoryModel.
_CAPABILITIES = (1, 39, 4174, 4191, 5345)
_EXTENSIONS = ("SPV_ARM_tensors", "SPV_ARM_graph", "SPV_KHR_vulkan_memory_model")
_TYPE_CAPABILITIES = {
    DType.FP16: 9, DType.INT48: 11, DType.INT16: 22,
    DType.FP8E4M3: 4212, DType.FP8E5M2: 4212, DType.BF16: 5116,
}  # fmt: skip
_TYPE_EXTENSIONS = {
    DType.FP8E4M3: "SPV_EXT_float8",
    DType.FP8E5M2: "SPV_EXT_float8",
    DType.BF16: "SPV_KHR_bfloat16",
}


class Section(IntEnum):
    """In the order that a module must have them."""

    CAPABILITIES, EXTENSIONS, IMPORTS, MEMORY_MODEL, STRINGS, NAMES, DECORATIONS = range(7)
    GLOBALS, ENTRY_POINTS, GRAPH, REMARKS = range(7, 11)


class Builder:
    def __init__(self) -> None:
        self._sections: defaultdict[Section, list[int]] = defaultdict(list)
        self._capabilities = set(_CAPABILITIES)
        self._extensions = set(_EXTENSIONS)
        self._declared: dict[tuple[int, ...], int] = {}
        self._last_id = 0

    def finish(self) -> bytes:
        for capability in sorted(self._capabilities):
            self.add(Section.CAPABILITIES, Code.CAPABILITY, capability)
        for extension in sorted(self._extensions):
            self.add(Section.EXTENSIONS, Code.EXTENSION, *text_words(extension))
        self.add(Section.MEMORY_MODEL, Code.MEMORY_MODEL, _LOGICAL_ADDRESSING, _VULKAN_MEMORY_MODEL)
        words = [MAGIC, _VERSION, 0, self._last_id + 1, 0]
        for section in Section:
            words += self._sections[section]
        return struct.pack(f"<{len(words)}I", *words)

    def add(self, section: Section, code: int, *operands: int) -> None:
        self._sections[section] += instruction(code, *operands)

    def define(self, section: Section, code: int, type: int | None, *operands: int) -> int:
        """Add an instruction that has a result, and return the result's id."""
        self._last_id += 1
        self.add(section, code, *([] if type is None else [type]), self._last_id, *operands)
        return self._last_id

    def declare(self, code: int, type: int | None, *operands: int, section: Section = Section.GLOBALS) -> int:
        """Like `define`, but equal declarations share their id."""
        key = (code, type or 0, *operands)
        if key not in self._declared:
            self._declared[key] = self.define(section, code, type, *operands)
        return self._declared[key]

    def instruction_set(self, name: str) -> int:
        if name.startswith("NonSemantic."):
            self._extensions.add("SPV_KHR_non_semantic_info")
        return self.declare(Code.EXT_INST_IMPORT, None, *text_words(name), section=Section.IMPORTS)

    def string(self, text: str) -> int:
        return self.declare(Code.STRING, None, *_whole_or_empty(text), section=Section.STRINGS)

    def name(self, id: int, text: str) -> None:
        self.add(Section.NAMES, Code.NAME, id, *_whole_or_empty(text))

    def type(self, type: TensorType) -> int:
        """Rank 0 is a scalar here, and no tensor."""
        if not type.rank:
            return self._scalar_type(type.dtype)
        element, rank = self._scalar_type(type.dtype), self.integer(type.rank)
        array = self.declare(Code.TYPE_ARRAY, None, self._scalar_type(DType.INT32), rank)
        shape = self.declare(Code.CONSTANT_COMPOSITE, array, *map(self.integer, type.shape))
        return self.declare(Code.TYPE_TENSOR, None, element, rank, shape)

    def integer(self, number: int) -> int:
        return self.declare(Code.CONSTANT, self._scalar_type(DType.INT32), number % (1 << 32))

    def constant(self, array: Array, dtype: DType) -> int:
        type = self.type(TensorType(dtype, array.shape))
        if array.ndim:
            parts = [self.constant(array[k, ...], dtype) for k in range(len(array))]
            return self.declare(Code.CONSTANT_COMPOSITE, type, *parts)
        if dtype is DType.BOOL:
            return self.declare(Code.CONSTANT_TRUE if array else Code.CONSTANT_FALSE, type)
        bits = int(np.asarray(array, dtype.numpy).view(f"u{dtype.numpy.itemsize}"))
        words = (bits % (1 << 32), bits >> 32) if dtype is DType.INT48 else (bits,)
        return self.declare(Code.CONSTANT, type, *words)

    def _scalar_type(self, dtype: DType) -> int:
        if dtype in _TYPE_CAPABILITIES:
            self._capabilities.add(_TYPE_CAPABILITIES[dtype])
        if dtype in _TYPE_EXTENSIONS:
            self._extensions.add(_TYPE_EXTENSIONS[dtype])
        code, *operands = SCALAR_TYPES[dtype]
        return self.declare(code, None, *operands)


def _whole_or_empty(text: str) -> Words:
    return text_words(text if len(text) <= _LONGEST_TEXT else "")
