"""`opset`. Editors read opsets.pyi, which scripts/author_stubs.py writes."""

import functools

from tosmith.author.constructors import LazyOpset
from tosmith.author.mistakes import InferenceError, at_users_line
from tosmith.author.schemas import ML, VERSIONS

_opset = functools.cache(LazyOpset)


@at_users_line
def opset(version: int, domain: str = "ai.onnx") -> LazyOpset:
    """The operators of one version of "ai.onnx" or "ai.onnx.ml", each as a snake_case function."""
    key = "" if domain == "ai.onnx" else domain
    if not isinstance(key, str) or key not in VERSIONS:
        raise InferenceError(f"the domain must be 'ai.onnx' or '{ML}', but got {domain!r}")
    versions = VERSIONS[key]
    if version not in versions:
        raise InferenceError(f"{domain} has opsets {versions[0]} to {versions[-1]}, but got {version!r}")
    return _opset(int(version), key)
