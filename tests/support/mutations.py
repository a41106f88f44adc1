"""Ways to damage a file. Those that know its syntax get past the first check, where blind ones seldom do."""

import copy
import json
import re
import struct

NUMBERS = [0, 1, 2, 3, 4, 7, 8, 64, 255, 256, 65535, 10**6, 2**30, 2**31 - 1, 2**31, 2**32, 2**40, 2**63 - 1]
NUMBERS += [-1, -2, -128, -(2**31), -(2**63)]
FLOATS = [0.0, -0.0, 0.5, -1.0, 1e-40, 1e-12, 1e12, 3e38, float("inf"), float("nan")]
TEXTS = ["", " ", ".", "a" * 5000, "x\0y", "é\n", '"', "{0}", "%s", "*", "(", "../missing", "-x", "1"]


def mutate_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at = rng.randrange(len(data) or 1)
        word, kind = at - at % 4, rng.random()
        if kind < 0.25:
            data[at : at + 1] = rng.randbytes(1)
        elif kind < 0.45 and data:
            data[at] ^= 1 << rng.randrange(8)
        elif kind < 0.55 and data:
            data[word] = (data[word] + rng.choice([-4, -1, 1, 4])) % 256
        elif kind < 0.8:
            data[word : word + 4] = struct.pack("<I", rng.choice(NUMBERS) % 2**32)
        elif kind < 0.85:
            data[word : word + 4] = struct.pack("<f", rng.choice(FLOATS))
        elif kind < 0.95:
            other, size = rng.randrange(len(data) or 1) // 4 * 4, rng.choice([4, 4, 8, 32])
            data[word : word + size] = data[other : other + size]
        else:
            del data[at : at + rng.choice([1, 4, len(data)])]
    return bytes(data)


def mutate_text(data, rng):
    """Changes a value or a line of TOML, text protobuf and the like."""
    if rng.random() < 0.1:
        return mutate_bytes(data, rng)
    text = data.decode()
    if rng.random() < 0.25:
        lines = text.splitlines(keepends=True)
        at = rng.randrange(len(lines))
        lines[at : at + 1] = rng.choice([[], [lines[at]] * 2, [rng.choice(lines), lines[at]]])
        return "".join(lines).encode()
    values = list(re.finditer(r'"(?:[^"\\\n]|\\.)*"|\[[^][\n]*\]|(?<![\w.])(?:-?\d[\d.]*|true|false)', text))
    old = rng.choice(values)
    numbers, texts = list(map(str, NUMBERS + FLOATS)), [*map(json.dumps, TEXTS), rng.choice(values)[0]]
    others = ["[]", "[[1]]", "true", "{}", "[" * 3000 + "]" * 3000, rng.choice(values)[0]]
    alike = texts if old[0].startswith('"') else numbers
    new = rng.choice(rng.choice([alike, alike, numbers, texts, others]))
    return (text[: old.start()] + new + text[old.end() :]).encode()


def mutate_json(data, rng):
    if rng.random() < 0.15:
        return mutate_text(data, rng)
    root = [json.loads(data)]
    for _ in range(rng.choice([1, 1, 2])):
        places = list(_places(root))
        (parent, key), (other, other_key) = rng.choice(places), rng.choice(places)
        old, kind = parent[key], rng.random()
        if kind < 0.15 and parent is not root:
            del parent[key]
        elif kind < 0.25 and isinstance(old, list):
            old += copy.deepcopy(old[:1])
        elif kind < 0.5:
            alike = [each[at] for each, at in places if type(each[at]) is type(old)]
            parent[key] = copy.deepcopy(rng.choice([*alike, other[other_key]]))
        else:
            alike = TEXTS if isinstance(old, str) else NUMBERS
            parent[key] = rng.choice(rng.choice([alike, alike, FLOATS, TEXTS, NUMBERS, [None, True, [], {}]]))
    return json.dumps(root[0]).encode()


def _places(parent):
    for key in range(len(parent)) if isinstance(parent, list) else parent:
        yield parent, key
        if isinstance(parent[key], list | dict):
            yield from _places(parent[key])


def mutate_message(message_type):
    """A mutation for a protobuf file of this type, which changes a field and leaves the file parsable."""

    def mutate(data, rng):
        if rng.random() < 0.15:
            return mutate_bytes(data, rng)
        root = message_type.FromString(data)
        for _ in range(rng.choice([1, 1, 2])):
            if fields := list(_fields(root)):
                _change(*rng.choice(fields), fields, rng)
        return root.SerializeToString(deterministic=True)

    return mutate


def _fields(message):
    for field, value in message.ListFields():
        yield message, field
        if field.message_type and field.message_type.GetOptions().map_entry:
            items = [value[key] for key in sorted(value)]
        else:
            items = value if field.is_repeated else [value]
        for item in items:
            if hasattr(item, "ListFields"):
                yield from _fields(item)


def _change(message, field, fields, rng):
    value = getattr(message, field.name)
    if rng.random() < 0.1 or (field.message_type and not field.is_repeated):
        message.ClearField(field.name)
    elif field.message_type and field.message_type.GetOptions().map_entry:
        del value[rng.choice(sorted(value))]
    elif not field.is_repeated:
        setattr(message, field.name, _scalar(field, value, fields, rng))
    elif field.message_type or rng.random() < 0.25:
        at = rng.randrange(len(value))
        value.append(value[at]) if rng.random() < 0.5 else value.pop(at)
    else:
        at = rng.randrange(len(value))
        value[at] = _scalar(field, value[at], fields, rng)


def _scalar(field, old, fields, rng):
    if field.enum_type:
        return rng.choice(field.enum_type.values).number
    if isinstance(old, bool):
        return not old
    if isinstance(old, float):
        return rng.choice(FLOATS)
    if isinstance(old, bytes):
        return mutate_bytes(old, rng)
    if isinstance(old, str):
        others = [
            getattr(each, f.name) for each, f in fields if f.type == f.TYPE_STRING and not f.is_repeated
        ]
        return rng.choice(rng.choice([others or TEXTS, others or TEXTS, TEXTS]))
    bits = 64 if field.cpp_type in (field.CPPTYPE_INT64, field.CPPTYPE_UINT64) else 32
    least = 0 if field.cpp_type in (field.CPPTYPE_UINT32, field.CPPTYPE_UINT64) else -(2 ** (bits - 1))
    number = rng.choice([old - 1, old + 1, rng.randrange(24), rng.choice(NUMBERS), rng.choice(NUMBERS)])
    return min(max(number, least), least + 2**bits - 1)
