"""What an exported program's inputs and outputs are called, from the way forward() takes and returns them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

Keys = tuple[Any, ...]  # the way to a tensor through tuples and dicts


@dataclass(frozen=True)
class Container:
    """A tuple, a dict or the like. An item that is None is no container itself."""

    context: Any  # a dict's keys, a named tuple's fields, or a dataclass's fields and those that are None
    items: Sequence[Container | None]

    @staticmethod
    def of(tree: Any) -> Container | None:
        if tree.is_leaf():
            return None
        return Container(
            getattr(tree.context, "_fields", tree.context), list(map(Container.of, tree.children()))
        )

    @property
    def keys(self) -> Sequence[Any]:
        keys = self.context
        if isinstance(keys, list) and keys and isinstance(keys[0], list):
            keys = keys[0]
        is_named = isinstance(keys, list | tuple) and len(keys) == len(self.items)
        return keys if is_named else range(len(self.items))


def port_name(keys: Keys) -> str:
    return "_".join(map(str, keys))


def input_keys(arguments: Container | None, names: Sequence[str], nodes: Sequence[str | None]) -> list[Keys]:
    """`nodes` has a name for each argument, or None for one that the export has fixed."""
    return [
        (key, *inner) if is_keyword else (names[key], *inner) if names else (node,)
        for (is_keyword, key, *inner), node in zip(_leaves(arguments), nodes, strict=True)
        if node
    ]


def output_keys(results: Container | None, nodes: Sequence[str | None]) -> list[Keys]:
    """`output`, or `output_0` and so on, or the keys of a dict or the fields of a named tuple."""
    return [
        keys if keys and isinstance(keys[0], str) and keys[0] else ("output", *keys)
        for keys, node in zip(_leaves(results), nodes, strict=True)
        if node
    ]


def interface_of(exported: Any) -> tuple[list[Keys], list[Keys]]:
    call, signature = exported.module_call_graph[0].signature, exported.graph_signature
    return (
        input_keys(Container.of(call.in_spec), call.forward_arg_names or (), _nodes(signature.input_specs)),
        output_keys(Container.of(call.out_spec), _nodes(signature.output_specs)),
    )


def input_nodes(exported: Any) -> list[str]:
    return list(filter(None, _nodes(exported.graph_signature.input_specs)))


def output_nodes(exported: Any) -> list[str]:
    return list(filter(None, _nodes(exported.graph_signature.output_specs)))


def _nodes(specs: Sequence[Any]) -> list[str | None]:
    return [
        None if type(spec.arg).__name__ == "ConstantArgument" else spec.arg.name
        for spec in specs
        if spec.kind.name in ("USER_INPUT", "USER_OUTPUT")
    ]


def _leaves(container: Container | None) -> Iterator[Keys]:
    if container is None:
        yield ()
        return
    for key, item in zip(container.keys, container.items, strict=True):
        yield from ((key, *inner) for inner in _leaves(item))
