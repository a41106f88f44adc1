"""TensorFlow's converters, by operator."""

from tosmith.frontends.registry import Registry

REGISTRY = Registry()
converts = REGISTRY.converts
