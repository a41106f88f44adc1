"""The few layers that this frontend adds to the exporter's ONNX."""

from tosmith.frontends.registry import Registry

REGISTRY = Registry()
converts = REGISTRY.converts
