"""The files that a schema may import without bringing them along.

Serializers register no reference for a file that their registry has built in, so it has to be
built in here too. Google's and buf's descriptors come from their own packages.
"""

import re
from functools import cache
from importlib import import_module
from pathlib import Path

import grpc_tools  # type: ignore[import-untyped]
from google.protobuf import text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from enforcer.errors import EnforcerError

# Only Redpanda has this one built in. Unlike the others it is therefore registered as a reference,
# and since its releases differ, a project's own copy may take its place.
VALIDATE = "buf/validate/validate.proto"

_LIBRARY_FILE = re.compile(r"google/(protobuf(/compiler)?|type)/\w+\.proto")

_META = """
message_type { name: "Meta"
  field { name: "doc" number: 1 type: TYPE_STRING }
  field { name: "params" number: 2 label: LABEL_REPEATED type: TYPE_MESSAGE
          type_name: ".confluent.Meta.ParamsEntry" }
  field { name: "tags" number: 3 label: LABEL_REPEATED type: TYPE_STRING }
  field { name: "rules" number: 4 label: LABEL_REPEATED type: TYPE_MESSAGE
          type_name: ".confluent.Rule" }
  nested_type { name: "ParamsEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type: TYPE_STRING } } }
message_type { name: "Rule"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "doc" number: 2 type: TYPE_STRING }
  field { name: "expr" number: 3 type: TYPE_STRING }
  field { name: "sql" number: 4 type: TYPE_STRING } }
package: "confluent" dependency: "google/protobuf/descriptor.proto"
""" + "".join(
    f'extension {{ name: "{name}_meta" number: 1088 type: TYPE_MESSAGE '
    'type_name: ".confluent.Meta" '
    f'extendee: ".google.protobuf.{name.title().replace("_", "")}Options" }}'
    for name in ("file", "message", "field", "enum", "enum_value")
)
_DECIMAL = """
package: "confluent.type"
message_type { name: "Decimal"
  field { name: "value" number: 1 type: TYPE_BYTES }
  field { name: "precision" number: 2 type: TYPE_UINT32 }
  field { name: "scale" number: 3 type: TYPE_INT32 } }
"""
_VARIANT = """
package: "confluent.type"
message_type { name: "Variant"
  field { name: "metadata" number: 1 type: TYPE_BYTES }
  field { name: "value" number: 2 type: TYPE_BYTES } }
"""
_CONFLUENT = {
    "confluent/meta.proto": _META,
    "confluent/type/decimal.proto": _DECIMAL,
    "confluent/type/variant.proto": _VARIANT,
    # The older name passes the type on, so that one schema can reach it by both.
    "confluent/types/decimal.proto": (
        'dependency: "confluent/type/decimal.proto" public_dependency: 0'
    ),
}


def descriptor_of(name: str) -> FileDescriptorProto | None:
    if name in _CONFLUENT:
        return text_format.Parse(_CONFLUENT[name], FileDescriptorProto(name=name, syntax="proto3"))
    if not _LIBRARY_FILE.fullmatch(name):
        return None
    try:
        module = import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
    except ModuleNotFoundError:
        return None
    return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)


def source_of(name: str) -> str | None:
    """Of a file that comes with protoc alone, as other languages' features for editions do."""
    file = Path(grpc_tools.__file__).parent / "_proto" / name
    return file.read_text("utf-8") if _LIBRARY_FILE.fullmatch(name) and file.is_file() else None


@cache
def validate_descriptor() -> FileDescriptorProto:
    try:
        # Imported here, since it takes a twentieth of a second and most schemas don't need it.
        from protovalidate import ViolationPb
    except ModuleNotFoundError:
        # This is no SchemaError, for which a producer would be blamed.
        why = f"{VALIDATE} needs a package that is missing"
        raise EnforcerError(f"{why}: pip install 'enforcer[protobuf]'") from None
    return FileDescriptorProto.FromString(ViolationPb.desc().file.proto.to_binary())
