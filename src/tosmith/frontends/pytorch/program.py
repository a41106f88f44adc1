"""An exported program, with what its user calls its parts."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Any

from tosmith.frontends.pytorch.dimensions import SizeRules
from tosmith.frontends.pytorch.ports import Keys

_FRAME = re.compile(r'File "(?P<file>[^"\n]*)", line (?P<line>\d+), in (?P<function>.*)(\n {4}(?P<code>.*))?')
_PYTORCHS_OWN = re.compile(r"(^|-packages[/\\])torch(ao)?[/\\]|^<eval_with_key>")
_LONGEST_LINE = 200


@dataclass(frozen=True)
class Place:
    """Where an operator was called. `modules` has the path of each call around it, outermost first."""

    modules: Mapping[str, str] = field(default_factory=dict)  # by a key that is that call's alone
    stack_trace: str = ""

    @staticmethod
    def of(modules: Mapping[str, str], stack_trace: str) -> Place:
        """Without the outermost module, and the one that PyTorch makes up for the nodes that it adds."""
        inner = {key: path for key, path in modules.items() if path and not key.startswith("_empty_")}
        return Place(inner, stack_trace)

    @property
    def line(self) -> str:
        """The innermost line that is the user's own."""
        inside = dropwhile(lambda frame: frame["function"] != "forward", _FRAME.finditer(self.stack_trace))
        frames = [frame for frame in inside if not _PYTORCHS_OWN.search(frame["file"])]
        if not frames:
            return ""
        file, line, code = frames[-1].group("file", "line", "code")
        text = f"{file}:{line}:  {code.strip()[:_LONGEST_LINE]}" if code else f"{file}:{line}"
        return text if text.isprintable() else repr(text)


@dataclass(frozen=True)
class Program:
    """The last three fields are for a file, whose program is traced again under names of our own."""

    exported: Any  # an ExportedProgram
    inputs: Sequence[Keys]
    outputs: Sequence[Keys]
    size_rules: SizeRules | None = None
    stored_names: Mapping[str, str] = field(default_factory=dict)
    places: Mapping[str, Place] | None = None  # by the path of the module that stands for each operator

    def place(self, node: Any) -> Place:
        modules = {key: path for key, (path, _) in (node.meta.get("nn_module_stack") or {}).items()}
        if self.places is None:
            return Place.of(modules, node.meta.get("stack_trace") or "")
        return next((self.places[path] for path in modules.values() if path in self.places), Place())

    def stored_name(self, target: str) -> str:
        return self.stored_names.get(target, target)
