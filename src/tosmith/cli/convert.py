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
            "--output", "-o", metavar="OUT", help="The suffix picks the format: .tosa, .mlir or .vgf."
        ),
    ],
    selection: options.Selection,
    json: options.Json = False,
) -> None:
    """Convert a model to pure TOSA 1.0.

    \b
    Example:
      tosmith convert net.onnx --shape image=1,3,224,224 -o net.tosa
    """
    from tosmith.data import check_destination
    from tosmith.formats import check_suffix
    from tosmith.summary import describe

    check_destination(output, [model])
    check_suffix(output)
    converted = selection.load(model)
    converted.save(output)
    tosa, size = describe(converted), output.stat().st_size
    if json:
        console.document({"file": str(output), "bytes": size, **vars(tosa)})
    else:
        operators = console.counted(sum(tosa.operators.values()), "operator")
        console.say(
            f"wrote {output}: {operators}, {console.byte_size(size)}, needs {', '.join(tosa.requires)}"
        )
