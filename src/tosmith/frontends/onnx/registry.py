"""The table of ONNX converters. A converter's `since` is the opset that gave it its meaning."""

from tosmith.frontends.registry import Registry

REGISTRY = Registry()
converts = REGISTRY.converts
