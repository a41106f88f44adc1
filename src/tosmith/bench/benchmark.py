"""One model's time and memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tosmith.bench.peers import installed_peers
from tosmith.bench.profile import Profile, profile
from tosmith.bench.timing import Timing, race
from tosmith.engines.settings import Settings
from tosmith.engines.tuning.samples import random_array
from tosmith.errors import InputError
from tosmith.ir import Array, DType, TensorSpec
from tosmith.model import Model, compile

_OURS = "tosmith"


@dataclass(frozen=True)
class Benchmark:
    """The sizes are the arena with all scratch memory, and the packed weights. The reference has neither."""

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
    if by_kernel and engine == "reference":
        raise InputError("the reference engine has no kernels to profile; use --engine cpu or opencl")
    feeds = inputs or random_inputs(model)
    session = compile(model, engine, threads, **choices)
    notes: list[str] = []
    peers = (
        installed_peers(peers_on, model._relayout.source_inputs(feeds), threads, notes) if peers_on else {}
    )
    timings = race({_OURS: lambda: session.run(feeds), **peers}, warmup, repetitions)
    arena, weights = (getattr(session._runner, name, None) for name in ("arena_bytes", "weight_bytes"))
    kernels = (
        profile(model, feeds, Settings(engine, threads, **choices), warmup, repetitions)
        if by_kernel
        else None
    )
    return Benchmark(timings.pop(_OURS), arena, weights, timings, kernels, notes)


def random_inputs(model: Model) -> dict[str, Array]:
    rng = np.random.default_rng(0)
    return {name: _random(rng, spec) for name, spec in model.inputs.items()}


def _random(rng: np.random.Generator, spec: TensorSpec) -> Array:
    return random_array(rng, DType.of(spec.dtype), spec.shape, bool(spec.quantization)).astype(spec.dtype)
