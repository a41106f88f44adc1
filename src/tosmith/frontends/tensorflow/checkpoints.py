"""Variables' values in a checkpoint, which TensorFlow reads for us."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tosmith.errors import ConversionError, FileError
from tosmith.extras import import_extra
from tosmith.ir import Array

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_PART_SUFFIX = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")


def import_tensorflow(purpose: str, module: str = "tensorflow") -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # it announces itself whatever the level
    return import_extra(module, "tensorflow", purpose)


class Checkpoint:
    """`path` is a checkpoint's prefix, one of its files, or a folder whose newest checkpoint is meant."""

    def __init__(self, path: Path) -> None:
        self._tf = import_tensorflow("reading a checkpoint")
        self.prefix = _PART_SUFFIX.sub("", str(path))
        if path.is_dir():
            indices = sorted(path.glob("*.index"))
            newest = self._tf.train.latest_checkpoint(self.prefix)
            if not newest and len(indices) != 1:
                raise FileError(
                    f"'{path}' holds {len(indices)} checkpoints; name one, such as model.ckpt-1000"
                )
            self.prefix = newest or str(indices[0].with_suffix(""))
        try:
            self._reader = self._tf.train.load_checkpoint(str(Path(self.prefix).absolute()))
            self._keys = {name: [name] for name in self._reader.get_variable_to_shape_map()}
            if _OBJECT_GRAPH in self._keys:
                self._keys = self._keys_by_variable_name() | self._keys
        except (self._tf.errors.OpError, RuntimeError, ValueError) as error:
            raise FileError(f"cannot read the checkpoint '{path}': {' '.join(str(error).split())}") from None

    def read(self, names: Sequence[str]) -> Array:
        """The variable that goes by any of these names."""
        keys = next((self._keys[name] for name in names if name in self._keys), [])
        if len(keys) != 1:
            some = ", ".join(map(repr, sorted(self._keys.keys() - {_OBJECT_GRAPH})[:4]))
            raise ConversionError(
                f"the checkpoint has {len(keys) or 'no'} variables named {names[0]!r}; its names begin {some}"
            )
        try:
            return np.asarray(self._reader.get_tensor(keys[0]))
        except (self._tf.errors.OpError, IndexError, RuntimeError, ValueError) as error:
            raise FileError(f"the checkpoint '{self.prefix}' is damaged: {error}") from None

    def _keys_by_variable_name(self) -> dict[str, list[str]]:
        """TensorFlow 2 files each variable under its place in the model, and lists its name beside that."""
        protos = import_tensorflow(
            "reading a checkpoint", "tensorflow.core.protobuf.trackable_object_graph_pb2"
        )
        objects = protos.TrackableObjectGraph.FromString(self._reader.get_tensor(_OBJECT_GRAPH))
        keys: dict[str, list[str]] = {}
        for node in objects.nodes:
            for attribute in node.attributes:
                keys.setdefault(attribute.full_name, []).append(attribute.checkpoint_key)
        return keys
