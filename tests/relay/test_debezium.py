"""Real tables: one through docs/how-to/cdc.md's migrations, and one's replica through incidents."""

import json
from collections import Counter
from decimal import Decimal
from functools import partial

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.serialization import MessageField, SerializationContext

from benchmarks.chaos.markers import create_alone, skip_marker, two_nodes
from enforcer.contract.loading import load_contract
from enforcer.journal.names import Names
from enforcer.ops.dlq.replay import sender
from enforcer.schema.debezium import PLACEHOLDER
from tests.support import kafka
from tests.support.connect import INGRESS_ROUTE, Connect, Postgres
from tests.support.doorway import Doorway
from tests.support.replica import ROWS, ReplicatedTable
from tests.support.shop import Shop

TABLE = (
    "create type progress as enum ('placed', 'paid', 'cancelled')",
    """create table orders (
        id int primary key, status progress not null default 'placed', qty int not null,
        total numeric(10, 2) not null, weight numeric, email text not null, born date not null,
        note text, extras jsonb, coupon text, placed_at timestamptz not null default now())""",
    "alter table orders alter note set storage external, alter extras set storage external",
    """insert into orders select n, 'placed', 1, 9.50, 1.25, n || '@example.com', '1990-01-02',
        'ring twice', '{"door": 7}', 'SPRING' from generate_series(1, 25) n""",
)


@pytest.fixture(scope="module")
def connect(tmp_path_factory, bootstrap, registry_url):
    with Connect(tmp_path_factory.mktemp("connect"), bootstrap, registry_url) as worker:
        yield worker


@pytest.fixture
def database(tmp_path, connect, unique):
    with Postgres(tmp_path / "postgres.log") as server:
        yield server
        connect.release(unique)


@pytest.mark.timeout(1500)  # on a fresh machine it downloads Connect and Debezium
def test_a_table_from_its_snapshot_through_every_migration(
    tmp_path, unique, bootstrap, registry_url, start_relay, connect, database
):
    shop = Shop(database, tmp_path / "contracts", unique, bootstrap, registry_url)
    database.run(*TABLE)
    connect.capture(database, unique)
    shop.consume(25)
    draft(shop, unique)
    shop.relay = shop.start(start_relay)
    connect.capture(database, unique, **INGRESS_ROUTE)
    enforce(shop)
    for step in (add_nullable, add_with_default, drop, rename, widen, rescale, toast, delete):
        step(shop)
    truncate(shop)
    add_table(shop, unique)


def draft(shop, prefix):
    shop.run("init", "--topic", f"{prefix}.public.*", "--owner", "shop", "-o", shop.folder)
    assert len(shop.file.read_text().splitlines()) <= 14
    drafted = load_contract(shop.file)
    assert (drafted.spec.cdc, drafted.spec.mode) == ("debezium", "observe")
    assert drafted.spec.key.order == "latest"
    assert drafted.document["fields"] == {
        "after.status": {"in": ["placed", "paid", "cancelled"]},
        "after.email": {"pii": True},
    }
    shop.run("lint", shop.folder)
    fields = drafted.document["fields"] | {
        "after.email": {"mask": "hash"},
        "after.born": {"mask": "redact"},
        "after.extras": {"mask": "redact"},
        "after.weight": {"min": 0},
        "after.placed_at": {"max_future": "5m"},
        "after.note": {"pattern": "^[a-z ]*$"},
    }
    reads = [f"after.{column}" for column in ("id", "status", "qty", "total", "coupon")]
    shop.edit(
        mode="paused",
        tier=2,
        fields=fields,
        rules={"first_stays": {"check": "op != 'd' || before.id != 1"}},
        service={"freshness": {"field": "source.ts_ms", "within": "15m"}},
        consumers={"mart": {"team": "shop", "reads": reads}},
    )
    assert "25 judged, 25 conforming" in shop.run("audit", shop.folder)
    shop.run("publish", shop.folder)
    shop.commit()


def enforce(shop):
    shop.database.run("update orders set status = 'paid' where id = 1")
    shop.edit(mode="enforce")
    shop.merge()
    row = shop.row()
    assert (row["status"], row["born"], json.loads(row["extras"])) == ("paid", 0, "[redacted]")
    assert len(row["email"]) == 64


def add_nullable(shop):
    shop.database.run(
        "alter table orders add phone text", "update orders set phone = '5' where id = 1"
    )
    assert "enforcer pull" in shop.halts_on("schema.unlisted", "after.phone")
    assert "after.phone is new and looks personal" in shop.run("pull", shop.file, "--bump")
    shop.merge()
    assert shop.row()["phone"] == "5"


def add_with_default(shop):
    shop.edit(unlisted_fields="remove")
    shop.run("bump", shop.file)
    shop.accept()
    shop.merge()
    add = "alter table orders add channel text not null default 'web'"
    shop.database.run(add, "update orders set channel = 'app' where id = 1")
    assert shop.row()["channel"] == "[redacted]"
    shop.run("pull", shop.file, "--bump")
    shop.merge()
    shop.database.run("update orders set qty = 2 where id = 1")
    assert shop.row()["channel"] == "app"


def drop(shop):
    shop.database.run("alter table orders drop coupon", "update orders set qty = 3 where id = 1")
    assert "coupon" not in shop.row(warnings="schema.dropped")
    assert "enforcer pull" in shop.run("audit", shop.name, "--limit", 1, status=1)
    assert "from mart" in shop.run("pull", shop.file, "--bump", status=1)
    shop.edit(lambda c: c["consumers"]["mart"]["reads"].remove("after.coupon"))
    shop.accept()
    shop.merge()


def rename(shop):
    cancel = "update orders set state = 'cancelled' where id = 1"
    shop.database.run("alter table orders rename status to state", cancel)
    assert "state in its place" in shop.halts_on("schema.meaning", "after.status")
    assert "no field after.status; did you mean after.state?" in shop.run(
        "pull", shop.file, status=1
    )
    shop.file.write_text(shop.file.read_text().replace("after.status", "after.state"))
    assert "from mart" in shop.run("bump", shop.file)
    shop.accept()
    shop.merge()
    assert shop.row()["state"] == "cancelled"


def widen(shop):
    grow = "update orders set qty = 5000000000 where id = 1"
    shop.database.run("alter table orders alter qty type bigint", grow)
    shop.halts_on("schema.forward", "after.qty")
    agree_to_break(shop, "qty is a bigint")
    assert shop.row()["qty"] == 5_000_000_000


def rescale(shop):
    refine = "update orders set total = 1.2345 where id = 1"
    shop.database.run("alter table orders alter total type numeric(12, 4)", refine)
    shop.halts_on("schema.meaning", "after.total")
    agree_to_break(shop, "total is numeric(12,4)")
    assert shop.row()["total"] == Decimal("1.2345")


def agree_to_break(shop, why):
    said = shop.run("pull", shop.file, "--bump", status=1)
    assert "--break" in said
    assert "from mart" in shop.run("bump", shop.file, "--break", why)
    shop.accept()
    shop.merge()


def toast(shop):
    large = "note = repeat('x', 9000), extras = to_jsonb(repeat('y', 9000))"
    shop.database.run(
        f"update orders set {large} where id = 2", "update orders set qty = 9 where id = 2"
    )
    [(_, whole), (warnings, beside)] = shop.consume(2)
    assert whole["after"]["extras"] == '"[redacted]"'
    assert (warnings, beside["after"]["note"]) == (None, PLACEHOLDER)
    assert beside["after"]["extras"] == PLACEHOLDER


def delete(shop):
    shop.database.run("delete from orders where id = 3", "delete from orders where id = 1")
    [(_, deleted), *tombstones] = shop.consume(3)
    assert (deleted["op"], deleted["before"]["id"], tombstones) == ("d", 3, [(None, None)] * 2)
    shop.run("waive", shop.file, "first_stays", "--why", "it was meant")
    shop.merge()
    shop.run("dlq", "replay", shop.name)
    [(warnings, replayed), tombstone] = shop.consume(2)
    assert tombstone == (None, None)
    assert (warnings, replayed["op"], replayed["before"]["id"]) == ("first_stays", "d", 1)


def truncate(shop):
    shop.database.run("truncate orders")
    [(warnings, event)] = shop.consume()
    assert (warnings, event["op"]) == (None, "t")
    assert len(kafka.read_all(shop.bootstrap, f"{shop.topic}.dlq")) == 1  # the delete


def add_table(shop, prefix):
    ingress = f"{prefix}.public.items.in"
    shop.database.run("create table items (id int primary key)", "insert into items values (1)")
    kafka.read_all(shop.bootstrap, ingress, at_least=1)
    assert f"enforcer init --topic {ingress}" in shop.run("doctor", shop.folder, status=1)
    shop.run("init", "--topic", ingress, "-o", shop.folder)
    spec = load_contract(shop.folder / f"{prefix}_public_items" / "contract.yaml").spec
    assert (spec.topics.ingress, spec.owner) == (ingress, "shop")


@pytest.mark.timeout(1500)
def test_whenever_no_letter_is_pending_the_replica_equals_the_database(
    tmp_path, unique, start_relay, connect, database
):
    # Each incident has a status that the contract refuses until the incident waives its rule.
    statuses = ("late", "toasted", "truncated", "widened")
    rules = {name: {"check": f"after == null || after.status != '{name}'"} for name in statuses}
    rules["kept"] = {"check": "op != 'd'"}
    rules["filled"] = {"check": "op != 't' || source.table != 'orders'"}
    folder = tmp_path / "contracts"
    table = ReplicatedTable(connect, database, folder, unique, start_relay, rules=rules)
    for incident in (
        late_rows,
        toasted_row,
        late_delete,
        late_truncate,
        truncated_rows,
        widened_key,
    ):
        incident(table)


def late_rows(table):
    assert not table.change(
        "update orders set status = 'late' where id in (1, 2)",
        "update orders set status = 'paid' where id = 2",
    )
    table.waive("late")
    table.recover()


def toasted_row(table):
    assert not table.change(
        "update orders set status = 'toasted', note = repeat('x', 9000) where id = 3",
        "update orders set status = 'paid' where id = 3",
    )
    table.waive("toasted")
    table.recover()


def late_delete(table):
    assert not table.change("delete from orders where id = 4")
    table.waive("kept")
    table.recover()
    assert table.sink.last[4].value is None


def late_truncate(table):
    """The replica keeps the rows that the truncate erased, and must not lose the new ones."""
    refill = "insert into orders select n, 'new' from generate_series(1, 8) n"
    assert not table.change("truncate orders", refill)
    table.waive("filled")
    table.run("dlq", "replay", table.name, "--allow-stale", status=1)
    assert not table.check()
    table.recover()
    assert sorted(table.sink.rows) == list(range(1, 9))


def truncated_rows(table):
    """The letters are on every partition, and the truncate on one."""
    assert not table.change("update orders set status = 'truncated'")
    assert not table.change("truncate orders")
    table.waive("truncated")
    table.recover()
    assert table.change("insert into orders select n, 'new' from generate_series(1, 12) n")


def widened_key(table):
    """The key gets another schema id, which moves most rows to another partition."""
    assert not table.change("update orders set status = 'widened'")
    before = {row_id: record.partition for row_id, record in table.sink.last.items()}
    table.write("alter table orders alter id type bigint", "update orders set status = 'paid'")
    assert "--break" in table.run("pull", table.file, "--bump", status=1).output
    table.run("bump", table.file, "--break", "id is a bigint")
    table.edit(consumers={"replica": {"team": "shop", "accepts": "2.0.0"}})
    table.waive("widened")
    assert not table.check()
    assert before != {row_id: record.partition for row_id, record in table.sink.last.items()}
    table.recover()


@pytest.mark.timeout(1500)
def test_the_replica_holds_through_stream_rules_outages_large_rows_and_expiry(
    tmp_path, unique, start_relay, connect, database
):
    statuses = ("large", "expired")
    rules = {name: {"check": f"after == null || after.status != '{name}'"} for name in statuses}
    transitions = {"field": "after.status", "within": "1h", "allow": {"new": ["paid"]}}
    with Doorway(connect.registry) as registry:
        table = ReplicatedTable(
            *(connect, database, tmp_path / "contracts", unique, start_relay, registry.url),
            rules=rules,
            fields={"after.customer": {"references": f"{unique}_public_customers.after.id"}},
            stream={"transitions": transitions, "reference_wait": "1s"},
        )
        refused_transition(table)
        registry_outage(table, registry)
        for incident in (oversize_row, letter_in_parts, expired_letter):
            incident(table)


@pytest.mark.timeout(1500)
def test_under_strict_order_the_replica_gets_every_change_of_a_row_in_order(
    tmp_path, unique, start_relay, connect, database
):
    statuses = ("early", "truncated", "widened")
    rules = {name: {"check": f"after == null || after.status != '{name}'"} for name in statuses}
    key = {"format": "any", "order": "strict"}
    folder = tmp_path / "contracts"
    table = ReplicatedTable(connect, database, folder, unique, start_relay, rules=rules, key=key)
    assert not table.change(
        "update orders set status = 'early', note = repeat('x', 9000) where id in (1, 2)",
        "update orders set status = 'paid' where id in (1, 2, 3)",
        "delete from orders where id = 2",
    )
    assert [table.sink.rows[row_id]["status"] for row_id in (1, 2, 3)] == ["new", "new", "paid"]
    table.waive("early")
    table.run("dlq", "replay", table.name)
    assert table.check()
    truncated_rows(table)
    widened_key(table)


def refused_transition(table):
    assert not table.change("update orders set status = 'shipped' where id = 1")
    table.run("dlq", "replay", table.name, status=1)
    assert not table.check()
    table.waive("stream.transitions")
    table.recover()


def registry_outage(table, registry):
    """The new parent has a schema that the relay can't fetch, so its children must wait."""
    published = len(kafka.read_all(table.bootstrap, table.published))
    with registry.shut():
        table.write(
            "alter table customers add rank int",
            "insert into customers values (2)",
            "update orders set customer = 2 where id = 2",
            "update orders set customer = 99 where id = 3",
        )
        table.relay.wait_until(
            lambda: table.relay.metric("enforcer_paused", reason="parent"),
            "the reference's wait to run out",
        )
        assert len(kafka.read_all(table.bootstrap, table.published)) == published
    assert not table.check()
    assert [table.sink.rows[row_id]["customer"] for row_id in (2, 3)] == [2, None]
    table.write("insert into customers values (99)")
    table.recover("--rule", "after.customer:references")


# 1.4 MB of hexadecimal digits, which fit the default limit of a topic under zstd, but not lz4.
LARGE_NOTE = "(select string_agg(md5(n::text), '') from generate_series(1, 45000) n)"


def oversize_row(table):
    assert table.change(f"update orders set note = {LARGE_NOTE} where id = 4")


def letter_in_parts(table):
    kafka.alter_config(table.bootstrap, table.dead_letter, {"max.message.bytes": "300000"})
    assert not table.change(f"update orders set status = 'large', note = {LARGE_NOTE} where id = 5")
    records = kafka.read_all(table.bootstrap, table.dead_letter)
    assert any(record.header("enforcer.part_of") for record in records)
    table.waive("large")
    table.recover()


def expired_letter(table):
    assert not table.change("update orders set status = 'expired' where id = 6")
    watermarks = table.cluster.watermarks(table.dead_letter)
    ends = [TopicPartition(table.dead_letter, p, end) for p, (_, end) in watermarks.items()]
    admin = kafka.admin(table.bootstrap)
    for deleted in admin.delete_records(ends).values():
        deleted.result(kafka.TIMEOUT)
    table.waive("expired")
    table.run("dlq", "replay", table.name, status=None)
    for flags in ([], ["--quick"]):
        assert "Lost: " in table.run("dlq", "list", table.name, *flags, status=1).output
    assert not table.change("update orders set status = status where id = 6")
    table.run("dlq", "dismiss", table.name, "--lost", "--why", "the row was sent again")
    assert table.check()


@pytest.mark.timeout(1500)
def test_the_replica_holds_through_skipped_markers(
    tmp_path, unique, registry_url, start_relay, monkeypatch
):
    """Ingress and the published topic are alone on a broker, which stops as transactions end."""
    names = Names(f"{unique}-own")
    with (
        two_nodes(tmp_path, names.namespace) as (wire, proxies, first, second),
        Connect(tmp_path / "connect", first.bootstrap, registry_url) as connect,
        Postgres(tmp_path / "postgres.log") as database,
    ):

        def start_behind_the_wire(folder, **options):
            patient = ("-X", "transaction.timeout.ms=60000", "-X", "session.timeout.ms=45000")
            options |= {"bootstrap": proxies, "instance": "a"}
            return start_relay(folder, "-X", "client.id=a", *patient, **options)

        create_alone(first.bootstrap, first, names.events)
        table = ReplicatedTable(
            *(connect, database, tmp_path / "contracts", unique, start_behind_the_wire),
            create_topics=lambda bootstrap, *topics: create_alone(bootstrap, second, *topics),
            rules={"late": {"check": "after == null || after.status != 'late'"}},
        )
        skipped_relay_marker(table, wire, second, commit=False)
        skipped_relay_marker(table, wire, second, commit=True)
        skipped_replay_commit(table, second, monkeypatch)


def assert_published_once(table, changes):
    """The sink upserts, so it would hide a double. A replayed copy equals its original."""
    ingress, published = (
        [(record.key, record.value) for record in kafka.read_all(table.bootstrap, topic)]
        for topic in (table.ingress, table.published)
    )
    assert Counter(published) == dict.fromkeys(ingress, 1)
    assert len(published) == changes


def skipped_relay_marker(table, wire, node, *, commit):
    before = len(kafka.read_all(table.bootstrap, table.published))
    update = partial(table.database.run, f"update orders set note = 'commit: {commit}'")
    offset = skip_marker(
        wire, table.relay, "a", table.namespace, node, table, commit=commit, send=update
    )
    assert table.change("update orders set status = 'paid' where id = 1")
    assert_published_once(table, before + ROWS + 1)
    # Healing aborts the records that hung. Had the marker been written, no abort would show.
    written = kafka.read_all(table.bootstrap, table.published, committed=False)
    assert any(record.key == b"enforcer.abort" and record.offset > offset for record in written)
    assert bool(table.relay.logs("restored a commit")) == commit


def skipped_replay_commit(table, node, monkeypatch):
    before = len(kafka.read_all(table.bootstrap, table.published))
    assert not table.change("update orders set status = 'late'")
    table.waive("late")
    commit = sender.ReplaySender.commit

    def commit_without_a_leader(*arguments):
        node.stop()
        commit(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(sender, "TRANSACTION_SECONDS", 120)
        patch.setattr(sender.ReplaySender, "commit", commit_without_a_leader)
        assert "leader" in table.run("dlq", "replay", table.name, status=2).output
    node.start()
    stable, end = (
        table.cluster.watermarks(table.ingress, committed=one)[0][1] for one in (True, False)
    )
    assert end - stable == ROWS  # the copies, with no marker after them
    assert not table.check()
    table.run("dlq", "replay", table.name)
    assert table.check()
    assert_published_once(table, before + ROWS)


# In the order of the snapshot. Nearly every row of `staff` comes before its boss.
FAMILY = ("addresses", "staff", "customers")
FAMILY_TABLES = (
    "create table customers (id int primary key, ref text, status text, credit int)",
    "insert into customers select n, 'c' || n, 'placed', 0 from generate_series(1, 700) n",
    "create table addresses (id int primary key, customer int)",
    "insert into addresses select n, (n - 1) % 700 + 1 from generate_series(1, 1000) n",
    "insert into addresses values (9001, 9999)",
    "create table staff (id int primary key, boss int)",
    "insert into staff values (1, 1)",
    "insert into staff select n, least(n + 7, 300) from generate_series(2, 300) n",
    "insert into staff values (9002, 9999)",
)


@pytest.mark.timeout(1500)
def test_a_snapshot_that_reads_children_first_rejects_only_orphans(
    tmp_path, unique, bootstrap, registry_url, start_relay, connect, database
):
    shop = Shop(database, tmp_path / "contracts", unique, bootstrap, registry_url)

    def snapshot(**conditions):
        tables = ",".join(f"public.{table}" for table in FAMILY)
        overrides = "snapshot.select.statement.overrides"
        settings = {"snapshot.mode": "always", "table.include.list": tables, overrides: tables}
        for table in FAMILY:
            where = conditions.get(table, "true")
            settings[f"{overrides}.public.{table}"] = f"select * from {table} where {where}"
        connect.capture(database, unique, **INGRESS_ROUTE, **settings)

    def records(table, suffix="", at_least=0):
        return kafka.read_all(bootstrap, f"{unique}.public.{table}{suffix}", at_least=at_least)

    def enforce_with(table, **clauses):
        ingress = f"{unique}.public.{table}.in"
        records(table, ".in", 1)
        shop.run("init", "--topic", ingress, "--owner", "shop", "-o", shop.folder)
        shop.file = shop.folder / f"{unique}_public_{table}" / "contract.yaml"
        freshness = {"freshness": {"field": "source.ts_ms", "within": "15m"}}
        consumers = {"mart": {"team": "shop"}}
        shop.edit(mode="enforce", tier=2, service=freshness, consumers=consumers, **clauses)

    def outcome(table, total):
        """How many records are published, and each letter's row and rule."""
        shop.relay.wait_until(
            lambda: len(records(table) + records(table, ".dlq")) >= total, f"all of {table}"
        )
        context = SerializationContext(table, MessageField.KEY)
        letters = [
            (shop.deserialize(one.key, context)["id"], one.header("enforcer.rules"))
            for one in records(table, ".dlq")
        ]
        return len(records(table)), letters

    database.run(*FAMILY_TABLES)
    snapshot(**dict.fromkeys(FAMILY, "id = 1"))  # enough to draft the contracts from
    customers, staff = (f"{unique}_public_{table}.after.id" for table in ("customers", "staff"))
    enforce_with("addresses", fields={"after.customer": {"references": customers}})
    enforce_with("staff", fields={"after.boss": {"references": staff}})
    allow = {"placed": ["paid"], "paid": ["shipped"]}
    stream = {"transitions": {"field": "after.status", "within": "1h", "allow": allow}}
    stream["unique"] = {"fields": ["after.ref"], "within": "1h"}
    topics = {"ingress": f"{unique}.public.customers.in", "partitions": 1}
    topics["published"] = f"{unique}.public.customers"
    enforce_with("customers", fields={"after.credit": {"min": 0}}, stream=stream, topics=topics)
    shop.run("publish", shop.folder)
    shop.commit()
    shop.relay = shop.start(start_relay)
    assert [outcome(table, 1) for table in FAMILY] == [(1, [])] * 3

    # The parent's relay is idle, and so has caught up, for as long as this sleeps.
    snapshot(customers="(select true from pg_sleep(3))")
    assert outcome("addresses", 1002) == (1001, [(9001, "after.customer:references")])
    assert outcome("staff", 302) == (301, [(9002, "after.boss:references")])
    assert outcome("customers", 701) == (701, [])
    assert records("addresses", ".in")[-2].timestamp < records("customers", ".in")[1].timestamp

    database.run(
        "update customers set credit = 5 where id <= 100",
        "update customers set status = 'paid', credit = -1 where id = 2",
        "update customers set status = 'shipped', credit = 0 where id = 2",
        "update customers set ref = 'c4' where id = 3",
    )
    letters = [(2, "after.credit:min"), (3, "stream.unique")]
    assert outcome("customers", 804) == (802, letters)

    database.run("update customers set ref = 'c3', status = 'shipped' where id = 3")
    letters.append((3, "stream.transitions"))
    assert outcome("customers", 805) == (802, letters)
    snapshot(addresses="false", staff="false")
    assert outcome("customers", 1505) == (1502, letters)
