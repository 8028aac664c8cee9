"""Avro schema JSON to nodes.

Writer schemas come from anyone who can reach the registry, so depth and size are bounded.
"""

import re
from collections.abc import Iterable
from typing import Any, cast, get_args

from enforcer.formats.avro.defaults import DefaultChecker
from enforcer.formats.avro.logical import annotate, note_misplaced
from enforcer.formats.base import SchemaError
from enforcer.schema.kinds import describe
from enforcer.schema.model import (
    Array,
    Enum,
    Field,
    Fixed,
    Map,
    Named,
    Primitive,
    PrimitiveName,
    Record,
    Schema,
    Union,
)
from enforcer.text.spelling import suggestion

MAX_DEPTH = 100
MAX_NODES = 100_000
MAX_NAME_LENGTH = 512  # a namespace is copied into each name beneath it
MAX_FIXED_SIZE = 2**31 - 1

PRIMITIVES: tuple[str, ...] = get_args(PrimitiveName)
NAMED = ("record", "error", "enum", "fixed")
_COMPLEX = ("record", "enum", "fixed", "array", "map")
_NAME = re.compile(r"[^\W\d]\w*")
# Registries hold names that the specification forbids. Connectors build namespaces from server
# names, which have hyphens, and Java's reflection from nested classes, which have a $.
_TYPE_NAME = re.compile(r"(?!\d)[\w$]+")
_NAMESPACE = re.compile(r"[\w$-]+(\.[\w$-]+)*")

JsonObject = dict[str, Any]


def parse_schema(
    document: Any, *, references: Iterable[Any] = (), strict_defaults: bool = True
) -> Schema:
    """Parses `document`, which may use the types that `references` define.

    Registries hold schemas whose defaults have the wrong type, so writer schemas are
    parsed without `strict_defaults`.
    """
    parser = Parser(strict_defaults=strict_defaults)
    for reference in references:
        parser.parse(reference)
    return parser.parse(document)


class Parser:
    """Parses documents into one table of names. `sources` gives each field's JSON object."""

    def __init__(self, *, strict_defaults: bool = True) -> None:
        self.sources: dict[Field, JsonObject] = {}
        self._strict_defaults = strict_defaults
        self._named: dict[str, Record | Enum | Fixed] = {}
        self._definitions: dict[str, JsonObject] = {}
        self._defined_here: set[str] = set()
        self._defaulted: list[Field] = []
        self._nodes = 0

    def parse(self, document: Any) -> Schema:
        self._defined_here, self._defaulted = set(), []
        schema = self._type(document, "", 0)
        # Defaults wait until here, as one may be of a record that was still being defined.
        checker = DefaultChecker()
        for field in self._defaulted if self._strict_defaults else ():
            if not checker.fits(field.schema, field.default):
                if checker.exhausted:
                    raise SchemaError("its defaults are too large to check", self.sources[field])
                raise SchemaError(
                    f"the default of {field.name} does not fit its type, {describe(field.schema)}",
                    self.sources[field],
                )
        return schema

    def _count(self, nodes: int) -> None:
        self._nodes += nodes
        if self._nodes > MAX_NODES:
            raise SchemaError(f"the schema has more than {MAX_NODES:,} types, symbols and aliases")

    def _type(self, document: Any, namespace: str, depth: int) -> Schema:
        self._count(1)
        if depth > MAX_DEPTH:
            raise SchemaError(f"types are nested more than {MAX_DEPTH} deep")
        if isinstance(document, str):
            return self._by_name(document, namespace)
        if isinstance(document, list):
            return self._union(document, namespace, depth)
        if not isinstance(document, dict):
            hint = '; write "null" in quotes' if document is None else ""
            raise SchemaError(f"a type is a name, a list or an object{hint}")
        try:
            return self._object(document, namespace, depth)
        except SchemaError as error:
            error.source = error.source or document
            raise

    def _by_name(self, name: str, namespace: str) -> Schema:
        if name in PRIMITIVES:
            return Primitive(cast(PrimitiveName, name))
        found = self._named.get(qualified(name, namespace)) or self._named.get(name)
        if found is not None:
            return found
        if name in _COMPLEX:
            raise SchemaError(f'a {name} is written as an object: {{"type": "{name}", ...}}')
        hint = suggestion(name, [*PRIMITIVES, *_COMPLEX, *self._named])
        raise SchemaError(f"unknown type {_quoted(name)}{hint}")

    def _union(self, document: list[Any], namespace: str, depth: int) -> Union:
        branches = tuple(self._type(branch, namespace, depth + 1) for branch in document)
        seen = set()
        for branch in branches:
            if isinstance(branch, Union):
                raise SchemaError("a union cannot hold another union")
            if isinstance(branch, Named):
                name = branch.full_name
            else:
                name = branch.type if isinstance(branch, Primitive) else type(branch).__name__
            if (isinstance(branch, Named), name) in seen:
                raise SchemaError(f"a union holds {describe(branch)} twice")
            seen.add((isinstance(branch, Named), name))
        return Union(branches)

    def _object(self, document: JsonObject, namespace: str, depth: int) -> Schema:
        kind = _required(document, "type", str, "a type")
        if kind in PRIMITIVES:
            parameters = document.get("connect.parameters")
            allowed = parameters.get("allowed") if isinstance(parameters, dict) else None
            name, allowed = (
                _text(document, "connect.name"),
                allowed if type(allowed) is str else None,
            )
            return annotate(Primitive(kind, None, name, allowed), document)
        if kind == "array":
            items = _required(document, "items", object, "an array")
            return Array(self._type(items, namespace, depth + 1))
        if kind == "map":
            values = _required(document, "values", object, "a map")
            return Map(self._type(values, namespace, depth + 1))
        if kind in NAMED:
            return self._definition(kind, document, namespace, depth)
        return self._by_name(kind, namespace)

    def _definition(self, kind: str, document: JsonObject, enclosing: str, depth: int) -> Schema:
        full_name = _full_name(kind, document, enclosing)
        if full_name in self._named:
            # Two references may each carry a copy of a type that they share.
            if full_name in self._defined_here or self._definitions[full_name] != document:
                raise SchemaError(f"{full_name} is defined twice; refer to it by name instead")
            self._defined_here.add(full_name)
            return self._named[full_name]
        namespace = full_name.rpartition(".")[0]
        common: dict[str, Any] = {
            "aliases": tuple(qualified(alias, namespace) for alias in self._aliases(document)),
            "doc": _text(document, "doc"),
            "connect_name": _text(document, "connect.name"),
        }
        node: Record | Enum | Fixed
        if kind == "enum":
            node = Enum(full_name, *self._symbols(document, full_name), **common)
        elif kind == "fixed":
            size = document.get("size")
            if type(size) is not int or not 0 <= size <= MAX_FIXED_SIZE:
                raise SchemaError(f'{full_name} needs a "size": a whole number of bytes')
            node = annotate(Fixed(full_name, size, **common), document)
        else:
            node = Record(full_name, **common)
        self._named[full_name], self._definitions[full_name] = node, document
        self._defined_here.add(full_name)
        if isinstance(node, Record):
            self._fields(node, _required(document, "fields", list, full_name), namespace, depth)
        return node

    def _symbols(self, document: JsonObject, name: str) -> tuple[tuple[str, ...], str | None]:
        symbols = _required(document, "symbols", list, name)
        self._count(len(symbols))
        for symbol in symbols:
            _check_name(symbol, "an enum symbol")
        if len(set(symbols)) < len(symbols):
            raise SchemaError(f"{name} lists a symbol twice")
        default = document.get("default")
        if default is not None and default not in symbols:
            raise SchemaError(f"the default of {name} is not one of its symbols")
        return tuple(symbols), default

    def _fields(self, record: Record, documents: list[Any], namespace: str, depth: int) -> None:
        names = set()
        for document in documents:
            if not isinstance(document, dict):
                raise SchemaError(f"each field of {record.full_name} must be an object")
            try:
                name = _required(document, "name", str, "a field")
                _check_name(name, "a field name")
                if name in names:
                    raise SchemaError(f"{record.full_name} has two fields called {name}")
                names.add(name)
                field = Field(
                    name,
                    self._type(_required(document, "type", object, name), namespace, depth + 1),
                    "default" in document,
                    document.get("default"),
                    self._aliases(document),
                    _text(document, "doc"),
                    tags=_tags(document),
                )
            except SchemaError as error:
                error.source = error.source or document
                raise
            note_misplaced(field, document)
            record.fields.append(field)
            self.sources[field] = document
            if field.has_default:
                self._defaulted.append(field)

    def _aliases(self, document: JsonObject) -> tuple[str, ...]:
        aliases = document.get("aliases")
        if aliases is None:
            return ()
        if not isinstance(aliases, list) or not all(isinstance(a, str) for a in aliases):
            raise SchemaError('"aliases" must be a list of names')
        self._count(len(aliases))
        return tuple(aliases)


def _quoted(value: object) -> str:
    return repr(value[:80]) if isinstance(value, str) else f"a {type(value).__name__}"


def _required(document: JsonObject, key: str, kind: type, owner: str) -> Any:
    if key not in document:
        raise SchemaError(f'{owner} needs "{key}"')
    if not isinstance(document[key], kind):
        raise SchemaError(f'"{key}" of {owner} must be {"a list" if kind is list else "a name"}')
    return document[key]


def _text(document: JsonObject, key: str) -> str | None:
    value = document.get(key)
    return value if isinstance(value, str) else None


def _tags(document: JsonObject) -> tuple[str, ...]:
    tags = document.get("confluent:tags")
    listed = tags if isinstance(tags, list) else [tags]
    return tuple(tag for tag in listed if isinstance(tag, str))


def _check_name(name: object, role: str, form: re.Pattern[str] = _NAME) -> None:
    if isinstance(name, str) and len(name) > MAX_NAME_LENGTH:
        raise SchemaError(f"{role} is longer than {MAX_NAME_LENGTH} characters")
    if not isinstance(name, str) or not form.fullmatch(name):
        raise SchemaError(
            f"{_quoted(name)} cannot be {role}: use letters, digits and _, and no digit first"
        )


def qualified(name: str, namespace: str) -> str:
    if "." in name:
        return name.removeprefix(".")
    return f"{namespace}.{name}" if namespace else name


def stated_name(document: JsonObject, enclosing: str) -> str:
    """The full name in a type's definition, whether or not that is valid."""
    namespace = document.get("namespace")
    return qualified(str(document.get("name")), namespace if type(namespace) is str else enclosing)


def _full_name(kind: str, document: JsonObject, enclosing: str) -> str:
    if not isinstance(document.get("namespace"), str | None):
        raise SchemaError('"namespace" must be text')
    _required(document, "name", str, f"each {kind}")
    full_name = stated_name(document, enclosing)
    namespace, _, name = full_name.rpartition(".")
    _check_name(name, "a type's name", _TYPE_NAME)
    if len(namespace) > MAX_NAME_LENGTH:
        raise SchemaError(f"a namespace is longer than {MAX_NAME_LENGTH} characters")
    if namespace and not _NAMESPACE.fullmatch(namespace):
        raise SchemaError(f"{_quoted(namespace)} cannot be a namespace")
    if full_name in PRIMITIVES:
        raise SchemaError(f"{name} is a primitive type and cannot be defined")
    return full_name
