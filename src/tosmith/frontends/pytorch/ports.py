"""What an exported program's inputs and outputs are called, from the way forward() takes and returns them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tosmith.errors import require

Keys = tuple[Any, ...]  # the way to a tensor through tuples and dicts


@dataclass(frozen=True)
class Port:
    keys: Keys
    node: str  # in the program's graph

    @property
    def name(self) -> str:
        return "_".join(map(str, self.keys))


def input_ports(program: Any) -> list[Port]:
    """The tensors among forward()'s arguments. Its other arguments were fixed by the export."""
    call = program.module_call_graph[0].signature
    specs = [spec for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]
    ports = []
    for (is_keyword, key, *inner), spec in zip(_leaves(call.in_spec), specs, strict=True):
        if not _is_fixed(spec):
            names = call.forward_arg_names or ()
            keys = (key, *inner) if is_keyword else (names[key], *inner) if names else (spec.arg.name,)
            ports.append(Port(keys, spec.arg.name))
    return ports


def output_ports(program: Any) -> list[Port]:
    """`output`, or `output_0` and so on, or the keys of a dict or the fields of a named tuple."""
    specs = [spec for spec in program.graph_signature.output_specs if spec.kind.name == "USER_OUTPUT"]
    leaves = _leaves(program.call_spec.out_spec)
    ports = [
        Port(keys if keys and isinstance(keys[0], str) and keys[0] else ("output", *keys), spec.arg.name)
        for keys, spec in zip(leaves, specs, strict=True)
        if not _is_fixed(spec)
    ]
    require(ports, "forward() returns no tensor")
    return ports


def _is_fixed(spec: Any) -> bool:
    return type(spec.arg).__name__ == "ConstantArgument"


def _leaves(tree: Any) -> Iterator[Keys]:
    if tree.is_leaf():
        yield ()
        return
    # The context is a dict's keys, a named tuple's class, or a dataclass's fields and those that are None.
    keys = getattr(tree.context, "_fields", tree.context)
    if isinstance(keys, list) and keys and isinstance(keys[0], list):
        keys = keys[0]
    if not isinstance(keys, list | tuple) or len(keys) != tree.num_children:
        keys = range(tree.num_children)
    for key, child in zip(keys, tree.children(), strict=True):
        yield from ((key, *inner) for inner in _leaves(child))
