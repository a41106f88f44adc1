"""Runs samples through a graph one at a time, and keeps only statistics of its tensors."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from tosmith import ops
from tosmith.errors import InputError
from tosmith.ir import Array, DType, Graph, TensorSpec, Value
from tosmith.model import Model, Session
from tosmith.model.carrier import checked
from tosmith.quantize.grids import BINS

Sample = Mapping[str, Array]
Tensors = Mapping[Value, Array]


@runtime_checkable
class SampleSet(Protocol):
    """Samples that can be counted, and read more than once."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Sample]: ...


def sound_samples(samples: SampleSet, specs: Mapping[str, TensorSpec]) -> Iterator[Sample]:
    """Each is checked, and its floats are made float32."""
    for k, sample in enumerate(samples):
        if not isinstance(sample, Mapping) or sample.keys() != specs.keys():
            raise InputError(f"sample {k} must be a dict of arrays for {', '.join(map(repr, specs))}")
        try:
            yield {name: _sound(name, sample[name], spec) for name, spec in specs.items()}
        except InputError as error:
            raise InputError(f"sample {k}: {error}") from None


def _sound(name: str, given: Array, spec: TensorSpec) -> Array:
    array = checked(name, given, spec)
    if not DType.of(spec.dtype).is_float:
        return array
    with np.errstate(over="ignore"):
        array = array.astype(np.float32, copy=False)
    if not np.isfinite(array).all():
        raise InputError(f"input {name!r} holds NaN or infinity, and no range can be measured from those")
    return array


class Probe:
    """Gives inner tensors of a graph. Its variables carry over from each sample to the next."""

    def __init__(
        self, graph: Graph, inputs: Mapping[str, TensorSpec], values: Iterable[Value], engine: str
    ) -> None:
        self._values = {str(k): value for k, value in enumerate(dict.fromkeys(values))}
        flat = {key: ops.reshape(value, [value.size]) for key, value in self._values.items()}
        specs = {key: TensorSpec(value.dtype.numpy, value.shape) for key, value in flat.items()}
        self._session = Session(Model(Graph(graph.inputs, flat, graph.variables), inputs, specs), engine)

    def __call__(self, sample: Sample) -> Tensors:
        results = self._session.run(sample)
        return {value: results[key].reshape(value.shape) for key, value in self._values.items()}

    def over(self, samples: Iterable[Sample]) -> Iterator[Tensors]:
        self._session.reset()
        return map(self, samples)


@dataclass(frozen=True)
class Extent:
    """The least and the greatest value seen. Both are NaN if one value was."""

    low: float
    high: float

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    @property
    def with_zero(self) -> tuple[float, float]:
        return min(self.low, 0.0), max(self.high, 0.0)


def extents_and_means(
    runs: Iterable[Tensors], averaged: Collection[Value]
) -> tuple[dict[Value, Extent], dict[Value, Array]]:
    """The extent of every tensor, and the mean of each element of those in `averaged`."""
    extents: dict[Value, Extent] = {}
    sums, count = {value: np.zeros(value.shape) for value in averaged}, 0
    for tensors in runs:
        count += 1
        for value, array in tensors.items():
            seen = extents.get(value, Extent(math.inf, -math.inf))
            extents[value] = Extent(float(array.min(initial=seen.low)), float(array.max(initial=seen.high)))
        for value, total in sums.items():
            total += tensors[value]
    return extents, {value: total / count for value, total in sums.items()}


def histograms(runs: Iterable[Tensors], extents: Mapping[Value, Extent]) -> dict[Value, Array]:
    """Over each extent, widened to 0. Zeros are not counted: every grid holds them exactly."""
    counts = {value: np.zeros(BINS) for value in extents}
    for tensors in runs:
        for value, total in counts.items():
            array, (low, high) = tensors[value].ravel(), extents[value].with_zero
            bins = (array[array != 0].astype(np.float64) - low) * (BINS / (high - low))
            total += np.bincount(np.clip(bins.astype(np.intp), 0, BINS - 1), minlength=BINS)
    return counts
