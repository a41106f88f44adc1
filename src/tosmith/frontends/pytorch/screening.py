"""Makes the JSON of a .pt2 file safe to give to PyTorch.

PyTorch passes its size formulas to `eval`, pastes its names into Python source, imports the modules that its
containers name, and calls its operators. So a string is refused unless it has the form that its place needs.
"""

import ast
import json
import re
from collections.abc import Mapping
from typing import Any

_PLAIN = re.compile(r"[\w .:+/<=>@-]*")
_IDENTIFIER = re.compile(r"\w*")
_OPERATOR = re.compile(
    r"torch\.ops\.(aten|prims|quantized_decomposed|torchvision)\.(?!(from_file|save|_print|warn)\.)\w+\.(?!__)\w+"
    r"|torch\.ops\.higher_order\.(cond|while_loop|scan|map_impl|wrap_with_set_grad_enabled|wrap_with_autocast)"
    r"|_operator\.(getitem|add|sub|mul|truediv|floordiv|mod|pow|neg|pos|abs|[lr]shift|and_|or_|not_|eq|ne|[lg][te])"
    r"|math\.(ceil|floor|trunc)|torch\._?sym_[a-z]+"
)
_SYMBOL_OR_NUMBER = re.compile(r"[a-z]{1,3}\d+|-?[\d.]+(e[+-]?\d+)?")
_FORMULA_NAMES = re.compile(
    r"[a-z]{1,3}\d+|Symbol|Integer|Rational|Float|Add|Mul|Pow|Max|Min|Abs|floor|ceiling|oo|true|false|And|Or|Not"
    r"|Eq|Ne|Equality|Unequality|(Strict)?(Less|Greater)Than|Piecewise|ExprCondPair|Where|Identity|[LR]Shift"
    r"|(Floor|Clean|Ceil|FloatTrue|IntTrue)Div|(Python)?Mod|ModularIndexing|(Ceil|Floor|Trunc|Round)ToInt"
    r"|(Trunc)?ToFloat|PowByNatural|FloatPow|RoundDecimal|OpaqueUnaryFn_[a-z0-9]+"
)
_FORMULA_SYNTAX = (
    ast.Expression, ast.Call, ast.keyword, ast.Load, ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator,
    ast.unaryop, ast.cmpop,
)  # fmt: skip
_KEPT_METADATA = ("nn_module_stack", "torch_fn")  # which are only split into words


class Unsafe(Exception):
    """Says what in the file could run as code."""


def screened(document: Mapping[str, Any]) -> Any:
    """The same program or table of weights, on the CPU, with tuples and dicts as its only containers."""
    named_tuples = document.get("graph_module", {}).get("treespec_namedtuple_fields", {})

    def visit(item: Any, keys: tuple[str, ...]) -> Any:
        key = keys[-1] if keys else ""
        if key == "metadata":
            return {name: item[name] for name in _KEPT_METADATA if name in item}
        if key == "treespec_namedtuple_fields":
            return {}
        if key in ("device", "as_device"):
            return {"type": "cpu", "index": None}
        if key in ("in_spec", "out_spec"):
            protocol, tree = json.loads(item)
            return json.dumps([protocol, _container(tree, named_tuples)])
        return inside(item, keys)

    def inside(item: Any, keys: tuple[str, ...]) -> Any:
        if isinstance(item, list):
            return [inside(each, keys) for each in item]
        if isinstance(item, dict) and keys[-1:] in (("tensor_values",), ("config",)):  # the user's names
            return {_matching(_PLAIN, key, "name"): inside(x, (*keys, "")) for key, x in item.items()}
        if isinstance(item, dict):
            return {_key(key, keys): visit(value, (*keys, key)) for key, value in item.items()}
        return _string(item, keys) if isinstance(item, str) else item

    return visit(document, ())


def _key(key: str, keys: tuple[str, ...]) -> str:
    if keys[-1:] == ("range_constraints",):  # only looked up, and may be a formula such as 2*s0
        return key
    return _matching(_IDENTIFIER, key, "name")


def _string(text: str, keys: tuple[str, ...]) -> str:
    if keys[-4:-1] == ("nodes", "inputs", "arg") and keys[-1] in ("as_string", "as_strings"):
        return text  # an operator's argument, which PyTorch quotes
    if keys[-1] == "expr_str":
        return _formula(text)
    if keys[-1] in ("target", "as_operator"):
        return _matching(_OPERATOR, text, "operator")
    is_variable = keys[-1] in ("name", "as_name", "forward_arg_names")
    return _matching(_IDENTIFIER if is_variable else _PLAIN, text, "name")


def _matching(pattern: re.Pattern[str], text: str, what: str) -> str:
    if not pattern.fullmatch(text):
        raise Unsafe(f"it has the {what} {text[:80]!r}")
    return text


def _formula(text: str) -> str:
    for node in ast.walk(tree := _parsed(text)):
        match node:
            case ast.Name(name):
                allowed = bool(_FORMULA_NAMES.fullmatch(name))
            case ast.Constant(str() as word):  # SymPy evaluates strings too
                allowed = bool(_SYMBOL_OR_NUMBER.fullmatch(word))
            case ast.Constant(int() | float()):
                allowed = True
            case _:
                allowed = isinstance(node, _FORMULA_SYNTAX)
        if not allowed:
            raise Unsafe(f"it has the size {text[:80]!r}")
    return ast.unparse(tree)


def _parsed(text: str) -> ast.Expression:
    try:
        return ast.parse(text, mode="eval")
    except MemoryError:  # how Python's parser says that it nests too deeply
        raise Unsafe(f"it has the size {text[:80]!r}") from None


def _container(tree: Mapping[str, Any], named_tuples: Mapping[str, Any]) -> dict[str, Any]:
    """A dict if its items have names, else a tuple. The user's own classes need not be importable then."""
    if tree["type"] is None:
        return {"type": None, "context": None, "children_spec": []}
    children = [_container(child, named_tuples) for child in tree["children_spec"]]
    keys = _item_names(tree, named_tuples)
    if (
        not isinstance(keys, list)
        or len(keys) != len(children)
        or any(type(k) not in (str, int) for k in keys)
    ):
        return {"type": "builtins.tuple", "context": "null", "children_spec": children}
    for key in keys:
        _matching(_PLAIN, str(key), "key")
    return {"type": "builtins.dict", "context": json.dumps(keys), "children_spec": children}


def _item_names(tree: Mapping[str, Any], named_tuples: Mapping[str, Any]) -> Any:
    context = tree["context"]
    if tree["type"] == "collections.namedtuple":
        return named_tuples.get(context, {}).get("field_names")
    if tree["type"] == "collections.defaultdict":
        return context["dict_context"]
    keys = json.loads(context) if isinstance(context, str) and context.startswith("[") else None
    return keys[0] if keys and isinstance(keys[0], list) else keys  # a dataclass also lists its None fields
