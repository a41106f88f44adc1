"""Running a repaired model beside its original."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import onnx

from tosmith.errors import ConversionError, ExecutionError, TosmithError
from tosmith.frontends.onnx import read
from tosmith.ir import DType, TensorSpec
from tosmith.model import Model, compile, load
from tosmith.repair.report import Evidence
from tosmith.verify.comparison import Difference, Tolerance, compare
from tosmith.verify.runtimes import Arrays, InputsRefused, Part, Runtime
from tosmith.verify.samples import nudge

REFERENCE = "tosmith's reference engine"

_SAMPLES = 2
# The lowest float and the highest integer of random inputs: ever safer guesses.
_RANGES = ((-1, 99), (-1, 2), (0, 1), (0, 0))
_ABSOLUTE = 5e-7


@dataclass(frozen=True)
class Runner:
    name: str
    run: Callable[[Sequence[Arrays]], list[Arrays]]


def on_reference(model: Model) -> Runner:
    session = compile(model, engine="reference")
    return Runner(REFERENCE, lambda samples: [session.run(sample) for sample in samples])


def on_onnx_runtime(
    proto: onnx.ModelProto, inputs: Mapping[str, TensorSpec], wanted: Sequence[str]
) -> Runner:
    """Raises an `ExecutionError` if it is not installed, or cannot load the model."""
    if find_spec("onnxruntime") is None:
        raise ExecutionError("ONNX Runtime is not installed")
    graph = read(proto)
    runtime = Runtime(Part(proto, graph, inputs, graph.outputs))
    runtime.check_loads(wanted)
    return Runner(runtime.name, lambda samples: runtime.run(samples, wanted))


def prove(
    original: Runner,
    repaired: Runner,
    inputs: Mapping[str, TensorSpec],
    outputs: Sequence[str],
    given: Sequence[Arrays] | None,
    tolerance: Tolerance,
    blame: Mapping[str, str],
) -> Evidence:
    """Raises a `ConversionError` unless they match. `blame` has inner tensors, and what changed each."""
    samples, expected = (given, original.run(given)) if given else _random_trial(original, inputs)
    try:
        results = repaired.run(samples)
    except TosmithError as error:
        raise ConversionError(
            f"the repaired model does not run, so nothing is written\n{said(error)}"
        ) from None

    def worst(nudged: Sequence[Arrays]) -> dict[str, Difference]:
        runs = list(zip(results, expected, nudged, strict=True))
        return {
            name: max(
                (compare(name, got[name], want[name], tolerance, moved[name]) for got, want, moved in runs),
                key=lambda difference: difference.severity,
            )
            for name in dict.fromkeys([*blame, *outputs])
        }

    found = worst(expected)
    if not all(difference.passed for difference in found.values()):
        found = worst(original.run(nudge(samples)))
    if first := next((difference for difference in found.values() if not difference.passed), None):
        cause = f", after {blame[first.tensor]}," if first.tensor in blame else ""
        raise ConversionError(
            f"the repaired model differs from the original in {original.name}, so nothing is written\n"
            f"  tensor {first.tensor!r}{cause} is {first}\n"
            "  to compare on other data, use --input; to leave that layer out, --start-at or --end-at"
        )
    differences = tuple(found[name] for name in outputs)
    return Evidence(original.name, repaired.name, len(samples), differences, len(found) - len(outputs))


def suited_tolerance(proto: onnx.ModelProto) -> Tolerance:
    """As `verify` has it: by the coarsest type that the model computes in."""
    types = {value.type.tensor_type.elem_type for value in (*proto.graph.value_info, *proto.graph.output)}
    coarser = {onnx.TensorProto.FLOAT16: 1e-2, onnx.TensorProto.BFLOAT16: 5e-2}
    return Tolerance(max(coarser.get(type, 1e-4) for type in types), _ABSOLUTE, lenient=True)


def runners(
    original: onnx.ModelProto | Model,
    repaired: onnx.ModelProto,
    inputs: Mapping[str, TensorSpec],
    wanted: Sequence[str],
) -> tuple[Runner, Runner]:
    """ONNX Runtime where it can. If it runs the original, it must run the repaired model too."""

    def imported(proto: onnx.ModelProto) -> Runner:
        return on_reference(load(proto, end_at=wanted))

    if isinstance(original, Model):
        first = on_reference(original)
        if find_spec("onnxruntime") is None:
            return first, imported(repaired)
    else:
        try:
            first = on_onnx_runtime(original, inputs, wanted)
        except ExecutionError as refusal:
            try:
                return imported(original), imported(repaired)
            except ConversionError as error:
                raise ConversionError(
                    "nothing can run the model to show that a repair is right, so nothing is written\n"
                    f"{said(refusal)}\n  and in tosmith, {error}"
                ) from None
    try:
        return first, on_onnx_runtime(repaired, inputs, wanted)
    except ExecutionError as error:
        raise ConversionError(
            f"the repaired model does not load, so nothing is written\n{said(error)}"
        ) from None


def said(error: TosmithError) -> str:
    """A runtime's own words, without the advice that suits only `verify`."""
    lines = str(error).split("\n")
    return next((line for line in lines if " says: " in line), f"  {lines[0]}")


def _random_trial(
    original: Runner, inputs: Mapping[str, TensorSpec]
) -> tuple[Sequence[Arrays], list[Arrays]]:
    """From the widest range on which the original runs and stays finite."""
    trials, refusals = [], []
    for lowest, highest in _RANGES:
        rng = np.random.default_rng(0)
        samples = [
            {name: _draw(rng, spec, lowest, highest) for name, spec in inputs.items()}
            for _ in range(_SAMPLES)
        ]
        try:
            trials.append((samples, expected := original.run(samples)))
        except (InputsRefused, ExecutionError) as refusal:
            refusals.append(refusal)
            continue
        if all(np.isfinite(array).all() for results in expected for array in results.values()):
            return trials[-1]
    if not trials:
        raise ExecutionError(
            f"the original does not run on random inputs\n{said(refusals[0])}\n  give real ones with --input"
        )
    return trials[0]


def _draw(rng: np.random.Generator, spec: TensorSpec, lowest: int, highest: int) -> np.ndarray:
    dtype = DType.of(spec.dtype)
    if dtype.is_float:
        return np.asarray(rng.uniform(lowest, 1, spec.shape)).astype(spec.dtype)
    # Never zero at first: a runtime that divides an integer by it may take the process down.
    low, high = (min(1, highest), highest) if dtype.bits > 8 else (dtype.lowest, dtype.highest)
    return np.asarray(rng.integers(low, high, spec.shape, endpoint=True)).astype(spec.dtype)
