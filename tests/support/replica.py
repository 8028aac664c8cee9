"""A real table, captured by Debezium and relayed, and a replica that a sink builds from that.

An incident changes the table, breaks something, and ends with `recover`. Each step checks one
invariant: whenever `dlq list` exits with 0, the replica equals the database.

    table.change("update orders set status = 'odd' where id = 1")
    table.waive("odd")
    table.recover()
"""

import heapq
import json
import re
import subprocess
from functools import partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import yaml
from click.testing import Result
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from enforcer.contract.loading import load_contract
from enforcer.journal.accepted import read_accepted
from enforcer.kafka.cluster import Cluster
from enforcer.schema.debezium import PLACEHOLDER
from enforcer.settings import Settings
from tests.support import kafka
from tests.support.advice import printed_commands
from tests.support.connect import INGRESS_ROUTE, Connect, Postgres
from tests.support.processes import invoke

ROWS, PARTITIONS, MOST_ROUNDS = 12, 3, 4
_TABLES = (
    "create table orders (id int primary key, status text not null, note text, customer int)",
    "alter table orders alter note set storage external",
    f"insert into orders select n, 'new', 'short' from generate_series(1, {ROWS}) n",
    "create table customers (id int primary key)",
    "insert into customers values (1)",
    "create table ticks (n serial primary key)",
)
_LARGE_ROWS = {
    "producer.override.compression.type": "zstd",
    "producer.override.max.request.size": "8000000",
}
_COMPLETE = {
    "tier": 2,
    "service": {"freshness": {"field": "source.ts_ms", "within": "15m"}},
    "consumers": {"replica": {"team": "shop"}},
}


class Sink:
    """Upserts by primary key, keeps a column that comes as a placeholder, and obeys truncates."""

    def __init__(self, bootstrap: str, registry: str, topic: str):
        self._bootstrap, self._topic = bootstrap, topic
        self._deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry}))
        self._positions: dict[int, int] = {}
        self.rows: dict[int, dict] = {}
        self.last: dict[int, kafka.Record] = {}  # by id, what compaction would keep

    def catch_up(self):
        """Partitions have no order among them, so keep a truncate apart from other changes."""
        records = kafka.read_all(self._bootstrap, self._topic)
        fresh = [one for one in records if one.offset >= self._positions.get(one.partition, 0)]
        partitions = [list(some) for _, some in groupby(fresh, attrgetter("partition"))]
        # Within a millisecond a truncate, which has no key, goes before the rows put back after it.
        for record in heapq.merge(*partitions, key=lambda one: (one.timestamp, bool(one.key))):
            self._positions[record.partition] = record.offset + 1
            self._apply(record)

    def _apply(self, record: kafka.Record):
        event = self._read(record.value, MessageField.VALUE)
        if event and event["op"] == "t":
            self.rows.clear()
            return
        row_id = self._read(record.key, MessageField.KEY)["id"]
        self.last[row_id] = record
        if event is None or event["op"] == "d":
            self.rows.pop(row_id, None)
        else:
            known = {name: new for name, new in event["after"].items() if new != PLACEHOLDER}
            self.rows[row_id] = self.rows.get(row_id, {}) | known

    def _read(self, data, field):
        return self._deserialize(data, SerializationContext(self._topic, field))


class ReplicatedTable:
    """`orders (id, status, note, customer)` with the ids 1 to `ROWS`, under `clauses`.

    `customers (id)` has a contract too, for references. The relay reaches the registry through
    `relay_registry`, if that is given. `create_topics` may make ingress and the published topic.
    """

    def __init__(
        self,
        connect: Connect,
        database: Postgres,
        folder: Path,
        prefix,
        start_relay,
        relay_registry=None,
        create_topics=None,
        **clauses,
    ):
        self.database, self.folder = database, folder
        self.bootstrap, registry = connect.bootstrap, connect.registry
        self.published, self.name = f"{prefix}.public.orders", f"{prefix}_public_orders"
        self.ingress, self.dead_letter = f"{self.published}.in", f"{self.published}.dlq"
        self.file, self.namespace = folder / self.name / "contract.yaml", f"{prefix}-own"
        self.cluster = Cluster(Settings(bootstrap=self.bootstrap, namespace=self.namespace))
        self._settings = {
            "ENFORCER_BOOTSTRAP": self.bootstrap,
            "ENFORCER_REGISTRY": registry,
            "ENFORCER_NAMESPACE": self.namespace,
        }
        self.sink = Sink(self.bootstrap, registry, self.published)

        database.run(*_TABLES)
        create_topics = create_topics or partial(kafka.create_topics, partitions=PARTITIONS)
        create_topics(self.bootstrap, self.ingress, self.published)
        connect.capture(database, prefix, **INGRESS_ROUTE, **_LARGE_ROWS)
        kafka.read_all(self.bootstrap, self.ingress, at_least=ROWS)
        self.run("init", "--topic", self.ingress, "--owner", "shop", "-o", folder)
        parents = f"{prefix}.public.customers.in"
        kafka.read_all(self.bootstrap, parents, at_least=1)
        self.run("init", "--topic", parents, "--owner", "shop", "-o", folder)
        parent = folder / f"{prefix}_public_customers" / "contract.yaml"
        self.edit(parent, mode="enforce", **_COMPLETE)
        # Without a schema for the key, the key may widen.
        self.edit(mode="enforce", **{"key": {"format": "any"}} | _COMPLETE | clauses)
        self.run("publish", folder)
        self.relay = start_relay(
            folder,
            bootstrap=self.bootstrap,
            registry=relay_registry or registry,
            namespace=self.namespace,
        ).wait_until_ready()
        self.deploy()
        assert self.check()

    def run(self, *arguments, status: int | None = 0) -> Result:
        result = invoke(*arguments, env=self._settings)
        assert result.exit_code in ((0, 1) if status is None else (status,)), result.output
        return result

    def edit(self, file: Path | None = None, **clauses):
        file = file or self.file
        document = yaml.safe_load(file.read_text()) | clauses
        file.write_text(yaml.safe_dump(document, sort_keys=False))

    def deploy(self):
        """Commits the contract, and waits until the relay runs it."""
        author = "-c user.name=test -c user.email=test@example.com"
        for command in ("init -q", "add .", f"{author} commit -q --allow-empty -m change"):
            subprocess.run(["git", "-C", self.folder, *command.split()], check=True)
        digest = load_contract(self.file).digest
        self.relay.wait_until(
            lambda: any(one.digest == digest for one in read_accepted(self.cluster).values()),
            "the contract to be in force",
        )

    def waive(self, rule: str):
        self.run("waive", self.file, rule, "--why", "the rows are right")
        self.deploy()

    def change(self, *statements: str) -> bool:
        """Changes the table, then does `check`."""
        self.write(*statements)
        return self.check()

    def write(self, *statements: str):
        """Returns once ingress has the changes, whatever the relay does."""
        self.database.run(*statements)
        written = self.database.run("select pg_current_wal_lsn()")
        # Debezium confirms a position once Kafka has all before it, and only as changes come.
        confirmed = f"select confirmed_flush_lsn >= '{written}' from pg_replication_slots"
        self.relay.wait_until(
            lambda: self.database.run("insert into ticks default values", confirmed).endswith("t"),
            "Debezium to deliver the changes",
        )

    def check(self) -> bool:
        """Waits for the relay, asserts the invariant, and says whether `dlq list` exits with 0."""
        records = kafka.read_all(self.bootstrap, self.ingress)
        ends = {record.partition: record.offset + 1 for record in records}
        self.relay.wait_until(lambda: self._has_relayed(ends), "the relay to drain ingress")
        self.sink.catch_up()
        if self.run("dlq", "list", self.name, "--quick", status=None).exit_code:
            return False
        rows = json.loads(self.database.run("select coalesce(json_agg(o), '[]') from orders o"))
        assert self.sink.rows == {row["id"]: row for row in rows}
        return True

    def recover(self, *flags: str):
        """Replays, and does only what the messages print, until no letter is pending."""
        for _ in range(MOST_ROUNDS):
            said = self.run("dlq", "replay", self.name, *flags, status=None)
            if self.check() or self._follow(said):
                return
        raise AssertionError(f"the advice leads nowhere:\n{said.output}")

    def _follow(self, said: Result, depth: int = MOST_ROUNDS) -> bool:
        """Does what it prints, and what that prints in turn. True once no letter is pending."""
        for words in printed_commands(said) if depth else ():
            answer = self.run(*words, status=None)
            if self.check() or self._follow(answer, depth - 1):
                return True
        statements = self._printed_sql(said)
        return bool(statements) and self.change(*statements)

    def _printed_sql(self, said: Result) -> list[str]:
        """With its blanks filled in, the rows being those that `dlq show` gives."""
        blocks = re.findall(r"(?:^  .*\n)+", said.output, re.MULTILINE)
        sql = "".join(block for block in blocks if "your_table" in block)
        if "the_row" in sql:
            shown = self.run("dlq", "show", self.name, "--pending", "--format", "json")
            letters = json.loads(shown.stdout)["dead_letters"]
            ids = ", ".join(str(letter["record"]["value"]["after"]["id"]) for letter in letters)
            sql = sql.replace("the_row", f"id in ({ids})").replace("any_column", "status")
        return [sql.replace("your_table", "orders")] if sql else []

    def _has_relayed(self, ends: dict[int, int]) -> bool:
        done = kafka.committed(self.bootstrap, f"{self.namespace}.relay", self.ingress)
        return all(done.get(partition, 0) >= end for partition, end in ends.items()) and all(
            self.cluster.watermarks(topic) == self.cluster.watermarks(topic, committed=False)
            for topic in (self.published, self.dead_letter)
        )
