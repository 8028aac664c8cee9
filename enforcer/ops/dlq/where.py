"""`--where CEL`: a condition on a record as its producer wrote it, valid or not."""

from collections.abc import Iterator
from functools import lru_cache

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.judge.verdict import Headers
from enforcer.kafka.record import record_time
from enforcer.ops.dlq.decoding import Decoder
from enforcer.registry.client import Registry
from enforcer.rules.cel import CompiledRule, EvaluationError, RuleError, compile_rule
from enforcer.rules.cel.literals import text_of
from enforcer.rules.cel.syntax import SyntaxNode, parse
from enforcer.schema.events import event_types
from enforcer.schema.kinds import untag
from enforcer.schema.model import Record, Schema

MOST_COMPILED = 256


class Undecided(Exception):
    """The condition has no answer for this record. The message holds no value of either."""


class Where:
    def __init__(self, text: str, contract: Contract, registry: Registry | None) -> None:
        """Raises unless the condition fits the contract's schema, or one of its event types."""
        self.undecided: str | None = None  # why it first had no answer in `holds_for`
        self._text = text
        self._decoder = Decoder(contract, registry, "value")
        self._compiled = lru_cache(MOST_COMPILED)(self._compile)
        schema = contract.schema.parsed
        types = event_types(schema)
        tried = [self._compiled(one) for one in types or (schema,)]
        rules = [one for one in tried if isinstance(one, CompiledRule)]
        if not rules:
            raise EnforcerError(f"--where: {tried[0]}")
        self.reads = {path for rule in rules for path in rule.reads}
        self.reads_headers = any(rule.uses_context for rule in rules) and "header" in text
        self._without_value = next((rule for rule in rules if not rule.inputs), None)
        self._other_types = {
            one.name for one, rule in zip(types, tried, strict=False) if isinstance(rule, RuleError)
        }

    def holds(self, key: bytes | None, value: bytes | None, headers: Headers, at: int) -> bool:
        """Raises `Undecided`. A tombstone meets no condition that reads a field."""
        context = record_time(at, now_ms()), key, headers
        rule, inputs = self._without_value, []
        if rule is None:
            if value is None:
                return False
            if (parsed := self._decoder.as_it_stands(value, headers)) is None:
                raise Undecided("the bytes don't parse, or their schema can't be found")
            writer, record = untag(*parsed[1])
            if isinstance(found := self._compiled(writer), RuleError):
                if isinstance(writer, Record) and writer.name in self._other_types:
                    return False
                raise Undecided("--where doesn't fit the record's own fields and types")
            rule, inputs = found, [record.get(name) if name else record for name in found.inputs]
        try:
            return bool(rule.evaluate(*inputs, context))
        except EvaluationError as error:
            raise Undecided(f"--where fails: {error}") from None

    def holds_for(self, key: bytes | None, value: bytes | None, headers: Headers, at: int) -> bool:
        """False where there is no answer, which `undecided` then explains."""
        try:
            return self.holds(key, value, headers, at)
        except Undecided as why:
            self.undecided = self.undecided or str(why)
            return False

    def _compile(self, schema: Schema) -> CompiledRule | RuleError:
        try:
            return compile_rule(self._text, schema)
        except RuleError as error:
            return error


def equalities(text: str) -> list[tuple[str, str]]:
    """The paths and texts of `a == "x" || b.c == "y"`. Empty for a condition of another form."""
    tree = parse(text)
    found = []
    for node in tree.children if (tree.kind, tree.text) == ("logic", "||") else (tree,):
        if (node.kind, node.text) != ("operator", "=="):
            return []
        field, literal = sorted(node.children, key=lambda side: side.kind == "text")
        path = _path_of(field)
        if not (path and literal.kind == "text" and isinstance(wanted := text_of(literal), str)):
            return []
        found.append((path, wanted))
    return found


def literals_in(text: str) -> Iterator[str]:
    """The condition's strings and numbers."""
    pending = [parse(text)]
    while pending:
        node = pending.pop()
        pending += node.children
        if node.kind == "text" and isinstance(literal := text_of(node), str):
            yield literal
        elif node.kind == "number":
            yield node.text


def _path_of(node: SyntaxNode) -> str | None:
    if node.kind == "select" and (owner := _path_of(node.children[0])):
        return f"{owner}.{node.text}"
    return node.text if node.kind == "name" else None
