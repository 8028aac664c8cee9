"""Fields of records, and elements of lists and maps."""

import ast
from collections.abc import Iterable
from dataclasses import replace

from enforcer.rules.cel.comparisons import check_comparable, check_symbols, null_test
from enforcer.rules.cel.errors import RuleError
from enforcer.rules.cel.stored import type_of, without_null
from enforcer.rules.cel.terms import Builder, Term, stored_term, subscript
from enforcer.rules.cel.types import BOOL, DYN, Type, common_type
from enforcer.rules.cel.values import Kind, element, element_or_null
from enforcer.schema.model import Array, Enum, Field, Map, Record, Schema
from enforcer.schema.presence import is_set, zero_value
from enforcer.text.spelling import suggestion


def field_named(record: Record, name: str) -> Schema | None:
    return next((field.schema for field in record.fields if field.name == name), None)


def fields_named(records: Iterable[Record | None], name: str) -> tuple[Field, ...]:
    return tuple(field for one in records if one for field in one.fields if field.name == name)


def no_such_field(records: list[Record], name: str, position: int) -> RuleError:
    hint = suggestion(name, (field.name for record in records for field in record.fields))
    owners = " or ".join(record.name for record in records)
    return RuleError(f"{owners} has no field {name!r}{hint}", position)


def select(build: Builder, owner: Term, name: str, position: int, *, lenient: bool) -> Term:
    """`owner.name`. Under `has`, it is lenient: null where the owner is null or lacks the key."""
    owner = _opened(build, owner)
    result = _field_type(owner.type, name, position)
    if owner.type.kind is Kind.RECORD and not lenient:
        code = subscript(owner.code, name)
    else:
        code = build.call(element_or_null if lenient else element, owner.code, ast.Constant(name))
    container = without_null(owner.stored) if owner.stored else None
    if isinstance(container, Record) and (schema := field_named(container, name)):
        term = stored_term(code, schema, _below(owner, name), position)
    else:
        term = item_of(owner, code, result, position)
    return replace(term, fields=fields_named((one.record for one in owner.type.alternatives), name))


def has(build: Builder, term: Term, position: int) -> Term:
    """True unless the field is null or, where it has implicit presence, its zero."""
    build.touch(term)
    if not any(field.implicit_presence for field in term.fields):
        return null_test(term.code, False, position)
    # Every zero but an enum's is false in Python, so only an enum's has to be passed on.
    zeros = {zero_value(one.schema) if isinstance(one.schema, Enum) else "" for one in term.fields}
    if len(zeros) > 1 or not all(field.implicit_presence for field in term.fields):
        reason = f"the types that have {term.fields[0].name} differ in when it counts as set"
        raise RuleError(f"{reason}; write a rule for each, with `for`", position)
    return Term(build.call(is_set, build.bind(zeros.pop()), term.code), BOOL, position)


def index(build: Builder, owner: Term, key: Term, position: int) -> Term:
    if owner.type.kind is Kind.RECORD and isinstance(key.value, str):
        return select(build, owner, key.value, key.position, lenient=False)
    if not owner.type.may_be(Kind.LIST, Kind.MAP):
        raise RuleError(f"only a list or a map has elements, not {owner.type}", position)
    if owner.type.kind is Kind.LIST and not key.type.may_be(Kind.INT, Kind.UINT):
        raise RuleError(f"a list's index must be an int, not {key.type}", key.position)
    if owner.type.keys is not None:
        check_comparable(owner.type.keys, key, key.position)
        check_symbols(key.type, owner.parts)
    owner = _opened(build, owner)
    if owner.type.kind is not Kind.LIST and key.type.kind is not Kind.STRING:
        owner = build.weighed(owner)  # other keys are found by a search
    result = common_type(
        DYN if option.kind in (Kind.DYN, Kind.RECORD) else option.items
        for option in owner.type.alternatives
    )
    found = build.apply(element, [owner, build.operand(key)], result or DYN, position)
    return item_of(owner, found.code, found.type, position) if owner.stored else found


def loop_item(build: Builder, container: Term, code: ast.expr, position: int) -> tuple[Term, Term]:
    """The container as a macro goes through it, and its item: for a map, the key."""
    if not container.type.may_be(Kind.LIST, Kind.MAP):
        raise RuleError(f"a macro needs a list or a map, not {container.type}", position)
    container = _opened(build, container)
    if container.type.kind is Kind.LIST:
        return container, item_of(container, code, container.type.items or DYN, position)
    item = common_type(
        DYN if option.kind in (Kind.DYN, Kind.RECORD) else option.keys or option.items
        for option in container.type.alternatives
    )
    return container, Term(code, item or DYN, position)


def item_of(container: Term, code: ast.expr, type_: Type, position: int) -> Term:
    match without_null(container.stored) if container.stored else None:
        case Array(items=schema) | Map(values=schema):
            return stored_term(code, schema, _below(container, "*"), position)
    return Term(code, type_, position)


def _opened(build: Builder, container: Term) -> Term:
    """Leaves a container stored where it can, so that only what is picked from it is read."""
    if container.stored and isinstance(without_null(container.stored), Record | Array | Map):
        build.touch(container)
        return container
    return build.converted(container)


def _below(container: Term, step: str) -> tuple[str, ...] | None:
    return None if container.path is None else (*container.path, step)


def _field_type(owner: Type, name: str, position: int) -> Type:
    found = []
    for option in owner.alternatives:
        if option.record and (schema := field_named(option.record, name)):
            found.append(type_of(schema))
        elif option.kind in (Kind.MAP, Kind.DYN) and (option.keys or DYN).may_be(Kind.STRING):
            found.append(option.items or DYN)
    if result := common_type(found):
        return result
    if records := [option.record for option in owner.alternatives if option.record]:
        raise no_such_field(records, name, position)
    hint = "; reach its items with all(), exists() or map()" if owner.kind is Kind.LIST else ""
    if name in ("length", "size") and owner.may_be(Kind.STRING, Kind.BYTES, Kind.LIST):
        hint = "; write size(x)"
    raise RuleError(f"{owner} has no field {name!r}{hint}", position)
