from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

from tosmith.cli import console, options

if TYPE_CHECKING:
    from tosmith.summary import Port, Summary


def inspect(
    *,
    model: options.ModelFile,
    selection: options.Selection,
    json: options.Json = False,
) -> None:
    """Show a model's interface, operators and size.

    Also shows the TOSA profiles and extensions that it needs. A model that does not convert is shown as
    its file has it, followed by what blocks it.

    \b
    Example:
      tosmith inspect net.tflite
    """
    from tosmith.summary import summarize

    summary = summarize(model, **selection.arguments())
    console.note(*summary.notes)
    if json:
        console.document(asdict(summary))
    else:
        _show(summary)
    if summary.error:
        console.fail(summary.error)


def _show(summary: Summary) -> None:
    for title, ports in (("inputs", summary.inputs), ("outputs", summary.outputs)):
        console.table(title, [(port.name, port.type, _quantization(port)) for port in ports])
    if summary.source_operators is not None:
        _show_counts("source operators", summary.source_operators)
    if tosa := summary.tosa:
        _show_counts("TOSA operators", tosa.operators)
        console.say(
            f"multiply-adds  {tosa.multiply_adds:,}",
            f"weights        {console.byte_size(tosa.weight_bytes)}",
            f"needs          {', '.join(tosa.requires)}",
        )


def _show_counts(title: str, counts: dict[str, int]) -> None:
    console.table(f"{title}: {sum(counts.values()):,}", [(op, f"{count:5}") for op, count in counts.items()])


def _quantization(port: Port) -> str:
    if port.quantization is None:
        return ""
    if len(port.quantization.scale) > 1:
        return f"quantized along axis {port.quantization.axis}"
    return f"scale {port.quantization.scale[0]:.6g}, zero point {port.quantization.zero_point[0]}"
