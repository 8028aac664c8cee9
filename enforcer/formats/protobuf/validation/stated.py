"""Walks a message as protovalidate does, and gives each rule that applies as a `StatedRule`.

A rule becomes a constraint where a path names the value and the rule applies whenever the value is
not null. Otherwise it becomes CEL, inside the loops and the guards that lead to the value.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from enforcer.formats.protobuf.parse import is_map
from enforcer.formats.protobuf.validation import options
from enforcer.formats.protobuf.validation.expressions import Value, default_of, translated
from enforcer.formats.protobuf.validation.options import ALWAYS, IF_ZERO, Unexpressed
from enforcer.formats.protobuf.validation.spelling import literal
from enforcer.formats.protobuf.validation.terms import terms_of
from enforcer.formats.stated import StatedRule
from enforcer.schema.events import type_steps
from enforcer.schema.kinds import branches_of, item_type, types_holding
from enforcer.schema.model import Array, Field, Map, Record, Schema
from enforcer.schema.paths import join

MAX_RULES = 2_000  # shared types can multiply paths exponentially
MAX_PLACES = 20_000
MAX_DEPTH = 30

_FIELD, _MESSAGE, _ONEOF = (f"(buf.validate.{kind})" for kind in ("field", "message", "oneof"))
_KEYS = {
    **dict.fromkeys((FieldDescriptor.CPPTYPE_INT32, FieldDescriptor.CPPTYPE_INT64), "int({})"),
    **dict.fromkeys((FieldDescriptor.CPPTYPE_UINT32, FieldDescriptor.CPPTYPE_UINT64), "uint({})"),
    FieldDescriptor.CPPTYPE_BOOL: "bool({})",
}


@dataclass(frozen=True)
class _Place:
    path: str
    value: Value
    loops: tuple[str, ...] = ()  # each opens a bracket
    guard: str = ""  # true where the rules are skipped
    takes_constraints: bool = True
    above: tuple[Record, ...] = ()

    def check(self, test: str) -> str:
        return "".join(self.loops) + self._guarded(test) + ")" * len(self.loops)

    def within(self, variable: str, item: Value) -> "_Place":
        """In a loop over this collection."""
        loops = (*self.loops, self._guarded(f"{self.value.spelling}.all({variable}, "))
        return _Place(join(self.path, "*"), item, loops, above=self.above)

    def _guarded(self, test: str) -> str:
        return f"{self.guard} || {test}" if self.guard else test


def stated_rules(schema: Schema) -> list[StatedRule]:
    found = []
    for record in branches_of(schema):
        if isinstance(record, Record):
            step = type_steps(schema).get(record, "")
            walk = _Walk(record)
            top = _Place(step, Value("", None, record.native.descriptor))
            rules = list(islice(walk.message(record, top), MAX_RULES + 1))
            found += rules[:MAX_RULES]
            if len(rules) > MAX_RULES or walk.places > MAX_PLACES:
                found.append(StatedRule(step, "more rules", why_not="there are too many"))
    return found


class _Walk:
    def __init__(self, root: Record) -> None:
        self.places = 0
        self._names = {field.name for field in root.fields}
        self._ruled = types_holding(root, _has_rules)

    def message(self, record: Record, place: _Place) -> Iterator[StatedRule]:
        self.places += 1
        if record not in self._ruled or self.places > MAX_PLACES:
            return
        if record in place.above or len(place.above) >= MAX_DEPTH:
            why = "a clause can't follow a type into itself"
            yield StatedRule(place.path, f"the rules of {record.name}", name="nested", why_not=why)
            return
        place = replace(place, above=(*place.above, record))
        declared, exclusive = record.native.declared, set[str]()
        try:
            rules = options.protovalidate(declared, "Message")
            for oneof in rules.oneof if rules else ():
                exclusive.update(oneof.fields)
                yield self._exclusive(place, list(oneof.fields), oneof.required)
            yield from self._custom(place, _MESSAGE, rules)
            yield from self._confluent(place, "message", declared)
            for index, oneof in enumerate(declared.oneof_decl):
                if (rules := options.protovalidate(oneof, "Oneof")) and rules.required:
                    fields = record.native.descriptor.oneofs[index].fields
                    test = " || ".join(f"has({place.value.member(f).spelling})" for f in fields)
                    words, name = f"{_ONEOF}.required = true on {oneof.name}", oneof.name
                    yield StatedRule(place.path, words, check=place.check(test), name=name)
        except Unexpressed as error:
            yield StatedRule(place.path, _MESSAGE, why_not=str(error))
        for field in record.fields:
            try:
                yield from self._field(field, place, field.name in exclusive)
            except Unexpressed as error:
                yield StatedRule(join(place.path, field.name), _FIELD, why_not=str(error))

    def _exclusive(self, place: _Place, names: list[str], is_required: bool) -> StatedRule:
        owner = f"{place.value.spelling}." if place.value.spelling else ""
        tests = f"[{', '.join(f'has({owner}{name})' for name in names)}]"
        test = f"{tests}.exists_one(s, s)" if is_required else f"size({tests}.filter(s, s)) <= 1"
        message = f"{'exactly' if is_required else 'at most'} one of {', '.join(names)}"
        words = f"{_MESSAGE}.oneof for {message}"
        return StatedRule(place.path, words, {}, place.check(test), "oneof", message)

    def _field(self, field: Field, holder: _Place, is_exclusive: bool) -> Iterator[StatedRule]:
        own, declared = field.native.descriptor, field.native.declared
        value = replace(holder.value.member(own), may_be_unset=False)
        place = replace(holder, path=join(holder.path, field.name), value=value)
        when_set = replace(place, guard=f"!has({value.spelling})")
        if own.has_presence:
            place = when_set
        if options.has_option(declared, options.PROTOC_GEN_VALIDATE):
            why = "it is protoc-gen-validate's; migrate it to protovalidate"
            yield StatedRule(place.path, "(validate.rules)", why_not=why)
        yield from self._confluent(place, "field", declared)
        rules = options.protovalidate(declared, "Field")
        if rules and rules.ignore == ALWAYS:
            return
        if rules and rules.required:
            rule = StatedRule(place.path, f"{_FIELD}.required = true", name="required")
            if holder.takes_constraints:
                yield replace(rule, constraints={"required": True})
            else:
                yield replace(rule, check=holder.check(f"has({value.spelling})"))
        elif rules and not own.has_presence and _skips_zero(rules, is_exclusive):
            place = replace(when_set, takes_constraints=False)
        yield from self._value(place, _FIELD, rules)
        node = branches_of(field.schema)[-1]
        if isinstance(node, Array | Map) and own.is_repeated:
            yield from self._items(item_type(node), place, rules)
        elif isinstance(node, Record):
            yield from self.message(node, place)

    def _items(self, node: Schema, place: _Place, rules: Any) -> Iterator[StatedRule]:
        own, whole = place.value.field, place.value.spelling
        name = "key" if is_map(own) else "item"
        while name in self._taken(place):
            name += "_"
        if is_map(own):
            key, item = (own.message_type.fields_by_name[part] for part in ("key", "value"))
            if rules and rules.map.HasField("keys"):
                spelling = _KEYS.get(key.cpp_type, "{}").format(name)  # a key is text here
                keys = place.within(name, Value(spelling, key, None))
                keys = replace(keys, path=place.path, takes_constraints=False)
                yield from self._item(None, keys, f"{_FIELD}.map.keys", rules.map.keys)
            inner = place.within(name, Value(f"{whole}[{name}]", item, item.message_type))
            yield from self._item(node, inner, f"{_FIELD}.map.values", rules and rules.map.values)
        else:
            inner = place.within(name, Value(name, own, own.message_type))
            given = rules and rules.repeated.items
            yield from self._item(node, inner, f"{_FIELD}.repeated.items", given)

    def _item(
        self, node: Schema | None, place: _Place, option: str, rules: Any
    ) -> Iterator[StatedRule]:
        """An item is always set, so `required` says nothing of it."""
        if rules and options.understood(rules).ignore == ALWAYS:
            return
        if rules and rules.ignore == IF_ZERO:
            place = replace(place, guard=_is_zero(node, place.value), takes_constraints=False)
        yield from self._value(place, option, rules)
        if isinstance(node, Record):
            yield from self.message(node, place)

    def _value(self, place: _Place, option: str, rules: Any) -> Iterator[StatedRule]:
        used = set[str]()  # a field has room for one constraint of each kind
        for term in terms_of(rules, place.value.field.enum_type) if rules else ():
            words, name = option + term.words, "key_" * option.endswith("keys") + term.name
            rule = StatedRule(place.path, words, name=name, why_not=term.why_not)
            if place.takes_constraints and term.constraints and used.isdisjoint(term.constraints):
                used.update(term.constraints)
                rule = replace(rule, constraints=term.constraints)
            elif term.check:
                rule = replace(rule, check=place.check(term.check(place.value.spelling)))
            yield rule
        yield from self._custom(place, option, rules)

    def _custom(self, place: _Place, option: str, rules: Any) -> Iterator[StatedRule]:
        for one in rules.cel if rules else ():
            yield self._cel(place, f"{option}.cel", one.expression, one.id, one.message)
        for expression in rules.cel_expression if rules else ():
            yield self._cel(place, f"{option}.cel_expression", expression, "", "")

    def _confluent(self, place: _Place, kind: str, declared: Any) -> Iterator[StatedRule]:
        for one in options.confluent_rules(declared):
            yield self._cel(place, f"(confluent.{kind}_meta).rules", one.expr, one.name, one.doc)

    def _cel(self, place: _Place, option: str, text: str, name: str, message: str) -> StatedRule:
        words = f"{option} `{' '.join(text.split())}`"
        rule = StatedRule(place.path, words, name=name or "cel", message=message or None)
        try:
            test = translated(text, place.value, self._taken(place), is_buf="(buf." in option)
        except Unexpressed as error:
            return replace(rule, why_not=str(error))
        if not test:
            return replace(rule, why_not="it has no CEL")
        return replace(rule, check=place.check(f"({test})" if place.guard else test))

    def _taken(self, place: _Place) -> set[str]:
        return self._names.union(re.findall(r"(?<![\w.])\w+", place.value.spelling))


def _skips_zero(rules: Any, is_exclusive: bool) -> bool:
    """A member of a message's `oneof` rule is skipped when unset, unless it says otherwise."""
    return bool(rules.ignore == IF_ZERO or (is_exclusive and not rules.HasField("ignore")))


def _is_zero(node: Schema | None, item: Value) -> str:
    """A message is zero when none of its fields is set."""
    field, message = item.field, item.message
    if isinstance(node, Record):
        unset = (f"!has({item.member(one).spelling})" for one in message.fields)
        return f"({' && '.join(unset) or 'true'})"
    if node is not None and node.native == "wrapper":
        field = message.fields[0]
    elif message is not None:
        return f"{item.spelling} == {default_of(item)}"
    zeros = {field.TYPE_STRING: "", field.TYPE_BYTES: b"", field.TYPE_BOOL: False}
    zero = field.enum_type.values[0].name if field.enum_type else zeros.get(field.type, 0)
    return f"{item.spelling} == {literal(zero)}"


def _has_rules(node: Schema) -> bool:
    if not isinstance(node, Record):
        return False
    declared = node.native.declared
    return any(map(options.has_rules, (declared, *declared.field, *declared.oneof_decl)))
