"""Reads the options that hold rules, by number, since the model's pool has no extensions."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from enforcer.formats.protobuf import compiler
from enforcer.formats.protobuf.built_ins import VALIDATE
from enforcer.formats.protobuf.parse import numbered

# Their numbers in Protobuf's global list of extensions. The last is protovalidate's forerunner.
PROTOVALIDATE, CONFLUENT, PROTOC_GEN_VALIDATE = 1159, 1088, 1071
IF_ZERO, ALWAYS = 1, 3  # the values of `ignore`


class Unexpressed(Exception):
    """A contract can't say this. The message tells why."""


def has_option(declared: Any, number: int) -> bool:
    return bool(_values(declared, number))


def has_rules(declared: Any) -> bool:
    try:
        is_validated = any(has_option(declared, n) for n in (PROTOVALIDATE, PROTOC_GEN_VALIDATE))
        return is_validated or bool(confluent_rules(declared))
    except Unexpressed:
        return True


def protovalidate(declared: Any, kind: str) -> Any:
    """The FieldRules, MessageRules or OneofRules of a declaration, or None."""
    rules = _parsed(declared, PROTOVALIDATE, VALIDATE, f"buf.validate.{kind}Rules")
    return None if rules is None else understood(rules)


def understood(rules: Any) -> Any:
    """Terms from before protovalidate 1.0, such as `skipped`, change what all the others mean."""
    if has_unknown_terms(rules):
        raise Unexpressed("it has a term that this release of protovalidate lacks")
    return rules


def has_unknown_terms(rules: Any) -> bool:
    unknown: Any = UnknownFieldSet(rules)
    return len(unknown) > 0


def confluent_rules(declared: Any) -> list[Any]:
    meta = _parsed(declared, CONFLUENT, "confluent/meta.proto", "confluent.Meta")
    return [] if meta is None else list(meta.rules)


def _values(declared: Any, number: int) -> list[bytes]:
    if not declared.HasField("options"):
        return []
    return numbered(declared.options.SerializeToString(), number)


def _parsed(declared: Any, number: int, file: str, name: str) -> Any:
    if not (values := _values(declared, number)):
        return None
    try:
        return _message_class(file, name).FromString(b"".join(values))
    except DecodeError:
        raise Unexpressed(f"it is no {name}") from None


@cache
def _message_class(file: str, name: str) -> Any:
    pool = descriptor_pool.DescriptorPool()
    for one in compiler.supplied(file).values():
        pool.Add(one.descriptor)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
