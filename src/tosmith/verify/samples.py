"""Random inputs that a model accepts, though its file does not say what they mean."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tosmith.ir import Array, DType, TensorSpec, tosa
from tosmith.model import Model
from tosmith.model.carrier import real_values
from tosmith.verify.runtimes import Arrays, InputsRefused, Runtime


@dataclass(frozen=True)
class _Range:
    """Floats run from `lowest_float` to 1, and wide integers up to `highest_integer`."""

    lowest_float: float
    highest_integer: int


# Wide integers are indices, counts or masks, and some floats must be positive: ever safer guesses.
_RANGES = (_Range(-1, 99), _Range(-1, 9), _Range(-1, 2), _Range(-1, 1), _Range(0, 1), _Range(0, 0))
_NUDGE = 1e-6  # a few rounding steps of float32


def random_trial(model: Model, runtime: Runtime, count: int, seed: int) -> tuple[list[Arrays], list[Arrays]]:
    """Samples and the source's outputs, from the widest range on which it runs and stays finite."""
    specs = model.inputs
    has_floats = any(DType.of(spec.dtype).is_float for spec in specs.values())
    has_integers = any(map(_is_wide_integer, specs.values()))
    # A runtime that divides an integer by zero may take the process down with it.
    divides = any(node.op is tosa.INTDIV and node.inputs[1].data is None for node in model._legal.walk())
    ranges = dict.fromkeys(
        _Range(r.lowest_float if has_floats else 0, r.highest_integer if has_integers else 0) for r in _RANGES
    )
    first_trial, refusals = None, []
    for limits in ranges:
        rng = np.random.default_rng(seed)
        samples: list[Arrays] = [
            {name: _draw(rng, spec, limits, divides) for name, spec in specs.items()} for _ in range(count)
        ]
        try:
            expected = runtime.outputs(samples)
        except InputsRefused as refusal:
            refusals.append(refusal)
            continue
        if all(np.isfinite(array).all() for outputs in expected for array in outputs.values()):
            return samples, expected
        first_trial = first_trial or (samples, expected)
    if first_trial is None:
        raise refusals[0]
    return first_trial


def representable(source: TensorSpec, quantized: TensorSpec, rng: np.random.Generator) -> Array:
    """A random input for a float source, from the values that its quantized form can take."""
    stored = _draw(rng, quantized, _RANGES[-1], nonzero=False)
    return real_values(stored, quantized).astype(source.dtype)


def nudge(samples: Sequence[Arrays]) -> list[Arrays]:
    """The same samples, with each float changed in its last bits."""
    rng = np.random.default_rng(0)

    def nudged(x: Array) -> Array:
        return (
            np.asarray(x * (1 - rng.uniform(0, 2 * _NUDGE, x.shape)), x.dtype) if x.dtype.kind == "f" else x
        )

    return [{name: nudged(x) for name, x in sample.items()} for sample in samples]


def _is_wide_integer(spec: TensorSpec) -> bool:
    dtype = DType.of(spec.dtype)
    return dtype.is_integer and dtype.bits > 8 and not spec.quantization


def _draw(rng: np.random.Generator, spec: TensorSpec, limits: _Range, nonzero: bool) -> Array:
    dtype = DType.of(spec.dtype)
    if dtype.is_float:
        return np.asarray(rng.uniform(limits.lowest_float, 1, spec.shape)).astype(spec.dtype)
    low, high = (0, limits.highest_integer) if _is_wide_integer(spec) else (dtype.lowest, dtype.highest)
    if nonzero and dtype.is_integer:
        low, high = 1, max(high, 1)
    return np.asarray(rng.integers(low, high, spec.shape, endpoint=True)).astype(spec.dtype)
