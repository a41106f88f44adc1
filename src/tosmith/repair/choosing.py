"""Which rewrites a target gains from, by its own verdicts and partition."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cached_property

import onnx_ir as ir

from tosmith.repair.editing import Editor
from tosmith.repair.report import Change
from tosmith.repair.rewrite import Rewrite, Site, sweep
from tosmith.repair.rewrites import REWRITES
from tosmith.repair.tidying import drop_unread, infer_shapes
from tosmith.targets import LayerVerdict, Report

Check = Callable[[ir.Model], Report]

_MOST_ROUNDS = 4


@dataclass(frozen=True)
class Draft:
    model: ir.Model
    report: Report
    sites: tuple[Site, ...] = ()
    wants_newer_opset: bool = False

    @cached_property
    def layers(self) -> dict[str, LayerVerdict]:
        """By each tensor that they write."""
        return {name: layer for layer in self.report.layers for name in layer.outputs}

    def refused(self, tensors: tuple[str, ...]) -> int:
        return sum(name in self.layers and self.layers[name].verdict != "accelerated" for name in tensors)

    @property
    def cost(self) -> tuple[int, ...]:
        """The first entry in which two drafts differ decides between them."""
        report = self.report
        return (
            sum(fault.rejects for fault in report.faults),
            report.multiply_adds - report.accelerated_multiply_adds,
            report.subgraphs,
            sum(layer.part is None for layer in report.layers),
        )

    @property
    def changes(self) -> list[Change]:
        return [
            Change(rule.name, rule.identity, tuple(site.layer for site in self.sites if site.rewrite is rule))
            for rule in dict.fromkeys(site.rewrite for site in self.sites)
        ]


def improve(model: ir.Model, check: Check) -> Draft:
    """Rewrite wherever fewer layers are then refused, but not where that only makes a new subgraph."""
    start = Draft(model, check(model))
    drafts = [start, _rewrite(start, check, ())]
    banned: set[str] = set()
    while len(drafts) <= _MOST_ROUNDS and (useless := _useless(drafts[-1], start) - banned):
        banned |= useless
        drafts.append(_rewrite(start, check, banned))
    best = min(drafts, key=lambda draft: draft.cost)
    return Draft(best.model, best.report, best.sites, drafts[1].wants_newer_opset)


def _rewrite(draft: Draft, check: Check, banned: Container[str]) -> Draft:
    wants_newer_opset = False
    tried_on: dict[Rewrite, Draft] = {}
    for rule in REWRITES * _MOST_ROUNDS:
        if tried_on.get(rule) is not draft and draft.refused(tuple(draft.layers)):
            tried_on[rule] = draft
            draft, missed = _where_it_gains(rule, draft, check, banned)
            wants_newer_opset |= missed
    return Draft(draft.model, draft.report, draft.sites, wants_newer_opset)


def _where_it_gains(rule: Rewrite, draft: Draft, check: Check, banned: Container[str]) -> tuple[Draft, bool]:
    """And whether the rule needed an operator of a newer opset."""
    skipped = {name for name in draft.layers if name in banned}
    missed = False
    while any(
        layer.op in rule.ops and not skipped.issuperset(layer.outputs) for layer in draft.report.layers
    ):
        editor = Editor(draft.model.clone())
        sites = sweep(rule, editor, skipped)
        missed |= editor.wants_newer_opset
        losing = [site for site in sites if not draft.refused(site.removed)]
        if not sites:
            break
        if len(losing) < len(sites):
            drop_unread(editor.model)
            infer_shapes(editor.model)
            trial = Draft(editor.model, check(editor.model), (*draft.sites, *sites))
            losing = [site for site in sites if trial.refused(site.added) >= draft.refused(site.removed)]
            if not losing:
                return trial, missed
        skipped |= {site.tensor for site in losing}
    return draft, missed


def _useless(draft: Draft, start: Draft) -> set[str]:
    """The sites that stay on the host after all, or make a subgraph that only rewritten layers fill."""
    rewritten = {name for site in draft.sites for name in site.added}
    worthy = {
        layer.part
        for name, layer in draft.layers.items()
        if name in start.layers
        and (
            start.layers[name].multiply_adds
            or (name not in rewritten and start.layers[name].part is not None)
        )
    } - {None}
    return {
        site.tensor
        for site in draft.sites
        if (parts := {draft.layers[name].part for name in site.added if name in draft.layers})
        and not parts & worthy
    }
