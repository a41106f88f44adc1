"""Lets a command take a group of options as one parameter."""

import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """A parameter whose type is a dataclass becomes one option for each of the dataclass's fields."""
    parameters = _parameters(command)
    groups: dict[str, Any] = {
        p.name: p.annotation for p in parameters if dataclasses.is_dataclass(p.annotation)
    }
    members = {name: _parameters(group) for name, group in groups.items()}

    @functools.wraps(command)
    def flat(**given: Any) -> None:
        built = {name: groups[name](**{p.name: given.pop(p.name) for p in members[name]}) for name in groups}
        command(**given, **built)

    expanded = [member for p in parameters for member in members.get(p.name, [p])]
    flat.__annotations__ = {p.name: p.annotation for p in expanded}
    vars(flat)["__signature__"] = inspect.Signature(expanded)
    return flat


def _parameters(function: Any) -> list[inspect.Parameter]:
    hints = typing.get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters.values()
    return [p.replace(kind=p.KEYWORD_ONLY, annotation=hints[p.name]) for p in parameters]
