"""Warns of what Vulkan allows and hardly anyone means: a graph that reads nothing, or loses a result."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from tosmith.errors import Caution
from tosmith.scenario.steps import GraphStep, Step
from tosmith.scenario.storage import Storage


def cautions(steps: Sequence[Step]) -> Iterator[Caution]:
    written: set[Storage] = set()
    for step in steps:
        if not isinstance(step, GraphStep):
            written.update(slot.storage for slot in step.slots)  # only the shader knows which it writes
            continue
        for storage in step.inputs.values():
            filled = (other for other in storage.memory.members if other.is_loaded or other in written)
            if not any(_overlap(storage, other) for other in filled):
                yield Caution(
                    f"{step.where}: the graph reads {storage.uid!r} as zeros, since it has no src, "
                    "aliases nothing that has one, and no earlier command writes it"
                )
        for first, second in combinations(step.outputs.values(), 2):
            if first.memory is second.memory and first.offset == second.offset:
                yield Caution(
                    f"{step.where}: two outputs go to the same memory, through {first.uid!r} and "
                    f"{second.uid!r}, so one replaces the other"
                )
        written.update(step.outputs.values())


def _overlap(first: Storage, second: Storage) -> bool:
    return first.offset < second.end and second.offset < first.end
