"""Refuses a .pt2 file that has code where torch.export.save writes a name, a size or an operator.

Only an operator's name leads to a call here. PyTorch's own loader would run the others, so a file that has
them was made to do harm, and is not to be passed on as sound.
"""

import ast
import re
from typing import Any

from tosmith.frontends.registry import USER_CONVERTERS

_OPERATOR = re.compile(
    r"torch\.ops\.(aten|prims|quantized_decomposed|torchvision|onnx|onnx_symbolic)"
    r"\.(?!(from_file|save|_print|warn)\.)\w+\.(?!__)\w+"
    r"|torch\.ops\.torchao\.(quantize|dequantize|choose_qparams)_affine\.default"
    r"|torch\.ops\.higher_order\.(cond|while_loop|scan|map_impl|wrap_with_set_grad_enabled|wrap_with_autocast)"
    r"|_operator\.(getitem|add|sub|mul|truediv|floordiv|mod|pow|neg|pos|abs|[lr]shift|and_|or_|not_|eq|ne|[lg][te])"
    r"|math\.(ceil|floor|trunc)|torch\._?sym_[a-z]+"
)
_VARIABLE = re.compile(r"\w*")
_UNQUOTED = re.compile(r"[^'\"\\\x00-\x1f]*")
_SYMBOL_OR_NUMBER = re.compile(r"[a-z]{1,3}\d+|-?[\d.]+(e[+-]?\d+)?")
_FORMULA_NAME = re.compile(r"[A-Z]\w*|[a-z]{1,3}\d+|floor|ceiling|oo|int_oo|true|false")
_FORMULA_SYNTAX = (
    ast.Expression, ast.Call, ast.keyword, ast.Load, ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator,
    ast.unaryop, ast.cmpop,
)  # fmt: skip


class Unsafe(Exception):
    """Says what in the file could run as code."""


def screen(item: Any, key: str = "") -> None:
    if isinstance(item, dict) and key != "metadata":
        for name, value in item.items():
            screen(value, name)
    elif isinstance(item, list):
        for each in item:
            screen(each, key)
    elif not isinstance(item, str):
        return
    elif key == "expr_str":
        _check(_is_formula(item), "size", item)
    elif key in ("target", "as_operator"):
        _check(_OPERATOR.fullmatch(item) or _has_users_converter(item), "operator", item)
    elif key in ("name", "as_name", "forward_arg_names"):
        _check(_VARIABLE.fullmatch(item), "name", item)
    elif key.endswith("_name"):
        screen_name(item, "name")


def screen_name(text: str, what: str) -> None:
    _check(_UNQUOTED.fullmatch(text), what, text)


def _check(is_harmless: object, what: str, text: str) -> None:
    if not is_harmless:
        raise Unsafe(f"it has the {what} {text[:80]!r}")


def _has_users_converter(target: str) -> bool:
    name = target.removeprefix("torch.ops.")
    return name != target and name.removesuffix(".default") in set(USER_CONVERTERS["pytorch"])


def _is_formula(text: str) -> bool:
    def is_allowed(node: ast.AST) -> bool:
        match node:
            case ast.Name(name):
                return bool(_FORMULA_NAME.fullmatch(name))
            case ast.Constant(str() as word):  # SymPy evaluates strings too
                return bool(_SYMBOL_OR_NUMBER.fullmatch(word))
            case ast.Constant(int() | float()):
                return True
        return isinstance(node, _FORMULA_SYNTAX)

    try:
        return all(map(is_allowed, ast.walk(ast.parse(text, mode="eval"))))
    except MemoryError:  # how Python's parser says that it nests too deeply
        return False
