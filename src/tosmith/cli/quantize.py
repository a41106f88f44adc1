from __future__ import annotations

import math
import shlex
from collections import defaultdict
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tosmith.cli import console, options, progress

if TYPE_CHECKING:
    from tosmith.quantize import Report

_MOST_ROWS = 12


class Activations(StrEnum):
    INT8 = "int8"
    INT16 = "int16"


class Method(StrEnum):
    MINMAX = "minmax"
    PERCENTILE = "percentile"
    MSE = "mse"


class Edges(StrEnum):
    INTEGER = "integer"
    FLOAT = "float"


def quantize(
    *,
    model: options.ModelFile,
    calibration: Annotated[
        Path,
        typer.Option(
            metavar="DATA",
            help="A folder of pictures, or an .npz of samples stacked on a new first axis, by input name.",
        ),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="OUT", help="The suffix picks the format: .tosa, .vgf or .mlir."
        ),
    ],
    activations: Annotated[Activations, typer.Option(help="Weights are int8 with both.")] = Activations.INT8,
    method: Annotated[Method, typer.Option(help="How a tensor's range is chosen.")] = Method.MSE,
    keep_float: Annotated[
        list[str] | None, typer.Option(metavar="LAYER", help="Compute this layer in float. Repeatable.")
    ] = None,
    int16: Annotated[
        list[str] | None,
        typer.Option(metavar="LAYER", help="Give this layer's result, or this input, 16 bits. Repeatable."),
    ] = None,
    io: Annotated[Edges, typer.Option(help="The type of the model's inputs and outputs.")] = Edges.INTEGER,
    picture_flags: options.Pictures,
    engine: options.Engine = "cpu",
    selection: options.Selection,
    json: options.Json = False,
) -> None:
    """Turn a float model into integer TOSA.

    Measures each tensor's range on your samples. Ends with the layers that add the most noise, and the
    flags that raise them.

    \b
    Example:
      tosmith quantize net.onnx --calibration photos --mean 127.5 --std 127.5 -o net.tosa
    """
    from tosmith import quantize as quantizer
    from tosmith.errors import FileError
    from tosmith.files import check_destination
    from tosmith.formats import check_suffix, is_onnx
    from tosmith.summary import describe

    pictures = picture_flags.options()
    check_destination(output)
    if is_onnx(output):
        raise FileError(
            f"cannot write '{output}': only float models are written as ONNX; use .tosa, .mlir or .vgf"
        )
    check_suffix(output)
    loaded = selection.load(model)
    samples = quantizer.read_samples(calibration, loaded, pictures)
    console.note(*samples.notes)
    check_destination(output)  # again, now that it is known what is read
    result, report = quantizer.quantize(
        loaded,
        samples,
        activations=activations.value,
        method=method.value,
        keep_float=keep_float or (),
        int16=int16 or (),
        io=io.value,
        engine=engine,
        progress=progress.tracked,
    )
    result.save(output)
    console.warn(*report.warnings)
    tosa, size = describe(result), output.stat().st_size
    if json:
        console.document(
            {"file": str(output), "bytes": size, **vars(tosa), **asdict(report), "advice": report.advice}
        )
        return
    console.say(
        f"wrote {output}: {console.byte_size(size)}, {tosa.needs}; "
        f"calibrated on {console.counted(report.samples, 'sample')}"
    )
    _show(report)


def _show(report: Report) -> None:
    by_reason = defaultdict(list)
    for layer in report.float_layers:
        by_reason[layer.reason].append((layer.op, layer.name))
    for reason, rows in by_reason.items():
        console.table(f"stayed float: {reason}", rows)
    console.table(
        "signal-to-noise of the outputs, in dB", [(_decibels(snr), y) for y, snr in report.outputs.items()]
    )
    worst = report.layers[:_MOST_ROWS]
    rest = f" ({len(worst)} of {len(report.layers):,}; --json has all)" if report.layers[_MOST_ROWS:] else ""
    console.table(
        f"signal-to-noise by layer, in dB, worst first{rest}",
        [
            ("alone", "rounding", "weights", "in all", "type", "layer"),
            *(
                (
                    *map(_decibels, (x.own_snr_db, x.rounding_snr_db, x.weights_snr_db, x.snr_db)),
                    x.dtype,
                    f"{x.op} {x.name}",
                )
                for x in worst
            ),
        ],
    )
    if report.advice:
        console.say("to raise the noisiest layers, add:", f"  {shlex.join(report.advice)}")
    else:
        console.say("no layer stands out as worth raising")


def _decibels(ratio: float) -> str:
    return f"{'-':>5}" if ratio == math.inf else f"{ratio:5.1f}"
