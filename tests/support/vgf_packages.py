"""Small VGF packages, of kinds that we never write."""

from dataclasses import replace

import numpy as np

from tosmith.formats.vgf.package import (
    Binding,
    Category,
    DescriptorSet,
    Language,
    Module,
    ModuleKind,
    PushConstantRange,
)
from tosmith.formats.vgf.packaging import package_graph
from tosmith.ir import (
    DType,
    Graph,
    TensorType,
    constant,
    placeholder,
    tosa,
)

WEIGHTS = np.arange(24, dtype=np.float32).reshape(4, 6)


def scaling(weights=WEIGHTS):
    x = placeholder(TensorType(DType.FP32, weights.shape))
    return Graph({"x": x}, {"y": tosa.ABS(x) * constant(weights)})


def two_segments():
    """|(|x| · WEIGHTS)| · -1, where the second segment sees its input as [6,4] through an alias."""
    first, second = package_graph(scaling()), package_graph(scaling(-np.ones((6, 4), np.float32)))
    resources = [*first.resources, *second.resources]
    for k in (2, 4):
        resources[k] = replace(resources[k], category=Category.INTERMEDIATE, alias_group=7)
    inputs, outputs = (Binding(0, 4),), (Binding(1, 5),)
    sets = (DescriptorSet(0, inputs + outputs),)
    later = replace(second.segments[0], module=1, descriptor_sets=sets, inputs=inputs, outputs=outputs)
    return replace(
        first,
        modules=first.modules + second.modules,
        resources=tuple(resources),
        segments=(*first.segments, replace(later, name="later", constants={0: 1})),
        outputs=(Binding(1, 5, "result"),),
        constants=(*first.constants, replace(second.constants[0], resource=3)),
    )


def with_shader():
    package = two_segments()
    shader = replace(
        package.segments[1],
        kind=ModuleKind.SHADER,
        constants={},
        dispatch_shape=(6, 4, 1),
        push_constant_ranges=(PushConstantRange(32, 0, 16),),
    )
    module = Module(ModuleKind.SHADER, "blur", "main", Language.GLSL, "// größe\nvoid main() {}")
    return replace(package, modules=(package.modules[0], module), segments=(package.segments[0], shader))
