"""One row in one column: its contract, and the product's parts put together without a broker."""

from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property, lru_cache
from types import SimpleNamespace

from enforcer import Judge
from enforcer.contract.loading import load_bundle
from enforcer.judge.dead_letter import DeadLetters, parse_dead_letter
from enforcer.judge.judge import ContractJudge
from enforcer.judge.validation import compile_problems
from enforcer.ops.dlq.letters import DeadLetter, IngressPosition
from enforcer.ops.dlq.render import LetterShower
from enforcer.registry.judging import judge_fetching
from enforcer.relay.state import stream_paths
from enforcer.relay.state.changelog import Rebuilt
from enforcer.relay.state.partition import PartitionState
from enforcer.relay.state.references import ReferenceCheck
from enforcer.rules.stream.memory import Memory
from enforcer.rules.stream.rules import Secrets
from enforcer.rules.stream.values import FieldValues
from tests.clauses.columns import Column, Serde
from tests.clauses.table import GOOD, MASK_KEY, NOW, Row, Sent
from tests.support import formats

NOW_MS = int(NOW.timestamp() * 1000)


class Cell:
    def __init__(self, row, column, registry):
        self.row, self.column, self.registry = row, column, registry
        self.key_column = replace(column, format=row.key_format or column.format)
        self.serde = Serde(column, registry)

    @cached_property
    def contract(self):
        row, dialect = self.row, self.column.dialect
        clauses = {"wire": self.column.wire, **row.clauses}
        files = {name: _json_schema(shape) for name, shape in row.embedded.items()}
        if self.column.format == "protobuf":
            clauses["root"] = [one.name for one in row.types]
        if row.key:
            name = f"key{self.key_column.dialect.suffix}"
            files[name] = self.key_column.dialect.schema((row.key,))
            own = {"format": self.key_column.format, "schema": name}
            clauses["key"] = own | clauses.get("key", {})
        history = [dialect.schema((one,)) for one in row.history]
        texts = formats.files_of(
            self.column.format, dialect.schema(row.types), history=history, **clauses
        )
        return _loaded(*(texts | files).items())

    @cached_property
    def judge(self):
        return ContractJudge(self.contract, mask_key=MASK_KEY)

    @cached_property
    def api(self):
        return _api(self.contract)

    @cached_property
    def shower(self):
        return LetterShower(self.contract, self.registry)

    def writer_of(self, sent):
        """The top-level types of the record's schema, and its own among them."""
        types, shape = self.row.types, sent.type or self.row.types[0]
        if self.column.wire == "bare" and shape in types:
            is_union = not (self.column.format == "avro" and self.contract.type_header)
            return types if is_union else (shape,), shape
        return types if sent.union else (shape,), shape

    def record(self, sent):
        """Its value, key and headers, as they are on ingress."""
        value, key, headers = None, sent.key, []
        if sent.value is not None:
            value, headers = self.serde.write(*self.writer_of(sent), sent.value)
        if isinstance(key, dict):
            serde = Serde(self.key_column, self.registry, "key")
            key, more = serde.write((self.row.key,), self.row.key, key)
            headers = headers + more
        return value, key, headers + [(name, text.encode()) for name, text in sent.headers.items()]

    def relay(self, value, key, headers):
        """The ruling, after the judge and then the stream rules, as the forwarding loop asks."""
        self.registry.recent.append((value, headers))
        ruling = judge_fetching(self.judge, self.registry, value, key, headers, NOW_MS)
        if ruling.action in ("forward", "warn") and (state := self._state):
            if found := state.check(value, key, headers, NOW_MS, NOW_MS):
                ruling = self.judge.amend(ruling, found, key, NOW_MS)
            (state.accept if ruling.action in ("forward", "warn") else state.reject)(None)
        return ruling

    def letter(self, ruling, value, key, headers):
        place = ("c.in", 0, 0, NOW_MS)
        written = DeadLetters(self.contract).write(
            ruling, key, value, headers, *place, lambda *_: True
        )
        report = parse_dead_letter(written[2])[0]
        return DeadLetter(0, 0, 0, key, value, headers, report, IngressPosition(0, 0, NOW_MS))

    @cached_property
    def _state(self):
        if not stream_paths(self.contract):
            return None
        rebuilt = Future()
        rebuilt.set_result(Rebuilt(Secrets(b"salt"), Memory({}), None, None))
        changelogs = SimpleNamespace(rebuild=lambda *_: rebuilt)
        return PartitionState(self.contract, None, self.judge, 0, "", changelogs, self._references)

    def _references(self, contract, _catalog):
        return [
            ReferenceCheck(contract, path, self._parent(*clause.referenced))
            for path, clause in contract.spec.fields.items()
            if clause.referenced
        ]

    def _parent(self, name, path):
        """It has published one good order. `avro` is in bare Avro, and any other in this column."""
        column = Column("avro", "bare") if name == "avro" else self.column
        parent = Cell(Row(name, {}, []), column, self.registry)
        value, key, headers = parent.record(Sent(GOOD))
        assert parent.relay(value, key, headers).action == "forward"
        field = FieldValues(parent.contract, path)
        [read] = parent.judge.reader([path])(value, headers)
        has = {field.spelled(one) for _, one in field.each(read)}.__contains__
        state = {"loaded": True, "stopped": False, "overflow": None, "through_ms": NOW_MS}
        return SimpleNamespace(field=field, has=has, **state)


@lru_cache(1)  # a wire's variants follow it, and have the same contract
def _loaded(*files):
    return load_bundle(dict(files), check=compile_problems)


@lru_cache(1)
def _api(contract):
    return Judge(contract)


def _json_schema(shape):
    return Column("json", "bare").dialect.schema((shape,))
