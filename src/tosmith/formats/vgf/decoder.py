"""Reads the container of a VGF that cannot be trusted. A field's number is its place in Arm's schema."""

import struct
from collections.abc import Sized
from enum import Enum
from typing import TypeVar

from tosmith.errors import require
from tosmith.formats.flatbuffer import Table
from tosmith.formats.vgf.package import (
    Binding,
    Category,
    Constant,
    DescriptorSet,
    Language,
    Module,
    ModuleKind,
    Package,
    PushConstantRange,
    Resource,
    Sampler,
    Segment,
)
from tosmith.ir import Shape

_MAGICS = (b"VGF1", struct.pack("<I", 0xF0E1D2C3))
_NEWEST = (0, 5)
# The version, then an offset and a size for the modules, the sequence, the resources and the constants.
_HEADER = struct.Struct("<8x3B5x8Q48x")
_RAW_CONSTANTS = b"CONST00\0"
_CONSTANTS_HEADER = struct.Struct("<8xQ")
_CONSTANT_ENTRY = struct.Struct("<IiQQ")
_UNSET = 0xFFFFFFFF
_SAMPLER_TAG = 1
_HIGHEST_RANK = 32

_E = TypeVar("_E", bound=Enum)


def decode(content: bytes) -> Package:
    require(content[:4] in _MAGICS, "it is not a VGF file")
    major, minor, patch, *bounds = _HEADER.unpack(_part(memoryview(content), 0, _HEADER.size))
    require(
        (major, minor) <= _NEWEST,
        f"it is VGF {major}.{minor}.{patch}, and this tosmith reads up to {_NEWEST[0]}.{_NEWEST[1]}",
    )
    sections = [_part(memoryview(content), *bounds[k : k + 2]) for k in range(0, len(bounds), 2)]
    modules, sequence, resources = map(Table.root, sections[:3])
    package = Package(
        tuple(map(_module, modules.tables(0))),
        tuple(map(_resource, resources.tables(0))),
        tuple(map(_segment, sequence.tables(0))),
        _bindings(sequence.tables(1), sequence.strings(3)),
        _bindings(sequence.tables(2), sequence.strings(4)),
        _constants(sections[3]),
        (major, minor, patch),
    )
    _check_indices(package)
    return package


def _part(data: memoryview, offset: int, size: int) -> memoryview:
    require(offset + size <= len(data), "it is truncated or damaged: it points outside itself")
    return data[offset : offset + size]


def _member(kinds: type[_E], number: int, what: str) -> _E:
    require(any(kind.value == number for kind in kinds), f"it is damaged: {what} cannot be {number}")
    return kinds(number)


def _numbers(table: Table | None, field: int, code: str) -> Shape:
    raw = table.raw(field, struct.calcsize("<" + code)) if table else b""
    return tuple(number for (number,) in struct.iter_unpack("<" + code, raw))


def _optional(table: Table, field: int, default: int) -> int | None:
    number = table.integer(field, "I", default)
    return None if number == _UNSET else number


def _module(table: Table) -> Module:
    tag, holder = table.integer(3, "B"), table.table(4)
    language = _member(Language, tag, "a module's language") if tag else None
    code: bytes | str = b""
    if language and holder:
        code = bytes(holder.raw(0, 4)) if language is Language.SPIRV else holder.string(0)
    kind = _member(ModuleKind, table.integer(0, "B"), "a module's type")
    return Module(kind, table.string(1), table.string(2), language, code or None)


def _resource(table: Table) -> Resource:
    shape, strides = (_numbers(table.table(3), field, "q") for field in (0, 1))
    require(len(shape) <= _HIGHEST_RANK, f"it is damaged: a resource has rank {len(shape)}")
    config = table.table(5) if table.integer(4, "B") == _SAMPLER_TAG else None
    return Resource(
        _member(Category, table.integer(2, "B"), "a resource's category"),
        _optional(table, 0, default=0),
        table.integer(1, "I"),
        shape,
        strides,
        _optional(table, 6, default=_UNSET),
        Sampler(*(config.integer(field, "I") for field in range(5))) if config else None,
    )


def _bindings(tables: list[Table], names: list[str] | None = None) -> tuple[Binding, ...]:
    named = dict(enumerate(names or ()))
    return tuple(
        Binding(t.integer(0, "I"), t.integer(1, "I"), named.get(k, "")) for k, t in enumerate(tables)
    )


def _descriptor_set(position: int, table: Table) -> DescriptorSet:
    index = _optional(table, 1, default=_UNSET)
    return DescriptorSet(position if index is None else index, _bindings(table.tables(0)))


def _segment(table: Table) -> Segment:
    # Before 0.5, a graph constant's id is its place in the file.
    constants = {entry.integer(0, "I"): entry.integer(1, "I") for entry in table.tables(9)}
    dispatch_shape = _numbers(table, 7, "I") or (0, 0, 0)
    require(len(dispatch_shape) == 3, f"it is damaged: a dispatch has {len(dispatch_shape)} dimensions")
    return Segment(
        _member(ModuleKind, table.integer(0, "B"), "a segment's type"),
        table.string(1),
        table.integer(2, "I"),
        tuple(_descriptor_set(*item) for item in enumerate(table.tables(3))),
        _bindings(table.tables(4)),
        _bindings(table.tables(5)),
        constants or {index: index for index in _numbers(table, 6, "I")},
        dispatch_shape,
        tuple(PushConstantRange(*(t.integer(field, "I") for field in range(3))) for t in table.tables(8)),
    )


def _constants(section: memoryview) -> tuple[Constant, ...]:
    if not len(section):
        return ()
    if section[: len(_RAW_CONSTANTS)] != _RAW_CONSTANTS:  # a FlatBuffer, before 0.4
        tables = Table.root(section).tables(0)
        return tuple(Constant(t.integer(0, "I"), t.raw(2), t.integer(1, "q")) for t in tables)
    (count,) = _CONSTANTS_HEADER.unpack(_part(section, 0, _CONSTANTS_HEADER.size))
    entries = _part(section, _CONSTANTS_HEADER.size, count * _CONSTANT_ENTRY.size)
    data = section[_CONSTANTS_HEADER.size + len(entries) :]
    constants = tuple(
        Constant(resource, _part(data, offset, size), sparsity)
        for resource, sparsity, size, offset in _CONSTANT_ENTRY.iter_unpack(entries)
    )
    require(
        sum(len(constant.data) for constant in constants) <= len(data), "it is damaged: constants overlap"
    )
    return constants


def _check_indices(package: Package) -> None:
    def check(index: int, items: Sized, noun: str) -> None:
        require(index < len(items), f"it is damaged: it refers to {noun} {index}, and has {len(items)}")

    users: list[Binding | Constant] = [*package.inputs, *package.outputs, *package.constants]
    for segment in package.segments:
        check(segment.module, package.modules, "module")
        for index in segment.constants.values():
            check(index, package.constants, "constant")
        users += [*segment.inputs, *segment.outputs]
        users += [binding for descriptors in segment.descriptor_sets for binding in descriptors.bindings]
    for user in users:
        check(user.resource, package.resources, "resource")
