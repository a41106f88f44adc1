"""Compute shaders as SPIR-V, written out so that no compiler is needed."""

import numpy as np

from tosmith.formats.spirv.binary import MAGIC, instruction, text_words
from tosmith.formats.spirv.numbering import Code, Decoration

MAIN, VOID, SIGNATURE, LABEL, FLOAT, UINT, TWO = range(1, 8)
FIRST_FREE = 8  # definitions take their ids from here on
_UNIFORM_CONSTANT, _PUSH_CONSTANT, _STORAGE_BUFFER = 0, 9, 12
_TYPE_FUNCTION, _LOAD, _LABEL, _RETURN = 33, 61, 248, 253


def shader(definitions, variables, decorations=()):
    """`variables` are pairs of a storage class and a type. Each is loaded, and has its position as its id."""
    first = FIRST_FREE + len(definitions)
    decorations, definitions, loads = list(decorations), list(definitions), []
    for k, (storage, type_id) in enumerate(variables):
        pointer, variable, loaded = range(first + 3 * k, first + 3 * k + 3)
        definitions += [
            (Code.TYPE_POINTER, pointer, storage, type_id),
            (Code.VARIABLE, pointer, variable, storage),
        ]
        if storage != _PUSH_CONSTANT:
            decorations.append((Code.DECORATE, variable, Decoration.BINDING, k))
        loads.append((_LOAD, type_id, loaded, variable))
    lines = [
        (Code.CAPABILITY, 1),
        (Code.MEMORY_MODEL, 0, 1),
        (Code.ENTRY_POINT, 5, MAIN, *text_words("main")),
        (Code.EXECUTION_MODE, MAIN, 17, 1, 1, 1),
        *decorations,
        (Code.TYPE_VOID, VOID),
        (_TYPE_FUNCTION, SIGNATURE, VOID),
        (Code.TYPE_FLOAT, FLOAT, 32),
        (Code.TYPE_INT, UINT, 32, 0),
        (Code.SPEC_CONSTANT, UINT, TWO, 2),
        *definitions,
        (Code.FUNCTION, VOID, MAIN, 0, SIGNATURE),
        (_LABEL, LABEL),
        *loads,
        (_RETURN,),
        (Code.FUNCTION_END,),
    ]
    header = [MAGIC, 0x10300, 0, first + 3 * len(variables), 0]
    return np.array(header + [word for line in lines for word in instruction(*line)], "<u4").tobytes()


def with_push_constants(definitions):
    """The last definition is their type."""
    return shader(definitions, [(_PUSH_CONSTANT, definitions[-1][1])])


def with_every_binding():
    """A buffer, a storage image, a sampled image, push constants and three specialization constants."""
    vector, matrix, array, push, block, stored, image, sampled, boolean, real, flag = range(FIRST_FREE, 19)
    definitions = [
        (Code.TYPE_VECTOR, vector, FLOAT, 2),
        (Code.TYPE_MATRIX, matrix, vector, 2),
        (Code.TYPE_ARRAY, array, vector, TWO),
        (Code.TYPE_STRUCT, push, matrix, array),
        (Code.TYPE_STRUCT, block, FLOAT),
        (Code.TYPE_IMAGE, stored, FLOAT, 1, 0, 0, 0, 2, 1),
        (Code.TYPE_IMAGE, image, FLOAT, 1, 0, 0, 0, 1, 0),
        (Code.TYPE_SAMPLED_IMAGE, sampled, image),
        (Code.TYPE_BOOL, boolean),
        (Code.SPEC_CONSTANT, FLOAT, real, 0),
        (Code.SPEC_CONSTANT_TRUE, boolean, flag),
    ]
    decorations = [
        *((Code.DECORATE, constant, Decoration.SPEC_ID, k) for k, constant in enumerate((TWO, real, flag))),
        (Code.DECORATE, array, Decoration.ARRAY_STRIDE, 8),
        (Code.MEMBER_DECORATE, push, 0, Decoration.MATRIX_STRIDE, 8),
        (Code.MEMBER_DECORATE, push, 1, Decoration.OFFSET, 16),
    ]
    images = [(_UNIFORM_CONSTANT, stored), (_UNIFORM_CONSTANT, sampled)]
    return shader(definitions, [(_STORAGE_BUFFER, block), *images, (_PUSH_CONSTANT, push)], decorations)
