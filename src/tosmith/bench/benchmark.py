"""One model's time and memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tosmith.bench.peers import installed_peers
from tosmith.bench.profile import Profile, profile
from tosmith.bench.timing import Timing, race
from tosmith.engines.cpu.runner import NativeRunner
from tosmith.errors import InputError
from tosmith.ir import Array, DType, TensorSpec
from tosmith.model import Model, compile

_OURS = "tosmith"


@dataclass(frozen=True)
class Benchmark:
    """The sizes are the cpu engine's: the arena with every thread's scratch, and the packed weights."""

    timing: Timing
    arena_bytes: int | None
    weight_bytes: int | None
    peers: dict[str, Timing]
    profile: Profile | None
    notes: list[str]


def benchmark(
    model: Model,
    inputs: Mapping[str, Array] | None = None,
    *,
    engine: str = "cpu",
    threads: int = 1,
    warmup: int = 5,
    repetitions: int | None = None,
    by_kernel: bool = False,
    peers_on: Path | None = None,
    **choices: Any,
) -> Benchmark:
    """Times whole calls, from NumPy arrays to NumPy arrays, on `inputs` or on seeded random ones.

    With `peers_on`, the model's source file, the other installed runtimes take turns with ours.
    `choices` are the other keywords of `tosmith.compile`.
    """
    if warmup < 0 or (repetitions is not None and repetitions < 1):
        raise InputError(
            f"warmup must be 0 or more and repetitions 1 or more, and they are {warmup} and {repetitions}"
        )
    if by_kernel and engine != "cpu":
        raise InputError(f"only the cpu engine has kernels to profile, and this is the {engine} engine")
    feeds = inputs or random_inputs(model)
    session = compile(model, engine, threads, **choices)
    notes: list[str] = []
    peers = (
        installed_peers(peers_on, model._relayout.source_inputs(feeds), threads, notes) if peers_on else {}
    )
    timings = race({_OURS: lambda: session.run(feeds), **peers}, warmup, repetitions)
    runner = session._runner
    arena, weights = (
        (runner.arena_bytes, runner.weight_bytes) if isinstance(runner, NativeRunner) else (None, None)
    )
    kernels = profile(model, feeds, threads, warmup, repetitions) if by_kernel else None
    return Benchmark(timings.pop(_OURS), arena, weights, timings, kernels, notes)


def random_inputs(model: Model) -> dict[str, Array]:
    rng = np.random.default_rng(0)
    return {name: _random(rng, spec) for name, spec in model.inputs.items()}


def _random(rng: np.random.Generator, spec: TensorSpec) -> Array:
    """Wide integers are indices, masks or divisors, and 1 is safe as each of those."""
    dtype = DType.of(spec.dtype)
    if dtype.is_float:
        return np.asarray(rng.random(spec.shape)).astype(spec.dtype)
    low, high = (dtype.lowest, dtype.highest) if dtype.bits <= 8 or spec.quantization else (1, 1)
    return np.asarray(rng.integers(low, high, spec.shape, endpoint=True)).astype(spec.dtype)
