"""Opening .keras and .h5 files, without running code that they hold."""

import io
import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tosmith.errors import FileError
from tosmith.frontends.tensorflow.checkpoints import import_tensorflow
from tosmith.frontends.tensorflow.registry import REGISTRY

_OWN_MODULES = re.compile(r"(keras|tf_keras|builtins$)(\.|$)")
_CARRY_CODE = ("Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper")
# Keras 2 stores a call such as `x * 2` as a layer that names any function or operator of TensorFlow's.
_TENSOR_MODULES = re.compile(
    r"tensorflow\.python\.(framework\.(ops|tensor_conversion)|ops\.(gen_)?"
    r"(array|bitwise|clip|image|linalg|manip|math|nn|signal|sort|special_math|spectral|tensor_getitem)[\w.]*)"
)
_NO_WEIGHTS_ALONE = (
    "it holds weights but no architecture; build the model in Python and give it to tosmith.load"
)


def load(path: Path) -> Any:
    purpose = f"reading a {path.suffix} file"
    import_tensorflow(purpose)
    h5py = import_tensorflow(purpose, "h5py")
    try:
        is_archive = zipfile.is_zipfile(io.BytesIO(path.read_bytes()))
        version, config = _archive_head(path) if is_archive else _hdf5_head(h5py, path)
    except (OSError, KeyError, ValueError, RecursionError, zipfile.BadZipFile) as error:
        raise FileError(f"cannot read '{path}' as a Keras model: {error}") from None
    if hazard := next(_code_in(config), None):
        raise FileError(
            f"'{path}' holds {hazard}, and tosmith runs no code from a model file\n"
            "  if you trust it, load it in Python and give the model to tosmith.load"
        )
    keras = import_tensorflow(purpose, "keras" if version.startswith("3") else "tf_keras")
    with tempfile.TemporaryDirectory() as folder:
        # Keras goes by the suffix, and only in lower case.
        copy = shutil.copyfile(path, Path(folder, "model.keras" if is_archive else "model.h5"))
        try:
            return keras.models.load_model(str(copy), compile=False, safe_mode=True)
        except Exception as error:  # Keras's errors have no common base
            reason = " ".join(str(error).split("Full object config")[0].split())
            raise FileError(
                f"Keras cannot load '{path}': {reason if len(reason) < 400 else '…' + reason[-400:]}\n"
                "  if it has layers of your own, load it in Python and give the model to tosmith.load"
            ) from None


def _archive_head(path: Path) -> tuple[str, Any]:
    with zipfile.ZipFile(path) as archive:
        version = json.loads(archive.read("metadata.json"))["keras_version"]
        return str(version), json.loads(archive.read("config.json"))


def _hdf5_head(h5py: Any, path: Path) -> tuple[str, Any]:
    with h5py.File(path, "r") as file:
        if "model_config" not in file.attrs:
            raise ValueError(_NO_WEIGHTS_ALONE)
        version = file.attrs.get("keras_version", "2")
        return version if isinstance(version, str) else version.decode(), json.loads(
            file.attrs["model_config"]
        )


def _code_in(config: Any) -> Iterator[str]:
    """Keras 2 has no safe mode for .h5 files, so look before it does."""
    pending = [config]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += item
        elif isinstance(item, dict):
            pending += (value for key, value in item.items() if key != "compile_config")
            kind, module, own = item.get("class_name"), item.get("module"), item.get("config")
            if kind in _CARRY_CODE:
                yield f"a {str(kind).strip('_')} with Python code"
            elif kind and module and not _OWN_MODULES.match(str(module)):
                yield f"{kind!r} from the module {module!r}"
            elif isinstance(own, dict) and (call := _foreign_call(str(kind), own)):
                yield f"a call of {call!r}"


def _foreign_call(kind: str, config: dict[str, Any]) -> str | None:
    if kind in ("TFOpLambda", "SlicingOpLambda"):
        exports = import_tensorflow("reading a Keras file", "tensorflow.python.util.tf_export")
        function = exports.get_symbol_from_name(str(config.get("function")))
        return (
            None
            if _TENSOR_MODULES.fullmatch(getattr(function, "__module__", ""))
            else str(config.get("function"))
        )
    if kind == "TensorFlowOpLayer":
        op = str(node.get("op") if isinstance(node := config.get("node_def"), dict) else node)
        return None if op in set(REGISTRY) else op
    return None
