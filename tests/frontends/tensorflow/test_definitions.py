"""What we restate of TensorFlow's formats, against TensorFlow's own definitions."""

import inspect
from importlib import import_module

import numpy as np
import pytest
from support.tensorflow_models import tf

from tosmith.frontends.source import SourceNode
from tosmith.frontends.tensorflow import REGISTRY, schema
from tosmith.frontends.tensorflow.signatures import OUTPUT_NAMES, RESTATED
from tosmith.frontends.tensorflow.tensors import stored_array

pytestmark = pytest.mark.frameworks


def definitions():
    registry = import_module("tensorflow.python.framework.op_def_registry")
    return {op: definition for op in REGISTRY if (definition := registry.get(op))}


def test_fields_have_tensorflows_numbers_and_types():
    theirs = import_module("tensorflow.core.protobuf.saved_model_pb2").SavedModel.DESCRIPTOR
    state = import_module("tensorflow.python.training.checkpoint_state_pb2").CheckpointState.DESCRIPTOR
    pending, seen = [(schema.new(root.name).DESCRIPTOR, root) for root in (theirs, state)], set()
    while pending:
        ours, theirs = pending.pop()
        seen.add(ours.full_name)
        for field in ours.fields:
            twin = theirs.fields_by_name[field.name]
            assert (field.number, field.type, field.is_repeated) == (twin.number, twin.type, twin.is_repeated)
            if field.message_type and field.message_type.full_name not in seen:
                pending.append((field.message_type, twin.message_type))
            for code in field.enum_type.values if field.enum_type else ():
                assert (
                    code.name == "DT_INVALID_REF"
                    or twin.enum_type.values_by_name[code.name].number == code.number
                )
    assert seen >= set(schema.MESSAGES)


def test_every_converted_operator_with_several_outputs_names_them():
    several = {
        op: tuple(y.name for y in d.output_arg) for op, d in definitions().items() if len(d.output_arg) > 1
    }
    assert several == {op: OUTPUT_NAMES.get(op) for op in several}


def test_every_attribute_of_a_converted_operator_is_taken():
    missing = {}
    for op, definition in definitions().items():
        parameters = inspect.signature(REGISTRY.find(SourceNode("", op, [], [])).function).parameters
        if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            optional = {a.name for a in definition.attr if a.HasField("default_value")}
            unknown = {a.name for a in definition.attr} - RESTATED - set(parameters)
            required = {
                name
                for name in optional & set(parameters)
                if parameters[name].default is inspect.Parameter.empty
            }
            if unknown or required:
                missing[op] = unknown | required
    assert not missing


@pytest.mark.parametrize(
    "dtype", ["float16", "bfloat16", "float32", "float64", "int8", "uint16", "uint64", "bool", "complex64"]
)
@pytest.mark.parametrize("shape", [(), (2, 3), (0, 2)])
def test_stored_tensors(dtype, shape, rng):
    array = np.asarray(rng.uniform(0, 100, shape)).astype(dtype)
    proto = schema.new("TensorProto")
    proto.ParseFromString(tf.make_tensor_proto(array).SerializeToString())
    np.testing.assert_array_equal(stored_array(proto), array, strict=True)
