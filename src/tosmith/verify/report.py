"""What a verification found."""

from dataclasses import dataclass

from tosmith.ir import Layer
from tosmith.verify.comparison import Difference

_MOST_LAYERS_NAMED = 5


@dataclass(frozen=True)
class Divergence:
    """The first layer whose result differs, though every tensor that could be compared before it agrees."""

    layer: Layer
    difference: Difference
    unchecked: list[Layer]  # those just before it, whose results were merged or folded away


@dataclass(frozen=True)
class Report:
    """`outputs` has each output's worst sample. A failure has a `divergence`, or else is `unlocated`."""

    runtime: str
    samples: int
    outputs: list[Difference]
    notes: list[str]
    divergence: Divergence | None = None
    unlocated: str | None = None

    @property
    def passed(self) -> bool:
        return all(output.passed for output in self.outputs)

    def explanation(self) -> str:
        failed = sum(not output.passed for output in self.outputs)
        if not failed:
            return f"every output agrees with {self.runtime}"
        verb = "differs" if failed == 1 else "differ"
        lines = [f"{failed} of {len(self.outputs)} outputs {verb} from {self.runtime}"]
        if found := self.divergence:
            lines.append(f"the first layer that diverges is {found.layer}")
            lines.append(f"its result {found.difference.tensor!r} is {found.difference}")
            if found.unchecked:
                named = ", ".join(map(str, found.unchecked[-_MOST_LAYERS_NAMED:]))
                more = len(found.unchecked) - _MOST_LAYERS_NAMED
                named += f" and {more} more" if more > 0 else ""
                lines.append(f"the cause may also lie in what feeds it and cannot be compared alone: {named}")
        else:
            lines.append(f"the first layer that diverges cannot be located: {self.unlocated}")
        return "\n  ".join(lines)
