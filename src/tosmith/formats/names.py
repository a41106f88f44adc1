"""Names that a file can hold, and a node's source layers as text."""

import json
import re
from collections import Counter

from tosmith.ir import Layer, Origin

# Arm's tools end a name at a NUL, and UTF-8 has no surrogates.
_UNWRITABLE = re.compile("[\0\ud800-\udfff]")
# Any number of operators may share one location, and each writer repeats it for all of them.
_LONGEST_LOCATION = 1 << 16


def is_writable(name: str) -> bool:
    return bool(name) and not _UNWRITABLE.search(name)


class Names:
    """Hands out each name once in a whole file."""

    def __init__(self, reserved: set[str]) -> None:
        self._reserved = reserved
        self._given: set[str] = set()
        self._counts: Counter[str] = Counter()

    def keep(self, name: str, kind: str) -> str:
        if name in self._given or not is_writable(name):
            return self.new(kind)
        self._given.add(name)
        return name

    def new(self, kind: str) -> str:
        while True:
            name = f"tosa_{kind}_{self._counts[kind]}"
            self._counts[kind] += 1
            if name not in self._reserved and name not in self._given:
                self._given.add(name)
                return name


def location_of(origin: Origin) -> str:
    return json.dumps([{"layer": layer.name, "op": layer.op} for layer in origin.layers])


def origin_of(location: str) -> Origin | None:
    """None for the locations that other producers write."""
    if len(location) > _LONGEST_LOCATION:
        return None
    try:
        layers = tuple(Layer(str(entry["layer"]), str(entry["op"])) for entry in json.loads(location))
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    return Origin(layers) if layers else None
