"""The parts of a .pt2 file that we read ourselves, built without PyTorch."""

import io
import json
import zipfile

_LEAF = {"type": None, "context": None, "children_spec": []}
_TREE = {"type": "builtins.dict", "context": '["scores"]', "children_spec": [_LEAF]}
_SPEC = json.dumps([1, _TREE])
_ROWS = {"as_expr": {"expr_str": "Mul(Integer(2), Symbol('s7', positive=True))", "hint": {"as_int": 4}}}
_TENSOR = {"dtype": 7, "sizes": [{"as_int": 2}], "strides": [{"as_int": 1}], "device": {"type": "cpu"}}
_NODE = {
    "target": "torch.ops.aten.gelu.default",
    "inputs": [{"name": "approximate", "arg": {"as_string": "tanh"}}],
    "outputs": [{"as_tensor": {"name": "gelu"}}],
    "metadata": {"nn_module_stack": "L__self__,,Net", "stack_trace": "File 'net.py'"},
}
_PROGRAM = {
    "graph_module": {
        "graph": {"nodes": [_NODE], "tensor_values": {"x": _TENSOR | {"sizes": [_ROWS]}}},
        "module_call_graph": [
            {"signature": {"in_spec": _SPEC, "out_spec": _SPEC, "forward_arg_names": ["x"]}}
        ],
        "treespec_namedtuple_fields": {"Pair": {"field_names": ["low", "high"]}},
    },
    "range_constraints": {"s7": {"min_val": 2, "max_val": 9}},
    "guards_code": ["L['x'].size()[0] > 2"],
}
_WEIGHT = {"path_name": "weight_0", "use_pickle": False, "tensor_meta": _TENSOR}

RECORDS = {
    "archive_format": b"pt2",
    "archive_version": b"0",
    ".data/version": b"6",
    "byteorder": b"little",
    "models/model.json": json.dumps(_PROGRAM).encode(),
    "data/weights/model_weights_config.json": json.dumps({"config": {"fc.bias": _WEIGHT}}).encode(),
    "data/weights/weight_0": bytes(8),
    "data/constants/model_constants_config.json": b'{"config": {}}',
}


def archive_of(records):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, record in records.items():
            archive.writestr(zipfile.ZipInfo(f"net/{name}"), record, zipfile.ZIP_DEFLATED)
    return data.getvalue()
