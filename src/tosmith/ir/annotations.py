"""What a model's file says about using it: how to scale a picture, and what its classes are called.

They travel on the specs of the interface, so whatever is given `Model.inputs` or `Session.outputs` has them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tosmith.ir.types import TensorSpec

Specs = Mapping[str, TensorSpec]


@dataclass(frozen=True)
class Normalization:
    """An input's real value is (pixel − mean) / std. Each is one number, or one for each channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    in_scale: bool = False  # the input's scale and zero point do it, so its bytes are the pixels


UNKNOWN_NORMALIZATION = Normalization((), ())  # the file has one, which cannot be read


@dataclass(frozen=True)
class Annotation:
    """An output's `labels` name its scores. An input has those of the model's one labelled output."""

    normalization: Normalization | None = None
    labels: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class _AnnotatedSpec(TensorSpec):
    annotation: Annotation = field(default_factory=Annotation)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorSpec) and _plain(self) == _plain(other)

    def __hash__(self) -> int:
        return hash(_plain(self))

    def __repr__(self) -> str:
        return repr(_plain(self))


def _plain(spec: TensorSpec) -> TensorSpec:
    return TensorSpec(spec.dtype, spec.shape, spec.quantization)


def annotation_of(spec: TensorSpec) -> Annotation:
    return spec.annotation if isinstance(spec, _AnnotatedSpec) else Annotation()


def annotations_of(inputs: Specs, outputs: Specs) -> dict[str, Annotation]:
    """By name, for the tensors that have one of their own."""
    scaled = {name: annotation_of(x).normalization for name, x in inputs.items()}
    labelled = {name: annotation_of(y).labels for name, y in outputs.items()}
    found = {name: Annotation(scaled.get(name), labelled.get(name, ())) for name in scaled | labelled}
    return {name: annotation for name, annotation in found.items() if annotation != Annotation()}


def annotated(inputs: Specs, outputs: Specs, annotations: Mapping[str, Annotation]) -> tuple[Specs, Specs]:
    """Labels are kept only on an output that is a list of as many scores."""
    given = {name: annotations.get(name, Annotation()) for name in (*inputs, *outputs)}
    labels = {
        name: given[name].labels if _has_scores(y, len(given[name].labels)) else ()
        for name, y in outputs.items()
    }
    lists = [names for names in labels.values() if names]
    classes = lists[0] if len(lists) == 1 else ()
    return (
        {name: _with(x, Annotation(given[name].normalization, classes)) for name, x in inputs.items()},
        {name: _with(y, Annotation(labels=labels[name])) for name, y in outputs.items()},
    )


def _has_scores(spec: TensorSpec, count: int) -> bool:
    return [size for size in (spec.shape[1:] or spec.shape) if size != 1] == [count]


def _with(spec: TensorSpec, annotation: Annotation) -> TensorSpec:
    if annotation == Annotation():
        return _plain(spec)
    return _AnnotatedSpec(spec.dtype, spec.shape, spec.quantization, annotation)
