"""`net.tosa.json` or `net.vgf.json`: what the file cannot say of the model. Every release must open it."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tosmith import files
from tosmith.errors import FileError
from tosmith.formats.listing import Block
from tosmith.ir import DType, Quantization, TensorSpec, TensorType

VERSION = 1
_DTYPES = {dtype.numpy.name: dtype for dtype in DType if dtype is not DType.INT48}


@dataclass(frozen=True)
class Port:
    """An input or an output of the model, and the tensor of the file that carries it."""

    tensor: str
    spec: TensorSpec


@dataclass(frozen=True)
class Interface:
    inputs: Mapping[str, Port]
    outputs: Mapping[str, Port]


def path_of(model: Path) -> Path:
    return model.with_name(model.name + ".json")


def save(model: Path, content: memoryview, declared: Mapping[str, TensorSpec], interface: Interface) -> None:
    """Write the sidecar of the file `model`, or remove an old one if its `declared` tensors say it all."""
    path = path_of(model)
    if all(
        port.tensor == name and port.spec == declared[port.tensor]
        for side in (interface.inputs, interface.outputs)
        for name, port in side.items()
    ):
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise FileError(f"cannot remove the outdated '{path}': {error.strerror}") from None
        return
    document = {
        "version": VERSION,
        "sha256": hashlib.sha256(content).hexdigest(),
        "inputs": [_entry(*item) for item in interface.inputs.items()],
        "outputs": [_entry(*item) for item in interface.outputs.items()],
    }
    files.write_bytes(path, json.dumps(document, indent=2, default=lambda n: n.item()).encode() + b"\n")


def _entry(name: str, port: Port) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": name, "tensor": port.tensor, "dtype": port.spec.dtype.name}
    if port.spec.quantization:
        entry["quantization"] = asdict(port.spec.quantization)
    return entry


def load(model: Path, content: bytes, block: Block) -> Interface | None:
    """None if the file `model` has no sidecar."""
    path = path_of(model)
    if not path.exists():
        return None
    remedy = (
        f"convert the model again, or delete this file to take the {model.suffix} file's own names and types"
    )
    try:
        document = json.loads(files.read_bytes(path))
        version = document["version"]
        _check(type(version) is int and version >= 1, f"the version cannot be {version!r}")
        if version > VERSION:
            raise FileError(
                f"'{path}' is of version {version}, and this tosmith reads up to {VERSION}; upgrade tosmith"
            )
        if document["sha256"] != hashlib.sha256(content).hexdigest():
            raise FileError(f"'{path}' belongs to another file than '{model}'\n  {remedy}")
        return Interface(
            _ports(document["inputs"], block.inputs, block), _ports(document["outputs"], block.outputs, block)
        )
    except KeyError as error:
        raise FileError(f"'{path}' is damaged: it lacks {error}\n  {remedy}") from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise FileError(f"'{path}' is damaged: {error}\n  {remedy}") from None


def _check(condition: bool, rule: str) -> None:
    if not condition:
        raise ValueError(rule)


def _ports(entries: Any, tensors: Sequence[str], block: Block) -> dict[str, Port]:
    _check([entry["tensor"] for entry in entries] == list(tensors), f"it must list the tensors {tensors}")
    ports: dict[str, Port] = {}
    for entry in entries:
        name, carrier = entry["name"], block.tensors[entry["tensor"]].type
        _check(isinstance(name, str) and name not in ports, f"{name!r} is no name, or is given twice")
        dtype = _DTYPES.get(entry["dtype"])
        if dtype is None or (dtype.is_float, dtype.is_integer) != (
            carrier.dtype.is_float,
            carrier.dtype.is_integer,
        ):
            raise ValueError(f"{carrier.dtype} cannot carry {entry['dtype']!r} for {name!r}")
        quantization = _quantization(entry["quantization"], carrier) if "quantization" in entry else None
        ports[name] = Port(entry["tensor"], TensorSpec(dtype.numpy, carrier.shape, quantization))
    return ports


def _quantization(entry: Any, carrier: TensorType) -> Quantization:
    scale, zero_point, axis = tuple(entry["scale"]), tuple(entry["zero_point"]), entry["axis"]
    _check(all(type(number) is int for number in (*zero_point, axis)), "zero_point and axis must be integers")
    _check(all(math.isfinite(number) for number in scale), "scales must be finite")
    counts = (1, carrier.shape[axis]) if -carrier.rank <= axis < carrier.rank else (1,)
    _check(len(scale) == len(zero_point) in counts, f"the scales and zero points do not fit {carrier}")
    return Quantization(tuple(map(float, scale)), zero_point, axis)
