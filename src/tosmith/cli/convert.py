from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from tosmith.cli import console, options


def convert(
    *,
    model: options.ModelFile,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="OUT", help="The suffix picks the format: .tosa, .mlir, .vgf or .onnx."
        ),
    ],
    opset: Annotated[
        int | None, typer.Option(metavar="N", help="The opset of an .onnx file: 11 or later, 17 by default.")
    ] = None,
    selection: options.Selection,
    json: options.Json = False,
) -> None:
    """Convert a model to pure TOSA 1.0, or to standard ONNX.

    \b
    Example:
      tosmith convert net.onnx --shape image=1,3,224,224 -o net.tosa
    """
    from tosmith.data import check_destination
    from tosmith.formats import check_output, is_onnx
    from tosmith.summary import describe

    check_destination(output, [model])
    check_output(output, opset)
    converted = selection.load(model)
    converted.save(output, opset=opset)
    if is_onnx(output):
        _report_onnx(output, json)
        return
    tosa, size = describe(converted), output.stat().st_size
    if json:
        console.document({"file": str(output), "bytes": size, **vars(tosa)})
    else:
        operators = console.counted(sum(tosa.operators.values()), "operator")
        console.say(
            f"wrote {output}: {operators}, {console.byte_size(size)}, needs {', '.join(tosa.requires)}"
        )


def _report_onnx(output: Path, json: bool) -> None:
    import onnx

    written, size = onnx.load(output, format="protobuf"), output.stat().st_size
    counts = Counter(node.op_type for node in written.graph.node)
    opset, ir_version = written.opset_import[0].version, written.ir_version
    if json:
        versions = {"opset": opset, "ir_version": ir_version}
        console.document(
            {"file": str(output), "bytes": size, "operators": dict(counts.most_common()), **versions}
        )
    else:
        operators = console.counted(counts.total(), "operator")
        console.say(
            f"wrote {output}: {operators}, {console.byte_size(size)}, opset {opset}, IR version {ir_version}"
        )
