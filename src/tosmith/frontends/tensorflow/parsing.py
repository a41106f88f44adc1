"""From the bytes of a file to one of the schema's messages, with errors that name the file."""

import textwrap
from pathlib import Path

from google.protobuf import message, text_format

from tosmith.errors import FileError
from tosmith.frontends.tensorflow import schema
from tosmith.frontends.tensorflow.schema import Message


def parse(kind: str, path: Path, data: bytes) -> Message:
    """Only a .pb file is binary."""
    parsed = schema.new(kind)
    try:
        if path.suffix.lower() == ".pb":
            return parsed.FromString(data)
        return text_format.Parse(data.decode("utf-8-sig"), parsed, allow_unknown_field=True)
    except message.DecodeError:
        cause = "it is no whole protocol buffer; if it is text, give it the suffix .pbtxt"
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text; save it as that, or if it is binary, give it the suffix .pb"
    except RecursionError:
        cause = "its braces nest too deeply"
    except text_format.ParseError as error:
        reason = str(error).partition(" : ")[2].rpartition("': ")[2] or str(error)
        place = f"line {error.GetLine()}: " if error.GetLine() else ""
        cause = place + textwrap.shorten(reason, 150, placeholder=" …").removesuffix(".")
    raise FileError(f"'{path}' is no {kind}, or is damaged: {cause}")
