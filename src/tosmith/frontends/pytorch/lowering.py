"""From an `ExportedProgram` to ONNX, with nothing that the exporter would silently leave out."""

from dataclasses import dataclass
from typing import Any

from tosmith.errors import ConversionError, require
from tosmith.frontends.pytorch.ports import input_ports
from tosmith.frontends.pytorch.quiet import quietly

_OPSET = 20


@dataclass(frozen=True)
class Lowered:
    original: Any  # the ExportedProgram as it came
    exported: Any  # an ONNXProgram, whose first outputs are the new values of `state`
    state: list[str]  # the buffers and parameters that a call changes

    @property
    def decomposed(self) -> Any:
        """The ExportedProgram whose nodes the ONNX tensors are named after."""
        return self.exported.exported_program


def lower(program: Any, notes: list[str]) -> Lowered:
    _refuse_training(program)
    for name, tensor in program.state_dict.items():
        require(
            not tensor.is_meta, f"{name!r} is on the meta device, and has no values; load the weights first"
        )
    exported = _export(program)
    signature = exported.exported_program.graph_signature
    changed = set(signature.user_inputs_to_mutate.values())
    notes += [
        f"forward() changes input {port.name!r} in place; the converted model leaves the caller's array alone"
        for port in input_ports(exported.exported_program)
        if port.node in changed
    ]
    state = {**signature.parameters_to_mutate, **signature.buffers_to_mutate}
    if not state:
        return Lowered(program, exported, [])
    pure, names = _returning_state(exported.exported_program)
    return Lowered(program, _export(pure), names)


def _export(program: Any) -> Any:
    import torch

    with quietly(ConversionError, "PyTorch's ONNX exporter cannot translate the model"):
        # Its optimizer changes values: it takes x + 1e-9 for x, and so removes guards against dividing by 0.
        return torch.onnx.export(program, dynamo=True, optimize=False, verbose=False, opset_version=_OPSET)


def _returning_state(program: Any) -> tuple[Any, list[str]]:
    """The exporter drops what a program stores in its buffers, so make plain outputs of that."""
    from torch.export.graph_signature import OutputKind, OutputSpec
    from torch.utils._pytree import tree_structure

    output = program.graph.output_node()
    results = list(zip(program.graph_signature.output_specs, output.args[0], strict=True))
    stored = [r for r in results if r[0].kind in (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)]
    kept = [*stored, *(r for r in results if r[0].kind is OutputKind.USER_OUTPUT)]
    output.args = (tuple(node for _, node in kept),)
    program.graph_module.recompile()
    program.graph_signature.output_specs = [OutputSpec(OutputKind.USER_OUTPUT, s.arg, None) for s, _ in kept]
    program.module_call_graph[0].signature.out_spec = tree_structure((0,) * len(kept))
    return program, [spec.target for spec, _ in stored]


def _refuse_training(program: Any) -> None:
    graphs = [part.graph for part in program.graph_module.modules() if hasattr(part, "graph")]
    for node in (node for graph in graphs for node in graph.nodes):
        if hasattr(node.target, "_schema") and (what := _training_behaviour(node)):
            paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values() if path]
            raise ConversionError(
                f"layer {(paths or [node.name])[-1]!r} ({node.target}) {what}, as in training\n"
                "  call .eval() before exporting; pass training=self.training to functions such as F.dropout"
            )


def _training_behaviour(node: Any) -> str | None:
    schema = node.target._schema
    given = dict(zip((argument.name for argument in schema.arguments), node.args, strict=False)) | node.kwargs
    if given.get("dropout_p"):
        return "drops values at random"
    if not any(given.get(flag) for flag in ("train", "training", "use_input_stats")):
        return None
    if given.get("p") or given.get("dropout"):
        return "drops values at random"
    if given.get("running_mean") is not None:  # without one, it uses the batch's statistics in any mode
        return "uses the batch's statistics"
    return "draws its slopes at random" if "rrelu" in schema.name else None
