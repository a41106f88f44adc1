"""Where an engine takes each decision that a tuner may overrule."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

from tosmith.ir import Origin

# A frozen dataclass of numbers, booleans and strings.
Choices = TypeVar("Choices")


@dataclass
class Decision:
    """One for all the kernels of one shape. `origins` say which layers' time it affects."""

    default: Any
    chosen: Any
    candidates: Callable[[], Sequence[Any]]
    origins: list[Origin] = field(default_factory=list)


class Chooser:
    """`overrides` hold, by key, the fields of the choice to take instead of the rule's."""

    def __init__(self, overrides: Mapping[str, Mapping[str, Any]] | None = None) -> None:
        self._overrides = overrides or {}
        self.decisions: dict[str, Decision] = {}

    def choose(
        self, key: str, origin: Origin, default: Choices, candidates: Callable[[], Sequence[Choices]]
    ) -> Choices:
        """`key` names the kernel's family and all of its shape that matters, and nothing of the model.

        An override counts only if it is among the `candidates`, the most promising first, so that no
        record can make an engine emit a kernel that is not valid.
        """
        chosen = default
        if (wanted := self._overrides.get(key)) is not None:
            chosen = next((each for each in candidates() if fields_of(each) == wanted), default)
        self.decisions.setdefault(key, Decision(default, chosen, candidates)).origins.append(origin)
        return chosen


def fields_of(choices: Any) -> dict[str, Any]:
    return asdict(choices)
