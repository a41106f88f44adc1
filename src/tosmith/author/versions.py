"""Nodes of an older opset, rewritten for the model's."""


def upgraded(node, proto, version, fresh):
    return [proto]
