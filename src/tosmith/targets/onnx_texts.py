"""Protobuf hands over bytes for a text that is not UTF-8, and takes none back."""

from google.protobuf.message import Message

from tosmith.frontends.onnx.tensors import text


def escape_texts(message: Message) -> None:
    """Spell such texts as the frontend does, so that the model can be edited under the names that we show."""
    for field in message.DESCRIPTOR.fields:
        if field.type == field.TYPE_STRING:
            value = getattr(message, field.name)
            if isinstance(value, bytes):
                setattr(message, field.name, text(value))
            elif not isinstance(value, str) and any(isinstance(item, bytes) for item in value):
                value[:] = list(map(text, value))
        elif field.type == field.TYPE_MESSAGE:
            if not isinstance(value := getattr(message, field.name), Message):
                for item in value:
                    escape_texts(item)
            elif message.HasField(field.name):
                escape_texts(value)
