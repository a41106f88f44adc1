"""The names that `attrs.NAME` can have, so that a misspelt one is found when its file is read."""

import ast
import difflib
from collections.abc import Iterator
from functools import cache

import onnx

from tosmith.errors import FileError
from tosmith.frontends.tflite.schema import enum_names, option_names
from tosmith.ir import tosa
from tosmith.targets.expressions import Expression
from tosmith.targets.source_facts import onnx_defaults
from tosmith.targets.target import Rule


def check_attribute_names(rule: Rule) -> None:
    if not (read := set(_read_by(rule))):
        return
    by_op = [_attributes_of(op) for op in rule.ops or _every_operator()]
    if rule.ops and None in by_op:  # a custom operator may have any
        return
    known = sorted({name for names in by_op for name in names or ()})
    if stray := read.difference(known):
        name, owners = min(stray), " or ".join(rule.ops) or "any operator"
        close = difflib.get_close_matches(name, known, 1)
        guess = f" (did you mean {close[0]}?)" if close else ""
        raise FileError(f"'{rule.file}': rule {rule.id!r}: {name!r} is no attribute of {owners}{guess}")


def _read_by(rule: Rule) -> Iterator[str]:
    for piece in (rule.when, rule.require, *rule.reason.pieces, *rule.remedy.pieces):
        for node in ast.walk(piece.tree) if isinstance(piece, Expression) else ():
            match node:
                case ast.Attribute(value=ast.Name(id="attrs"), attr=name):
                    yield name


def _every_operator() -> list[str]:
    in_onnx = (schema.name for schema in onnx.defs.get_all_schemas())
    return [*in_onnx, *enum_names("BuiltinOperator").values(), *tosa.__all__]


@cache
def _attributes_of(op: str) -> frozenset[str] | None:
    """TFLite's schema does not tie options to operators, so each may have any of them."""
    if onnx.defs.has(op):
        return frozenset(onnx_defaults(op, 1))
    names = {param.name for param in getattr(getattr(tosa, op, None), "params", ())}
    if op in enum_names("BuiltinOperator").values():
        return option_names() | names
    return frozenset(names) if op in tosa.__all__ else None
