"""`net.tosa.json` or `net.vgf.json`: what the file cannot say of the model. Every release must open it."""

import hashlib
import json
import os
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tosmith import files
from tosmith.documents import Malformed, read_json
from tosmith.errors import ConversionError, FileError, require
from tosmith.formats import seeded
from tosmith.formats.listing import Block
from tosmith.ir import DType, Quantization, TensorSpec, TensorType

VERSION = 1
_DTYPES = {dtype.numpy.name: dtype for dtype in DType if dtype is not DType.INT48}
_LARGEST_SCALE = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Port:
    """An input or an output of the model, and the tensor of the file that carries it."""

    tensor: str
    spec: TensorSpec


@dataclass(frozen=True)
class Interface:
    inputs: Mapping[str, Port]
    outputs: Mapping[str, Port]
    is_seeded: bool = False


def path_of(model: Path) -> Path:
    return model.with_name(model.name + ".json")


def save(model: Path, content: memoryview, declared: Mapping[str, TensorSpec], interface: Interface) -> None:
    """Write the sidecar of the file `model`, or remove an old one if its `declared` tensors say it all."""
    path = path_of(model)
    if not interface.is_seeded and all(
        port.tensor == name and port.spec == declared[port.tensor]
        for side in (interface.inputs, interface.outputs)
        for name, port in side.items()
    ):
        try:
            if os.path.lexists(path):  # unlike Path's methods, it takes a name that is too long for absent
                path.unlink()
        except OSError as error:
            raise FileError(f"cannot remove the outdated '{path}': {error.strerror}") from None
        return
    document = {
        "version": VERSION,
        "sha256": hashlib.sha256(content).hexdigest(),
        "inputs": [_entry(*item) for item in interface.inputs.items()],
        "outputs": [_entry(*item) for item in interface.outputs.items()],
        **({seeded.KEY: seeded.VALUE} if interface.is_seeded else {}),
    }
    files.write_bytes(path, json.dumps(document, indent=2, default=lambda n: n.item()).encode() + b"\n")


def says_seeded(model: Path) -> bool:
    """Without opening the model. A faulty sidecar is left for `load` to refuse."""
    try:
        return bool(_field(read_json(path_of(model)), seeded.KEY) == seeded.VALUE)
    except (FileError, ConversionError):
        return False


def _entry(name: str, port: Port) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": name, "tensor": port.tensor, "dtype": port.spec.dtype.name}
    if port.spec.quantization:
        entry["quantization"] = asdict(port.spec.quantization)
    return entry


def load(model: Path, content: bytes, block: Block) -> Interface | None:
    """None if the file `model` has no sidecar."""
    path = path_of(model)
    if not os.path.lexists(path):
        return None
    remedy = (
        f"convert the model again, or delete this file to take the {model.suffix} file's own names and types"
    )
    try:
        document = read_json(path)
        version = _field(document, "version")
        require(type(version) is int and version >= 1, f"the version cannot be {reprlib.repr(version)}")
        if version > VERSION:
            raise FileError(
                f"'{path}' is of version {version}, and this tosmith reads up to {VERSION}; upgrade tosmith"
            )
        if _field(document, "sha256") != hashlib.sha256(content).hexdigest():
            raise FileError(f"'{path}' belongs to another file than '{model}'\n  {remedy}")
        return Interface(
            _ports(_field(document, "inputs", list), block.inputs, block),
            _ports(_field(document, "outputs", list), block.outputs, block),
        )
    except Malformed as error:
        reason = error.reason
    except ConversionError as error:
        reason = str(error)
    raise FileError(f"'{path}' is damaged: {reason}\n  {remedy}")


def _field(entry: Any, key: str, kind: type = object) -> Any:
    require(isinstance(entry, dict) and key in entry, f"it lacks {key!r}")
    require(isinstance(entry[key], kind), f"{key!r} cannot be {reprlib.repr(entry[key])}")
    return entry[key]


def _ports(entries: Sequence[Any], tensors: Sequence[str], block: Block) -> dict[str, Port]:
    listed = [_field(entry, "tensor") for entry in entries]
    require(listed == list(tensors), f"it must list the tensors {tensors}")
    ports: dict[str, Port] = {}
    for entry, tensor in zip(entries, tensors, strict=True):
        name, dtype_name = _field(entry, "name", str), _field(entry, "dtype", str)
        require(name not in ports, f"{name!r} is given twice")
        require(tensor in block.tensors, f"{tensor!r} is no tensor of TOSA 1.0")
        carrier, dtype = block.tensors[tensor].type, _DTYPES.get(dtype_name)
        if dtype is None or not _can_carry(carrier.dtype, dtype):
            raise ConversionError(f"{carrier.dtype} cannot carry {dtype_name!r} for {name!r}")
        quantization = _quantization(entry["quantization"], carrier) if "quantization" in entry else None
        ports[name] = Port(tensor, TensorSpec(dtype.numpy, carrier.shape, quantization))
    return ports


def _can_carry(carrier: DType, dtype: DType) -> bool:
    return (carrier.is_float, carrier.is_integer) == (dtype.is_float, dtype.is_integer)


def _quantization(entry: Any, carrier: TensorType) -> Quantization:
    scale, zero_point = _field(entry, "scale", list), _field(entry, "zero_point", list)
    axis = _field(entry, "axis")
    require(
        all(type(number) is int and abs(number) < 2**63 for number in (*zero_point, axis)),
        "zero_point and axis must be integers of 64 bits",
    )
    require(
        all(type(number) in (int, float) and abs(number) <= _LARGEST_SCALE for number in scale),
        "scales must be numbers that float32 holds",
    )
    counts = (1, carrier.shape[axis]) if -carrier.rank <= axis < carrier.rank else (1,)
    require(len(scale) == len(zero_point) in counts, f"the scales and zero points do not fit {carrier}")
    return Quantization(tuple(map(float, scale)), tuple(zero_point), axis)
