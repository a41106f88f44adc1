"""As much of TensorFlow's protocol buffers as a graph needs, so that reading one needs no TensorFlow."""

from functools import cache
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message: TypeAlias = Any

# In the order of their codes. The code of a reference to one is 100 higher.
DATA_TYPES = (
    "invalid", "float", "double", "int32", "uint8", "int16", "int8", "string", "complex64", "int64", "bool",
    "qint8", "quint8", "qint32", "bfloat16", "qint16", "quint16", "uint16", "complex128", "half", "resource",
    "variant", "uint32", "uint64", "float8_e5m2", "float8_e4m3fn",
)  # fmt: skip
REFERENCE = 100

# Each field's number and type. "T*" is repeated, and "{T}" is a map from strings.
MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "GraphDef": {
        "node": (1, "NodeDef*"), "library": (2, "FunctionDefLibrary"), "versions": (4, "VersionDef"),
    },
    "VersionDef": {"producer": (1, "int32"), "min_consumer": (2, "int32")},
    "NodeDef": {
        "name": (1, "string"), "op": (2, "string"), "input": (3, "string*"), "attr": (5, "{AttrValue}"),
    },
    "AttrValue": {
        "list": (1, "ListValue"), "s": (2, "bytes"), "i": (3, "int64"), "f": (4, "float"), "b": (5, "bool"),
        "type": (6, "DataType"), "shape": (7, "TensorShapeProto"), "tensor": (8, "TensorProto"),
        "placeholder": (9, "string"), "func": (10, "NameAttrList"),
    },
    "ListValue": {
        "s": (2, "bytes*"), "i": (3, "int64*"), "f": (4, "float*"), "b": (5, "bool*"),
        "type": (6, "DataType*"), "shape": (7, "TensorShapeProto*"), "tensor": (8, "TensorProto*"),
        "func": (9, "NameAttrList*"),
    },
    "NameAttrList": {"name": (1, "string"), "attr": (2, "{AttrValue}")},
    "TensorProto": {
        "dtype": (1, "DataType"), "tensor_shape": (2, "TensorShapeProto"), "tensor_content": (4, "bytes"),
        "float_val": (5, "float*"), "double_val": (6, "double*"), "int_val": (7, "int32*"),
        "string_val": (8, "bytes*"), "scomplex_val": (9, "float*"), "int64_val": (10, "int64*"),
        "bool_val": (11, "bool*"), "dcomplex_val": (12, "double*"), "half_val": (13, "int32*"),
        "uint32_val": (16, "uint32*"), "uint64_val": (17, "uint64*"), "float8_val": (18, "bytes"),
    },
    "TensorShapeProto": {"dim": (2, "Dim*"), "unknown_rank": (3, "bool")},
    "Dim": {"size": (1, "int64")},
    "FunctionDefLibrary": {"function": (1, "FunctionDef*")},
    "FunctionDef": {
        "signature": (1, "OpDef"), "node_def": (3, "NodeDef*"), "ret": (4, "{string}"),
        "attr": (5, "{AttrValue}"), "control_ret": (6, "{string}"),
    },
    "OpDef": {
        "name": (1, "string"), "input_arg": (2, "ArgDef*"), "output_arg": (3, "ArgDef*"),
        "is_stateful": (17, "bool"), "control_output": (20, "string*"),
    },
    "ArgDef": {"name": (1, "string"), "type": (3, "DataType")},
    "SavedModel": {"meta_graphs": (2, "MetaGraphDef*")},
    "MetaGraphDef": {
        "meta_info_def": (1, "MetaInfoDef"), "graph_def": (2, "GraphDef"), "saver_def": (3, "SaverDef"),
        "signature_def": (5, "{SignatureDef}"),
    },
    "MetaInfoDef": {"tags": (4, "string*")},
    "SaverDef": {"filename_tensor_name": (1, "string"), "restore_op_name": (3, "string")},
    "SignatureDef": {"inputs": (1, "{TensorInfo}"), "outputs": (2, "{TensorInfo}")},
    "CheckpointState": {"model_checkpoint_path": (1, "string")},
    "TensorInfo": {"name": (1, "string"), "dtype": (2, "DataType"), "tensor_shape": (3, "TensorShapeProto")},
}  # fmt: skip

_Field = descriptor_pb2.FieldDescriptorProto


def new(name: str, /, **fields: Any) -> Message:
    return _classes()[name](**fields)


def own_graph_def(graph_def: Any) -> Message:
    """A copy of one of TensorFlow's class."""
    return _classes()["GraphDef"].FromString(graph_def.SerializeToString())


@cache
def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="graph.proto", syntax="proto3")
    codes = file.enum_type.add(name="DataType").value
    for code, name in enumerate(DATA_TYPES):
        codes.add(name=f"DT_{name.upper()}", number=code)
        codes.add(name=f"DT_{name.upper()}_REF", number=code + REFERENCE)
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, type) in fields.items():
            _add_field(message, field, number, type)
        if name == "AttrValue":
            message.oneof_decl.add(name="value")
            for member in message.field:
                member.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()  # of our own, so that TensorFlow can be imported beside it
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in MESSAGES}


def _add_field(message: Message, name: str, number: int, type: str) -> None:
    if type.startswith("{"):
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        _add_field(entry, "key", 1, "string")
        _add_field(entry, "value", 2, type.strip("{}"))
        type = f"{entry.name}*"
    label = _Field.LABEL_REPEATED if type.endswith("*") else _Field.LABEL_OPTIONAL
    field = message.field.add(name=name, number=number, label=label)
    type = type.removesuffix("*")
    if type.islower():
        field.type = getattr(_Field, f"TYPE_{type.upper()}")
    else:
        field.type = _Field.TYPE_ENUM if type == "DataType" else _Field.TYPE_MESSAGE
        field.type_name = type
