"""What every kind of TensorFlow model comes down to, and reading the kinds that are protocol buffers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf import message, text_format

from tosmith.errors import FileError
from tosmith.files import read_bytes
from tosmith.frontends.signatures import choose_signature
from tosmith.frontends.tensorflow import schema
from tosmith.frontends.tensorflow.checkpoints import Checkpoint
from tosmith.frontends.tensorflow.schema import Message
from tosmith.ir import Array

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_DEFAULT_SIGNATURE = "serving_default"


@dataclass(frozen=True)
class Stored:
    graph_def: Message
    inputs: Mapping[str, str] | None = (
        None  # tensors by the names that users know; None if the model is silent
    )
    outputs: Mapping[str, str] | None = None
    signatures: Sequence[str] = ()
    checkpoint: Checkpoint | None = None
    saver: Message | None = None  # names the node that restores the checkpoint
    values: Mapping[str, Array] = field(default_factory=dict)  # of variables, by node


def parse(kind: str, path: Path) -> Message:
    data, parsed = read_bytes(path), schema.new(kind)
    try:
        if path.suffix.lower() == ".pbtxt":
            text_format.Parse(data.decode("utf-8-sig"), parsed, allow_unknown_field=True)
        else:
            parsed.ParseFromString(data)
    except (message.DecodeError, text_format.ParseError, ValueError, RecursionError) as error:
        raise FileError(f"'{path}' is no {kind}, or is damaged: {str(error)[:200]}") from None
    return parsed


def read_graph_def(path: Path) -> Message:
    graph_def = parse("GraphDef", path)
    if not graph_def.node or not all(node.name and node.op for node in graph_def.node):
        raise FileError(f"'{path}' is no GraphDef: it has no nodes, or some lack a name or an operator")
    return graph_def


def read_saved_model(folder: Path, signature: str | None, checkpoint: Path | None) -> Stored:
    """Only its graph and its checkpoint are read. TensorFlow's own loader would run what the file holds."""
    path = next((folder / name for name in SAVED_MODEL_FILES if (folder / name).is_file()), None)
    if path is None:
        raise FileError(f"'{folder}' is a folder, and holds no {SAVED_MODEL_FILES[0]}")
    graphs = list(parse("SavedModel", path).meta_graphs)
    if not graphs:
        raise FileError(f"'{path}' is no SavedModel: it holds no graph")
    meta = next((graph for graph in graphs if list(graph.meta_info_def.tags) == ["serve"]), graphs[0])
    keys = [key for key in meta.signature_def if not key.startswith("__saved_model")]
    keys.sort(key=lambda key: (key != _DEFAULT_SIGNATURE, key))
    own = folder / "variables" / "variables.index"
    has_variables = any(node.op.startswith("Var") for node in meta.graph_def.node)
    weights = Checkpoint(checkpoint or own) if checkpoint or has_variables else None
    saver = meta.saver_def if weights and not checkpoint and meta.saver_def.restore_op_name else None
    if (key := choose_signature(keys, signature)) is None:
        if meta.graph_def.library.function:
            raise FileError(
                f"'{folder}' has no signature, so nothing says what it computes\n"
                "  to save it with one:  model.export(folder), or tf.saved_model.save(..., signatures=...)"
            )
        return Stored(meta.graph_def, checkpoint=weights, saver=saver)
    entry = meta.signature_def[key]
    inputs, outputs = (
        {name: side[name].name for name in sorted(side)} for side in (entry.inputs, entry.outputs)
    )
    return Stored(meta.graph_def, inputs, outputs, keys, weights, saver)
