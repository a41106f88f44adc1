"""TFLite files with metadata, written by the field numbers of TFLite Support's `metadata_schema.fbs`."""

import zipfile

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support.tflite_models import Net

MEAN, STD, LABELS = (120.0, 110.0, 100.0), (60.0,), ("red", "green", "blue")
_DESCRIPTIONS, _AXIS_LABELS = 1, 2


def _table(builder, fields):
    """A number is a byte, a list holds tables, and a dict is one."""
    offsets = {}
    for field, value in fields.items():
        if isinstance(value, str):
            offsets[field] = builder.CreateString(value)
        elif isinstance(value, tuple):
            offsets[field] = builder.CreateNumpyVector(np.float32(value))
        elif isinstance(value, dict):
            offsets[field] = _table(builder, value)
        elif isinstance(value, list):
            tables = [_table(builder, item) for item in value]
            builder.StartVector(4, len(tables), 4)
            for table in reversed(tables):
                builder.PrependUOffsetTRelative(table)
            offsets[field] = builder.EndVector()
    builder.StartObject(max(fields, default=0) + 1)
    for field, value in fields.items():
        if field in offsets:
            builder.PrependUOffsetTRelativeSlot(field, offsets[field], 0)
        else:
            builder.PrependUint8Slot(field, value, 0)
    return builder.EndObject()


def metadata(mean=MEAN, std=STD):
    picture = {0: "picture", 4: [{0: 3, 1: {}}, {0: 1, 1: {0: mean, 1: std}}]}
    files = [("readme.txt", _DESCRIPTIONS), ("labels.txt", _AXIS_LABELS), ("labels_fr.txt", _AXIS_LABELS)]
    scores = {0: "scores", 6: [{0: name, 2: type} for name, type in files]}
    builder = flatbuffers.Builder()
    builder.Finish(_table(builder, {0: "colours", 3: [{2: [picture], 3: [scores]}]}), b"M001")
    return bytes(builder.Output())


def colour_classifier(folder, packed=None, labels=LABELS, dtype=np.float32, **quantization):
    """Its scores are the means of the three channels, as real values."""
    net = Net()
    x = net.input("picture", (1, 2, 2, 3), dtype, **quantization)
    if quantization:
        x = net.op("DEQUANTIZE", x, outputs=[net.tensor(shape=(1, 2, 2, 3))])
    scores = net.op("MEAN", x, [1, 2], outputs=[net.tensor("scores", (1, 3))])
    net.model.buffers.append(schema.BufferT(data=np.frombuffer(packed or metadata(), np.uint8)))
    net.model.metadata = [schema.MetadataT(name="TFLITE_METADATA", buffer=len(net.model.buffers) - 1)]
    path = net.save(folder, scores)
    if labels:
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("readme.txt", "one\ntwo\nthree\n")
            archive.writestr("labels.txt", "".join(f"{label}\r\n" for label in labels))
            archive.writestr("labels_fr.txt", "rouge\nvert\nbleu\n")
    return path
