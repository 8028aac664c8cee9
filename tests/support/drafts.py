"""Runs `enforcer init --topic` on records that are held in memory, and judges with its draft."""

import json
from types import SimpleNamespace

from enforcer.cli.authoring import live_topics
from enforcer.judge.judge import ContractJudge
from enforcer.judge.validation import load_checked_contract
from enforcer.ops import sampling
from enforcer.registry.client import Registry
from enforcer.registry.judging import judge_fetching
from tests.support.formats import prefix
from tests.support.kafka import Record
from tests.support.processes import invoke

CONTEXT = [("__debezium.context.connectorName", b"postgresql")]


def dumps(value) -> bytes:
    return json.dumps(value).encode()


def enveloped(schema: dict, payload) -> bytes:
    return dumps({"schema": schema, "payload": payload})


def struct(name: str, /, *, optional=False, **fields) -> dict:
    """A Connect schema. A field is given as its schema, or as the name of its type."""
    spelt = {k: {"type": v} if isinstance(v, str) else v for k, v in fields.items()}
    members = [{"optional": False, **schema, "field": key} for key, schema in spelt.items()]
    return {"type": "struct", "name": name, "optional": optional, "fields": members}


def recorded(file) -> list[Record]:
    """The records in one of the files of tests/cases/cdc."""

    def encoded(text):
        return None if text is None else text.encode()

    lines = map(json.loads, file.read_text().splitlines())
    return [
        Record(
            encoded(line["value"]),
            encoded(line["key"]),
            [(name, encoded(text)) for name, text in line["headers"]],
        )
        for line in lines
    ]


class Drafter:
    def __init__(self, monkeypatch, folder, stub_registry):
        self._folder, self._stub, self._records = folder, stub_registry, []
        self._registry = Registry(stub_registry.url)
        cluster = SimpleNamespace(topic_configs=lambda _: {}, partitions=lambda _: [0])
        monkeypatch.setattr(live_topics, "Cluster", lambda _: cluster)
        monkeypatch.setattr(sampling, "recent_records", lambda *_, **__: self._records)
        monkeypatch.setattr(sampling, "headers_of", lambda message: message.headers)

    def framing(self, schema, format="avro", topic="t") -> bytes:
        """Registers the schema, and gives the bytes that start its records."""
        return prefix(format, self._stub.add(schema, f"{topic}-value", schema_type=format.upper()))

    def __call__(self, records: list[Record], topic="t"):
        """The draft, which has been seen to accept every one of the records."""
        self._records = [
            SimpleNamespace(
                value=lambda one=one: one.value,
                key=lambda one=one: one.key,
                timestamp=lambda at=at: (1, at),
                headers=one.headers or [],
            )
            for at, one in enumerate(records)
        ]
        flags = ("--bootstrap", "127.0.0.1:9", "--registry", self._stub.url, "--force")
        result = invoke("init", "--topic", topic, "--name", "t", "-o", self._folder, *flags)
        assert result.exit_code == 0, result.output
        self.said = result.output
        self.contract = load_checked_contract(self._folder / "t/contract.yaml")
        self._judge = ContractJudge(self.contract)
        assert not self.broken_by(*records), self.said + self.contract.file.read_text()
        assert invoke("lint", self._folder).exit_code == 0, invoke("lint", self._folder).output
        return self.contract

    def broken_by(self, *records: Record) -> set[str]:
        rulings = (
            judge_fetching(self._judge, self._registry, one.value, one.key, one.headers, 0)
            for one in records
        )
        return {violation.rule for ruling in rulings for violation in ruling.violations}
