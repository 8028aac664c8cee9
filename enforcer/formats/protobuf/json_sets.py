"""Descriptor sets in JSON, with their custom options.

Such an option is an extension, which the library reads and writes in JSON only if it knows the
file that declares it. Otherwise it drops the option, and with it a schema's rules and tags.
"""

from collections.abc import Iterable
from typing import Any

from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError


def to_json(
    whole: FileDescriptorSet, files: Iterable[FileDescriptorProto], indent: int | None
) -> str:
    """`files` are those of the set and all that they import, each after its own imports."""
    try:
        aware = _aware_class(files).FromString(whole.SerializeToString())
        return json_format.MessageToJson(aware, indent=indent)
    except (DecodeError, json_format.Error, ValueError):  # an option is not of its declared type
        return json_format.MessageToJson(whole, indent=indent)


def from_json(text: str, files: Iterable[FileDescriptorProto] = ()) -> FileDescriptorSet:
    """Keeps the options that `files` declare. Raises `json_format.ParseError`."""
    aware = json_format.Parse(text, _aware_class(files)(), ignore_unknown_fields=True)
    return FileDescriptorSet.FromString(aware.SerializeToString())


def _aware_class(files: Iterable[FileDescriptorProto]) -> Any:
    files = list(files)
    if not any(file.name == FileDescriptorSet.DESCRIPTOR.file.name for file in files):
        return FileDescriptorSet  # no option can be declared without that file
    pool = descriptor_pool.DescriptorPool()
    try:
        for file in files:
            pool.Add(file)
    except (TypeError, ValueError, KeyError):
        return FileDescriptorSet  # modelling the files will say what is wrong with them
    name = FileDescriptorSet.DESCRIPTOR.full_name
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
