"""From JSON values to the classes of `schema`. An object with an unknown key is still checked further."""

import dataclasses
import json
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from tosmith.scenario.faults import Faults, suggestion
from tosmith.scenario.schema import Entry

_NOUNS = {str: "a string", int: "a whole number", float: "a number", bool: "true or false"}
# A fault in one of these need not hide those of the rest of its object.
_STAND_INS = {
    "shader_access": "readwrite",
    "tiling": "LINEAR",
    "mips": 1,
    "implicit_barrier": True,
    **dict.fromkeys(["min_filter", "mag_filter", "mip_filter"], "NEAREST"),
    "border_address_mode": "CLAMP_EDGE",
}


def decode(value: Any, wanted: Any, where: str, faults: Faults) -> Any:
    """`value` as the type `wanted`. None, with a fault, if it is too wrong to be checked any further."""
    origin, arguments = get_origin(wanted), get_args(wanted)
    if origin in (Union, UnionType):
        options = [option for option in arguments if option is not NoneType]
        return decode(value, type(value) if type(value) in options else options[-1], where, faults)
    if origin is Annotated:
        return _within(decode(value, arguments[0], where, faults), arguments[1], where, faults)
    if origin is Literal:
        if value in arguments:
            return value
        faults.add(where, f"{shown(value)} is not allowed{suggestion(str(value), arguments)}")
    elif origin is tuple:
        if isinstance(value, list):
            items = [decode(item, arguments[0], f"{where}[{k}]", faults) for k, item in enumerate(value)]
            return None if None in items else tuple(items)
        faults.add(where, f"must be a list, and is {shown(value)}")
    elif issubclass(wanted, Entry):
        if isinstance(value, dict):
            return _entry(value, wanted, where, faults)
        faults.add(where, f"must be an object, and is {shown(value)}")
    elif type(value) is wanted:
        return value
    elif wanted is int and isinstance(value, float) and value.is_integer():
        return int(value)
    else:
        faults.add(where, f"must be {_NOUNS[wanted]}, and is {shown(value)}")
    return None


def shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:60]}…"


def _within(value: Any, allowed: range, where: str, faults: Faults) -> Any:
    is_list = isinstance(value, tuple)
    if value is None or (len(value) if is_list else value) in allowed:
        return value
    span = f"{allowed[0]}" if allowed[0] == allowed[-1] else f"from {allowed[0]} to {allowed[-1]:,}"
    if is_list:
        faults.add(where, f"must have {span} entries, and has {len(value):,}")
    else:
        faults.add(where, f"must be {span}, and is {shown(value)}")
    return None


def _entry(given: dict[str, Any], kind: Any, where: str, faults: Faults) -> Entry | None:
    fields = {field.name: field for field in dataclasses.fields(kind)}
    for key in given:
        if key not in fields:
            faults.add(f"{where}.{key}", f"unknown key{suggestion(key, fields)}")
    values = {}
    for name, field in fields.items():
        if name in given:
            values[name] = decode(given[name], field.type, f"{where}.{name}", faults)
        elif field.default is dataclasses.MISSING:
            faults.add(where, f"the key {name!r} is missing")
            values[name] = None
    for name in [name for name, value in values.items() if value is None]:
        if name not in _STAND_INS:
            return None
        values[name] = _STAND_INS[name]
    entry: Entry = kind(**values)
    entry.where = where
    return entry
