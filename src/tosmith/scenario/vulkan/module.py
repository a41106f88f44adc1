"""A SPIR-V module, indexed for the questions that running a shader raises."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from tosmith.errors import require
from tosmith.formats.spirv import binary
from tosmith.formats.spirv.numbering import Code


@dataclass
class Instruction:
    opcode: int
    operands: list[int]

    def text(self, start: int) -> str:
        return binary.split_text(self.operands[start:])[0]


class Module:
    """Raises ConversionError for what is not SPIR-V, and LookupError where something is missing."""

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
            if opcode == Code.FUNCTION:
                body = self.functions[operands[1]] = []
            elif opcode == Code.FUNCTION_END:
                body = None
            elif body is not None:
                body.append(instruction)
            elif opcode == Code.NAME:
                self.names[operands[0]] = instruction.text(1)
            elif opcode == Code.DECORATE:
                self.decorations[operands[0]][operands[1]] = operands[-1]
            elif opcode == Code.MEMBER_DECORATE:
                self.member_decorations[operands[0], operands[1]][operands[2]] = operands[-1]
            elif Code.TYPE_BOOL <= opcode <= Code.TYPE_POINTER:
                self.definitions[operands[0]] = instruction
            elif Code.CONSTANT_TRUE <= opcode <= Code.SPEC_CONSTANT_OP or opcode == Code.VARIABLE:
                self.definitions[operands[1]] = instruction
        require(body is None, "its last function is cut short")

    @property
    def version(self) -> tuple[int, int]:
        return self.header[6], self.header[5]

    def find(self, opcode: Code) -> list[Instruction]:
        return [instruction for instruction in self.instructions if instruction.opcode == opcode]

    def number(self, constant: int) -> int:
        """An expression of specialization constants is left to the driver, and counts as 1."""
        definition = self.definitions[constant]
        return definition.operands[2] if definition.opcode in (Code.CONSTANT, Code.SPEC_CONSTANT) else 1

    def to_bytes(self) -> bytes:
        words = []
        for instruction in self.instructions:
            words += binary.instruction(instruction.opcode, *instruction.operands)
        return self.header + np.array(words, "<u4").tobytes()
