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
from enforcer.rules.cel import CompiledRule, Context, RuleError
from enforcer.rules.cel.comparisons import check_comparable
from enforcer.rules.cel.compiler import Compiler
from enforcer.rules.cel.stored import type_of
from enforcer.rules.cel.syntax import SyntaxNode, parse
from enforcer.rules.cel.terms import Term
from enforcer.rules.cel.types import Type
from enforcer.rules.cel.values import NUMBERS, Kind
from enforcer.rules.values import WITHHELD
from enforcer.schema.kinds import describe
from enforcer.schema.model import Field, Record, Schema
from enforcer.schema.paths import PathError, Target, find, join, resolve
from enforcer.schema.presence import zero_is_unset

THIS = "this"  # the value that the record has at the path, which is how `*` reaches each item
MOST_COMPILED = 256


class Assignment:
    def __init__(self, given: str, source: Contract, target: Contract) -> None:
        """Letters of `source` are mended for `target`, which is the same or its successor."""
        path, equals, text = (part.strip() for part in given.partition("="))
        # Only a record that is itself the text of another is set whole, under the empty path.
        if not ((path or target.schema.parsed.embedded) and equals and text):
            raise EnforcerError("--set takes PATH=EXPRESSION, such as --set 'total=total / 100'")
        self.path, self._text = path, text
        try:
            self.place = resolve(target.schema.parsed, path)
            self._tree = parse(text)
        except (PathError, RuleError) as error:
            raise self._refusal(error) from None
        # These two grow as writer schemas are met, which is before anything is shown or sent.
        self.private = target.holds_pii(path)  # its result, and its literals, may be personal
        self.reads: set[str] = set()
        self._source, self._target = source, target
        self._compiled = lru_cache(MOST_COMPILED)(self._compile)

    @property
    def text(self) -> str:
        """The expression as it was given, which may hold personal values."""
        return self._text

    @property
    def steps(self) -> tuple[Target, ...]:
        """From the root down. An event type's name is no step: its fields imply it."""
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
        inputs = [values[name] if name in values else this and this[1] for name in rule.inputs]
        return rule.evaluate(*inputs, context)

    def _compile(self, writer: Schema, this: Schema | None, wanted: Schema) -> CompiledRule:
        fields = writer.fields if isinstance(writer, Record) else [Field("message", writer)]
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
            _check_fits(term, wanted)
        except RuleError as error:
            raise self._refusal(error) from None
        for read in rule.reads:
            first, _, rest = read.partition(".")
            if has_this and first == THIS:
                self._note_read(join(self.path, rest).rstrip("."))
            else:
                self.reads.add(read)
                self._note_read(_present_name(self._source.schema.parsed, read))
        if self._source.has_pii and _reads_envelope(self._tree):
            self.private = True
        return rule

    def _note_read(self, path: str) -> None:
        source, target = self._source, self._target
        if not source.holds_pii(path):
            return
        self.private = True
        # A field that the contract doesn't know may be personal, so it is copied but not shown.
        if find(source.schema.parsed, path) is None or path == self.path:
            return
        if not target.is_pii(self.path) or (
            source.holds_mask(path) and not target.mask_of(self.path)
        ):
            kind = "masked" if source.holds_mask(path) else "pii"
            raise EnforcerError(
                f"--set {self.path}: it reads {path}, which is {kind}, into a field that is not"
            )

    def _refusal(self, error: Exception) -> EnforcerError:
        return EnforcerError(f"--set {self.path}: {error}")


def _present_name(schema: Schema, path: str) -> str:
    """What the contract calls a writer's path, through the aliases of renamed fields."""
    present = ""
    for step in path.split("."):
        parent = find(schema, present)
        records = [node for node in parent.nodes if isinstance(node, Record)] if parent else []
        aliased = (f.name for record in records for f in record.fields if step in f.aliases)
        present = join(present, step if find(schema, join(present, step)) else next(aliased, step))
    return present


def _check_fits(term: Term, wanted: Schema) -> None:
    type_ = type_of(wanted)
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


def _reads_envelope(node: SyntaxNode) -> bool:
    is_call = node.kind == "call" and node.text in ("key", "header")
    return is_call or any(map(_reads_envelope, node.children))
