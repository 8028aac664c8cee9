"""One `--set PATH=CEL`.

The path is in the contract's schema, and the expression reads the record as its producer wrote it.
So `total=amount` undoes a rename, and the expression is checked for each writer schema.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.formats import untyped
from enforcer.formats.loose import is_undeclared
from enforcer.rules.cel import CompiledRule, Context, RuleError
from enforcer.rules.cel.comparisons import check_comparable
from enforcer.rules.cel.compiler import Compiler
from enforcer.rules.cel.context import context_calls
from enforcer.rules.cel.stored import type_of, without_null
from enforcer.rules.cel.syntax import SyntaxNode, parse
from enforcer.rules.cel.terms import Term
from enforcer.rules.cel.types import Type
from enforcer.rules.cel.values import NUMBERS, Kind
from enforcer.rules.values import WITHHELD
from enforcer.schema.embedding import inner_branches
from enforcer.schema.kinds import describe
from enforcer.schema.model import Field, Map, Record, Schema, Union
from enforcer.schema.paths import PathError, Target, find, join, resolve, split_type, steps_of
from enforcer.schema.presence import zero_is_unset

THIS = "this"  # the value that the record has at the path, which is how `*` reaches each item
MOST_COMPILED = 256


class Unmendable(Exception):
    """This letter can't be rewritten. The message never holds one of its values."""

    def __init__(self, reason: str, path: str | None = None) -> None:
        super().__init__(reason)
        self.path = path  # where a `--set` would help


class Unfitting(EnforcerError):
    """The expression doesn't go with the types of this record."""


class Assignment:
    def __init__(self, given: str, source: Contract, target: Contract) -> None:
        """Letters of `source` are mended for `target`, which is the same or its successor."""
        path, equals, text = (part.strip() for part in given.partition("="))
        # Only a record that is itself the text of another is set whole, under the empty path.
        if not ((path or target.schema.parsed.embedded) and equals and text):
            raise EnforcerError("--set takes PATH=EXPRESSION, such as --set 'total=total / 100'")
        self.path, self._text = path, text
        # Where the contract has no field for the path's last step: that step, and why not.
        self.key: str | None = None
        self.unknown = ""
        try:
            self.place = self._resolved(target)
            self._tree = parse(text)
        except (PathError, RuleError) as error:
            raise self._refusal(error) from None
        # These two grow as writer schemas are met, which is before anything is shown or sent.
        self.private = target.holds_pii(path)  # its result, and its literals, may be personal
        self.reads: set[str] = set()
        format = target.format_within(".".join(steps_of(path)[:-1])) if path else target.format
        self.spells_times = format.keyed_by_name  # a time may be given as text
        self._source, self._target = source, target
        self._compiled = lru_cache(MOST_COMPILED)(self._compile)

    def _resolved(self, target: Contract) -> Target:
        """What the path names, or else what holds its `key`."""
        try:
            return resolve(target.schema.parsed, self.path)
        except PathError as error:
            *above, key = steps_of(self.path)
            holder = find(target.schema.parsed, ".".join(above))
            format = target.format_within(".".join(above))
            if format.keyed_by_name:
                kinds: tuple[type, ...] = (Record, Map)
            else:
                is_number = key == "*" or (key.isascii() and key.isdigit())
                kinds = (Record,) * (is_number and format.marks_its_fields)
            nodes = inner_branches(Union(holder.nodes)) if holder else ()
            if holder is None or not any(isinstance(node, kinds) for node in nodes):
                raise
            self.key, self.unknown = key, str(error)
            return holder

    @property
    def path_in_record(self) -> str:
        """Without any event type."""
        return split_type(self._target.schema.parsed, self.path)[1]

    @property
    def removes(self) -> bool:
        return self._text == "null"

    @property
    def keeps(self) -> bool:
        return self._text == THIS

    @property
    def reads_this(self) -> bool:
        return _names(self._tree, THIS)

    @property
    def type_at_key(self) -> Schema:
        maps = (node.values for node in self.place.nodes if isinstance(node, Map))
        return next(maps, untyped.ANY)

    @property
    def text(self) -> str:
        """The expression as it was given, which may hold personal values."""
        return self._text

    @property
    def steps(self) -> tuple[Target, ...]:
        """From the root down, less any `key`. An event type is no step: its fields imply it."""
        return tuple(step for step in self.place.lineage() if step.fields or step.stars)[::-1]

    def __str__(self) -> str:
        """For the audit trail, which lasts for ever and so must not learn a personal value."""
        text = self._text
        if self.private:
            for node in sorted(_literals(self._tree), key=lambda node: -node.position):
                end = text.index(node.text.lstrip("-"), node.position) + len(node.text.lstrip("-"))
                text = text[: node.position] + WITHHELD + text[end:]
        return f"{self.path}={text}"

    def evaluate(
        self,
        writer: Schema,
        record: Any,
        this: tuple[Schema, Any] | None,
        wanted: Schema,
        context: Context,
    ) -> Any:
        """Raises EvaluationError for this record, and EnforcerError for all of its schema."""
        rule = self._compiled(writer, this and this[0], wanted)
        values = record if isinstance(writer, Record) else {"message": record}
        fields = writer.fields if isinstance(writer, Record) else []
        if this is not None and all(one.name != THIS or is_undeclared(one) for one in fields):
            values = values | {THIS: this[1]}
        inputs = [values[name] for name in rule.inputs]
        return rule.evaluate(*inputs, context)

    def is_for_text(self, writer: Schema, wanted: Schema) -> bool:
        """Whether it would do for this record if the value at its path were still text."""
        if not self.spells_times:
            return False
        if isinstance(writer, Record):
            writer = _with_text_at(writer, tuple(one.path.rpartition(".")[2] for one in self.steps))
        try:
            self._compiled(writer, untyped.TEXT, wanted)
        except Unfitting:
            return False
        return True

    def _compile(self, writer: Schema, this: Schema | None, wanted: Schema) -> CompiledRule:
        fields = writer.fields if isinstance(writer, Record) else [Field("message", writer)]
        fields = [one for one in fields if one.name != THIS or not is_undeclared(one)]
        has_this = this is not None and all(field.name != THIS for field in fields)
        scope = Record(getattr(writer, "full_name", "value"), fields=[*fields])
        if has_this and this is not None:
            target = find(self._target.schema.parsed, self.path)
            implicit = target is not None and zero_is_unset(target)
            scope.fields.append(Field(THIS, this, implicit_presence=implicit))
        try:
            compiler = Compiler(scope)
            term = compiler.build.converted(compiler.term(self._tree))
            rule = CompiledRule(compiler, term.code)
            if not self.removes or self.key is None:
                _check_fits(term, wanted, self.spells_times)
        except RuleError as error:
            raise Unfitting(f"--set {self.path}: {error}") from None
        for read in rule.reads:
            first, _, rest = read.partition(".")
            if has_this and first == THIS:
                self._note_read(join(self.path, rest).rstrip("."))
            else:
                self.reads.add(read)
                self._note_read(_present_name(self._source.schema.parsed, read))
        if self._source.has_pii and context_calls(self._tree):
            self.private = True
        return rule

    def _note_read(self, path: str) -> None:
        source, target = self._source, self._target
        if not source.holds_pii(path):
            return
        self.private = True
        # A field that the contract doesn't know may be personal, so it is copied but not shown.
        if (known := _known_part(source.schema.parsed, path)) in (None, self.path):
            return
        path = known or ""
        if not source.holds_pii(path):
            return
        destination = clause_path(target, self.path)
        for theirs, ours, where in paired_outputs(source, target):
            if not target.is_pii(destination) or (
                theirs.holds_mask(path) and not ours.mask_of(destination)
            ):
                kind = f"masked{where}" if theirs.holds_mask(path) else "pii"
                raise EnforcerError(
                    f"--set {self.path}: it reads {path}, which is {kind}, into a field that is not"
                )

    def _refusal(self, error: Exception) -> EnforcerError:
        return EnforcerError(f"--set {self.path}: {error}")


def paired_outputs(source: Contract, target: Contract) -> Iterator[tuple[Contract, Contract, str]]:
    """What one audience reads of each contract, and the words that name it in a refusal.

    Where one contract lacks the other's view, its published topic stands in.
    """
    yield source, target, ""
    for name in source.views | target.views:
        yield source.views.get(name, source), target.views.get(name, target), f" in the view {name}"


def clause_path(contract: Contract, path: str) -> str:
    """The path whose clauses hold for that value. One key of a map has those of `*`."""
    items = ".".join([*steps_of(path)[:-1], "*"])
    is_key = not find(contract.schema.parsed, path) and find(contract.schema.parsed, items)
    return items if is_key else path


@lru_cache(MOST_COMPILED)
def _with_text_at(schema: Schema, steps: tuple[str, ...]) -> Schema:
    if not steps:
        return untyped.TEXT
    if isinstance(record := without_null(schema), Record):
        fields = [
            replace(one, schema=_with_text_at(one.schema, steps[1:]))
            if one.name == steps[0]
            else one
            for one in record.fields
        ]
        return replace(record, fields=fields)
    return schema


def _present_name(schema: Schema, path: str) -> str:
    """What the contract calls a writer's path, through aliases and whatever its case."""
    present = ""
    for step in path.split("."):
        parent = find(schema, present)
        records = [node for node in parent.nodes if isinstance(node, Record)] if parent else []
        aliased = (
            field.name
            for record in records
            for field in record.fields
            if step in field.aliases or step.casefold() == field.name.casefold()
        )
        present = join(present, step if find(schema, join(present, step)) else next(aliased, step))
    return present


def _known_part(schema: Schema, path: str) -> str | None:
    """The path, or the field of the contract that it is a part of although its type has none."""
    steps = steps_of(path)
    for depth in range(len(steps), 0, -1):
        if target := find(schema, ".".join(steps[:depth])):
            is_record = any(isinstance(node, Record) for node in target.nodes)
            is_another = depth < len(steps) and is_record and steps[depth] != "*"
            return None if is_another else target.path
    return None


def _check_fits(term: Term, wanted: Schema, spells_times: bool) -> None:
    type_ = type_of(wanted)
    if spells_times and type_.may_be(Kind.TIMESTAMP) and term.type.may_be(Kind.STRING):
        return
    if not _fits(term.type, type_):
        whole = type_.may_be(Kind.INT) and term.type.may_be(*NUMBERS)
        hint = "; int(...) cuts off a fraction" if whole else ""
        reason = f"the field is {describe(wanted)}, but the expression gives {term.type}{hint}"
        raise RuleError(reason, term.position)
    if type_.enum and term.is_constant and term.value is not None:
        check_comparable(replace(type_, nullable=False), term, term.position)


def _fits(given: Type | None, wanted: Type | None) -> bool:
    """Whether it can. A null or a record's fields may still fail for one letter."""
    if given is None or wanted is None:
        return True
    if given.kind is Kind.NULL:
        return wanted.nullable
    return any(_kind_fits(a, b) for a in given.alternatives for b in wanted.alternatives)


def _kind_fits(given: Type, wanted: Type) -> bool:
    if Kind.DYN in (given.kind, wanted.kind):
        return True
    if wanted.kind in (Kind.DOUBLE, Kind.DECIMAL):
        return given.kind in NUMBERS
    if wanted.kind in (Kind.INT, Kind.UINT):
        return given.kind in (Kind.INT, Kind.UINT)
    if Kind.RECORD in (given.kind, wanted.kind):
        return {given.kind, wanted.kind} <= {Kind.RECORD, Kind.MAP}
    return given.kind is wanted.kind and _fits(given.items, wanted.items)


def _literals(node: SyntaxNode) -> Iterator[SyntaxNode]:
    if node.kind in ("text", "number"):
        yield node
    for child in node.children:
        yield from _literals(child)


def _names(node: SyntaxNode, name: str) -> bool:
    return (node.kind, node.text) == ("name", name) or any(_names(c, name) for c in node.children)
