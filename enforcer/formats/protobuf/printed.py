"""Undoes what Confluent's registry and its Java serializer do to a schema in printing it.

Both print text from descriptors, and that text is not the source:

- A map is a repeated entry message with `option map_entry = true`, which protoc refuses.
- A group is a field of a message type, although its records have another wire type.
- A file of an edition has no `edition` statement, and proto2's labels.

The first can be undone from the text. The others lose what only the contract's schema still has.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

_STRING_OR_COMMENT = (
    r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|(?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z))"""
)
_TEXTS = re.compile(_STRING_OR_COMMENT, re.DOTALL)
_MAP_ENTRY = re.compile(
    rf"{_STRING_OR_COMMENT}|(?P<option>\boption\s++map_entry\s*+=\s*+true\s*+;)", re.DOTALL
)
_MARK = "MarksTheEntryOfAMap"
_STATEMENT = re.compile(r"\s*+(syntax|edition)\s*+=")


def without_comments(source: str) -> str:
    return _TEXTS.sub(lambda found: " " if found["comment"] else found[0], source)


def has_map_fields(source: str) -> bool:
    return re.search(r"\bmap\s*+<", _TEXTS.sub(" ", source)) is not None


def compilable(source: str) -> str:
    """What protoc is given, line for line. `mark_map_entries` must follow on its output."""
    if "map_entry" not in source:
        return source

    def marked(found: re.Match[str]) -> str:
        # protoc can't be told of the option, so an empty message carries it through.
        lines = "\n" * found[0].count("\n")
        return f"message {_MARK} {{}}{lines}" if found["option"] else found[0]

    return _MAP_ENTRY.sub(marked, source)


def mark_map_entries(file: FileDescriptorProto) -> None:
    for _, message, _ in list(declared_in(file)):
        nested = getattr(message, "nested_type", ())
        for mark in [one for one in nested if one.name == _MARK]:
            message.nested_type.remove(mark)
            message.options.map_entry = True


def declared_in(file: Any) -> Iterator[tuple[str, Any, tuple[int, ...]]]:
    """Every message and enum, with its full name and its path."""
    package = file.package
    pending: list[Any] = [(package, file.message_type, (4,)), (package, file.enum_type, (5,))]
    for scope, members, path in pending:
        for index, member in enumerate(members):
            name, at = f"{scope}.{member.name}".lstrip("."), (*path, index)
            yield name, member, at
            if hasattr(member, "nested_type"):
                pending += [
                    (name, member.nested_type, (*at, 3)),
                    (name, member.enum_type, (*at, 4)),
                ]


class Originals:
    """The contract's own declarations, from which a writer's get back what printing lost."""

    def __init__(self, files: Iterable[FileDescriptorProto]) -> None:
        self._declared = {name: (file, one) for file in files for name, one, _ in declared_in(file)}

    def restored(self, file: FileDescriptorProto, source: str | None) -> FileDescriptorProto | None:
        """None if it has lost nothing.

        A writer that really differs in these ways gains nothing from it: its records are read
        with the contract's wire types, and those that don't have them are refused.
        """
        if file.syntax not in ("", "proto2"):
            return None
        copy = FileDescriptorProto.FromString(file.SerializeToString())
        pairs = [
            (one, *self._declared[name])
            for name, one, _ in declared_in(copy)
            if name in self._declared and type(one) is type(self._declared[name][1])
        ]
        edition = next((home for _, home, _ in pairs if home.syntax == "editions"), None)
        if edition is not None and not _STATEMENT.match(without_comments(source or "")):
            copy.syntax, copy.edition = edition.syntax, edition.edition
            _copy_features(copy, edition)
            for theirs, _, ours in pairs:
                _restore_features(theirs, ours)
        else:
            for theirs, ours in (pair for one, _, own in pairs for pair in _fields(one, own)):
                if ours.type == ours.TYPE_GROUP and theirs.type_name == ours.type_name:
                    theirs.type = ours.TYPE_GROUP
        return None if copy == file else copy


def _restore_features(theirs: Any, ours: Any) -> None:
    _copy_features(theirs, ours)
    for field, original in _fields(theirs, ours):
        _copy_features(field, original)
    for field in getattr(theirs, "field", ()):
        if field.label == FieldDescriptorProto.LABEL_REQUIRED:  # an edition has no such label
            field.label = FieldDescriptorProto.LABEL_OPTIONAL
            field.options.features.field_presence = field.options.features.LEGACY_REQUIRED


def _copy_features(theirs: Any, ours: Any) -> None:
    if ours.options.HasField("features"):
        theirs.options.features.CopyFrom(ours.options.features)


def _fields(theirs: Any, ours: Any) -> list[tuple[Any, Any]]:
    """Those with the same number and name."""
    known = {(field.number, field.name): field for field in getattr(ours, "field", ())}
    keyed = ((field, (field.number, field.name)) for field in getattr(theirs, "field", ()))
    return [(field, known[key]) for field, key in keyed if key in known]
