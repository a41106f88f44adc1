"""Writes src/tosmith/author/opsets.pyi from ONNX's schemas. Each opset lists what changed since the last."""

from pathlib import Path

from tosmith.author.constructors import signature
from tosmith.author.schemas import ML, VERSIONS, operators

STUBS = Path(__file__).resolve().parents[1] / "src" / "tosmith" / "author" / "opsets.pyi"

HEAD = """\
# Written by scripts/author_stubs.py.
# mypy: disable-error-code="override, assignment, overload-overlap"
# ruff: noqa
# fmt: off
from collections.abc import Callable, Iterable
from typing import Any, Literal, overload

from numpy.typing import ArrayLike, DTypeLike
from onnx import SparseTensorProto

from tosmith.author.constructors import Opset
from tosmith.author.graph import Var
from tosmith.author.types import Type

class AnyOpset(Opset):
    def __getattr__(self, name: str) -> Callable[..., Any]: ...
"""


def class_name(version, domain):
    return f"{'Ml' if domain else ''}Opset{version}"


def methods(version, domain):
    return {name: str(signature(operator)) for name, operator in operators(version, domain).items()}


def opset_class(version, domain):
    is_first = version == VERSIONS[domain][0]
    before, now = {} if is_first else methods(version - 1, domain), methods(version, domain)
    changed = [
        f"def {name}(self, {now[name][1:]}: ..." for name in sorted(now) if now[name] != before.get(name)
    ]
    gone = [f"{name}: None" for name in sorted(before.keys() - now.keys())]
    head = f"class {class_name(version, domain)}({'Opset' if is_first else class_name(version - 1, domain)}):"
    return "\n    ".join([head, *(changed + gone or ["..."])]) + "\n"


def stubs():
    opsets = [(version, domain) for domain, versions in VERSIONS.items() for version in versions]
    domains = {"": "Literal['ai.onnx', ''] = ...", ML: f"Literal['{ML}']"}
    forms = [f"(version: Literal[{v}], domain: {domains[d]}) -> {class_name(v, d)}" for v, d in opsets]
    forms.append("(version: int, domain: str = ...) -> AnyOpset")
    overloads = "".join(f"@overload\ndef opset{form}: ...\n" for form in forms)
    return "\n".join([HEAD, *(opset_class(*opset) for opset in opsets), overloads])


if __name__ == "__main__":
    STUBS.write_text(stubs(), encoding="utf-8")
