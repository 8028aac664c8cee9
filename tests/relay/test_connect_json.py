"""A table in Connect's JSON through docs/how-to/cdc.md's migrations, with a real relay."""

import json
import re
import shutil
from pathlib import Path

from enforcer.formats.json.connect import from_connect
from tests.relay.test_debezium import agree_to_break
from tests.support import kafka
from tests.support.envelopes import (
    TABLE,
    altered,
    column,
    decimal,
    enum,
    event,
    key,
    key_schema,
    schema_of,
)
from tests.support.shop import Shop

MIGRATED = Path(__file__).parents[1] / "cases" / "cdc" / "json-migrations"


class JsonShop(Shop):
    """The test writes the change events itself."""

    def __init__(self, *arguments):
        super().__init__(None, *arguments)
        self.table = TABLE
        self.deserialize = lambda value, _context: json.loads(value)["payload"]

    def write_contract(self):
        self.file.parent.mkdir(parents=True)
        for name, schema in (("value", schema_of(TABLE)), ("key", key_schema())):
            (self.file.parent / f"{name}.json").write_text(json.dumps(from_connect(schema)))
        (self.folder / "teams.yaml").write_text("shop: {}\n")
        self.file.write_text("enforcer: 1\n")
        self.edit(
            contract=self.name,
            version="1.0.0",
            owner="shop",
            purpose="Every change to the table of orders.",
            tier=2,
            layer="bronze",
            service={"freshness": {"field": "source.ts_ms", "within": "15m"}},
            topics={"ingress": f"{self.topic}.in", "published": self.topic},
            format="json",
            wire="connect",
            cdc="debezium",
            schema="value.json",
            key={"format": "json", "schema": "key.json"},
            fields={
                "after.email": {"mask": "hash"},
                "after.qty": {"min": 1},
                "after.status": {"in": ["placed", "paid"]},
            },
            consumers={"mart": {"team": "shop"}},
        )

    def change(self, id=1, values=(), **migration):
        self.table = altered(self.table, **migration)
        record = kafka.Record(event(self.table, id=id, **dict(values)), key(id), partition=0)
        kafka.produce(self.bootstrap, f"{self.topic}.in", [record])

    def flood(self, count):
        """Each record's schema is spelled differently."""
        docs = (TABLE["id"][0] | {"doc": str(number)} for number in range(count))
        values = [event(altered(id=(one, number))) for number, one in enumerate(docs)]
        records = [kafka.Record(value, key(), partition=0) for value in values]
        kafka.produce(self.bootstrap, f"{self.topic}.in", records)


def test_a_table_through_every_migration(tmp_path, unique, bootstrap, registry_url, start_relay):
    shop = JsonShop(tmp_path / "contracts", unique, bootstrap, registry_url)
    shop.write_contract()
    shop.run("publish", shop.folder)
    shop.commit()
    shop.relay = shop.start(start_relay)
    shop.change()
    assert len(shop.row()["email"]) == 64
    shop.flood(40)
    assert [one["after"]["id"] for _, one in shop.consume(40)] == list(range(40))
    assert "already lists schema" in shop.run("pull", shop.file)

    shop.change(phone=(column("string", True), "5"))
    assert "enforcer pull" in shop.halts_on("schema.unlisted", "after.phone")
    assert "after.phone is new and looks personal" in shop.run("pull", shop.file, "--bump")
    shop.merge()
    assert shop.row()["phone"] == "5"

    shop.change(2, {"status": "lost"}, status=(enum("placed,paid,lost"), "paid"))
    shop.change(note=None)
    assert "note" not in shop.row(warnings="schema.dropped")
    letter = json.loads(shop.run("dlq", "show", shop.file, "--format", "jsonl"))
    assert letter["rules"] == ["after.status:in"]
    shop.run("pull", shop.file, "--schema-id", letter["schema_id"], status=1)
    assert "lost" in shop.file.read_text()
    assert "from mart" in shop.run("pull", shop.file, "--bump", status=1)
    shop.accept()
    shop.merge()

    shop.change(qty="amount")
    assert "amount in its place" in shop.halts_on("schema.meaning", "after.qty")
    assert "no field after.qty" in shop.run("pull", shop.file, status=1)
    shop.file.write_text(shop.file.read_text().replace("after.qty", "after.amount"))
    assert "from mart" in shop.run("bump", shop.file)
    shop.accept()
    shop.merge()
    assert shop.row()["amount"] == 2

    shop.change(total=(decimal(4), "AXMY"), line=(column("int64"), 5_000_000_000))
    shop.halts_on("schema.forward", "after.line")
    agree_to_break(shop, "total and line are wider")
    assert shop.row()["line"] == 5_000_000_000

    assert "--reencode" in shop.run("dlq", "replay", shop.file, status=1)
    shop.consume(0)
    shop.run("dlq", "replay", shop.file, "--reencode", "--set", "after.amount=after.qty")
    assert shop.row()["total"] == "AXMY"  # 9.50, in the new scale
    shop.relay.wait_until(
        lambda: re.search(r"[0-9a-f]{32}.* value.json", shop.run("usage", shop.folder)),
        "a writer",
        timeout=60,
    )


def test_pull_brings_a_released_draft_up_to_date(tmp_path, unique, bootstrap, registry_url):
    """Debezium wrote these records, each after a migration of its table."""
    shop = Shop(None, tmp_path / "contracts", unique, bootstrap, registry_url)
    shutil.copytree(MIGRATED / "contracts", shop.folder)
    files = {
        one.parent.name.removeprefix("js_public_"): one for one in shop.folder.glob("*/*.yaml")
    }
    for table, shop.file in files.items():
        topic = f"{unique}.{table}"
        shop.edit(topics={"ingress": f"{topic}.in", "published": topic})
        written = json.loads((MIGRATED / f"{table}.jsonl").read_text())
        kafka.create_topics(bootstrap, topic)
        record = kafka.Record(written["value"].encode(), written["key"].encode())
        kafka.produce(bootstrap, topic, [record])
    shop.commit()
    assert "1.0.0 -> 1.1.0" in shop.run("pull", files["customers"], "--bump")
    assert "from warehouse" in shop.run("pull", files["shipments"], "--bump", status=1)
    assert "--break" in shop.run("pull", files["order_items"], "--bump", status=1)
    assert "1.0.0 -> 2.0.0" in shop.run("bump", files["order_items"], "--break", "A finer unit.")
    assert shop.run("audit", shop.folder).count("1 judged, 1 conforming") == 3
