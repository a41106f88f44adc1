"""A SPIR-V module, indexed for the questions that running a shader raises."""

from collections import defaultdict
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from tosmith.formats.spirv import binary


class Op(IntEnum):
    NAME = 5
    MEMORY_MODEL = 14
    ENTRY_POINT = 15
    EXECUTION_MODE = 16
    CAPABILITY = 17
    TYPE_BOOL = 20
    TYPE_INT = 21
    TYPE_FLOAT = 22
    TYPE_VECTOR = 23
    TYPE_MATRIX = 24
    TYPE_IMAGE = 25
    TYPE_SAMPLER = 26
    TYPE_SAMPLED_IMAGE = 27
    TYPE_ARRAY = 28
    TYPE_RUNTIME_ARRAY = 29
    TYPE_STRUCT = 30
    TYPE_POINTER = 32
    CONSTANT_TRUE = 41
    CONSTANT = 43
    SPEC_CONSTANT_TRUE = 48
    SPEC_CONSTANT_FALSE = 49
    SPEC_CONSTANT = 50
    SPEC_CONSTANT_OP = 52
    FUNCTION = 54
    FUNCTION_END = 56
    FUNCTION_CALL = 57
    VARIABLE = 59
    DECORATE = 71
    MEMBER_DECORATE = 72
    EXECUTION_MODE_ID = 331


class Decoration(IntEnum):
    SPEC_ID = 1
    BUFFER_BLOCK = 3
    ROW_MAJOR = 4
    ARRAY_STRIDE = 6
    MATRIX_STRIDE = 7
    BUILT_IN = 11
    BINDING = 33
    DESCRIPTOR_SET = 34
    OFFSET = 35


@dataclass
class Instruction:
    opcode: int
    operands: list[int]

    def text(self, start: int) -> str:
        return binary.split_text(self.operands[start:])[0]


class Module:
    """Raises ConversionError, ValueError or LookupError for what is not laid out as SPIR-V."""

    def __init__(self, data: bytes) -> None:
        self.instructions = [
            Instruction(code, list(operands)) for code, operands in binary.instructions(data)
        ]
        self.header = data[: 4 * binary.HEADER_WORDS]
        self.definitions: dict[int, Instruction] = {}  # types, constants and variables
        self.names: dict[int, str] = {}
        self.decorations: dict[int, dict[int, int]] = defaultdict(dict)
        self.member_decorations: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        self.functions: dict[int, list[Instruction]] = {}
        self._index()

    def _index(self) -> None:
        body: list[Instruction] | None = None
        for instruction in self.instructions:
            opcode, operands = instruction.opcode, instruction.operands
            if opcode == Op.FUNCTION:
                body = self.functions[operands[1]] = []
            elif opcode == Op.FUNCTION_END:
                body = None
            elif body is not None:
                body.append(instruction)
            elif opcode == Op.NAME:
                self.names[operands[0]] = instruction.text(1)
            elif opcode == Op.DECORATE:
                self.decorations[operands[0]][operands[1]] = operands[-1]
            elif opcode == Op.MEMBER_DECORATE:
                self.member_decorations[operands[0], operands[1]][operands[2]] = operands[-1]
            elif Op.TYPE_BOOL <= opcode <= Op.TYPE_POINTER:
                self.definitions[operands[0]] = instruction
            elif Op.CONSTANT_TRUE <= opcode <= Op.SPEC_CONSTANT_OP or opcode == Op.VARIABLE:
                self.definitions[operands[1]] = instruction
        if body is not None:
            raise ValueError("its last function is cut short")

    @property
    def version(self) -> tuple[int, int]:
        return self.header[6], self.header[5]

    def find(self, opcode: Op) -> list[Instruction]:
        return [instruction for instruction in self.instructions if instruction.opcode == opcode]

    def to_bytes(self) -> bytes:
        words = []
        for instruction in self.instructions:
            words += binary.instruction(instruction.opcode, *instruction.operands)
        return self.header + np.array(words, "<u4").tobytes()
