"""From a model and a target to a folder of parts, divided as `check` reports."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tosmith.model import Model, load
from tosmith.model.loading import checked_shapes, listed_names
from tosmith.model.plan import Plan
from tosmith.model.sources import read_source
from tosmith.targets.assessment import Assessment, assess, model_facts
from tosmith.targets.checking import report_of
from tosmith.targets.parts.boundaries import cut_source
from tosmith.targets.parts.folder import Pieces, check_folder, write_folder
from tosmith.targets.parts.from_onnx import cut_onnx
from tosmith.targets.parts.from_source import convert_parts
from tosmith.targets.parts.from_tosa import cut_tosa
from tosmith.targets.parts.selecting import select
from tosmith.targets.report import Report
from tosmith.targets.source_tensors import typed_graph
from tosmith.targets.target import Target
from tosmith.targets.target_file import load_target


@dataclass(frozen=True)
class Written:
    plan: Plan
    report: Report
    notes: tuple[str, ...]


def write_parts(
    model: Path,
    target: str | os.PathLike[str] | Target,
    folder: Path,
    *,
    allow: Iterable[str] | None = None,
    deny: Iterable[str] | None = None,
    **options: Any,
) -> Written:
    """The arguments are those of `check`."""
    check_folder(folder, model)
    loaded = load_target(target)
    if loaded.judges == "tosa":
        converted = load(model, **options)
        assessment = assess(model_facts(converted, loaded), loaded, allow, deny)
        pieces = _cut_legal_graph(converted, assessment)
    else:
        assessment = assess(model_facts(model, loaded, **options), loaded, allow, deny)
        pieces = _cut_source_graph(model, assessment, options)
    report = report_of(assessment)
    return Written(write_folder(folder, loaded.name, pieces), report, (*report.notes, *pieces.notes))


def _cut_legal_graph(model: Model, assessment: Assessment) -> Pieces:
    nodes = model._legal.nodes
    groups = [(part.accelerated, [nodes[k] for k in part.nodes]) for part in assessment.partition.parts]
    return cut_tosa(model, groups, f".{assessment.target.parts}")


def _cut_source_graph(path: Path, assessment: Assessment, options: dict[str, Any]) -> Pieces:
    source = read_source(path, options.get("signature"))
    starts, ends = (listed_names(options.get(key)) for key in ("start_at", "end_at"))
    typed = typed_graph(source, checked_shapes(options.get("shapes")), starts, ends)
    selected = select(source, typed, is_whole=not (starts or ends))
    groups = [(part.accelerated, [typed.nodes[k] for k in part.nodes]) for part in assessment.partition.parts]
    cuts = cut_source(selected, groups)
    if assessment.target.parts == "tosa":
        return convert_parts(source, selected, cuts, ".tosa")
    if source.graph.framework == "onnx":
        return cut_onnx(path, selected, cuts)
    has_state = any(node.has_effects or node.state_read or node.state_written for node in selected.nodes)
    tensors = (name for node in typed.nodes for name in (*node.reads, *node.outputs) if name)
    if has_state or any(source.graph.tensor(name).quantization for name in tensors):
        note = (
            "the parts are .tosa files, because tosmith writes ONNX only for float models without state; "
            f"{assessment.target.name} takes the .tflite file itself, with the options that `check` prints"
        )
        return replace(convert_parts(source, selected, cuts, ".tosa"), notes=[note])
    note = "the verdicts are on the TFLite layers; `tosmith check` on a part judges the ONNX that they became"
    return replace(convert_parts(source, selected, cuts, ".onnx"), notes=[note])
