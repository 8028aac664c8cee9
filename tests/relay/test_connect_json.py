"""A table in Connect's JSON through docs/how-to/cdc.md's migrations, with a real relay."""

import json
import re

from enforcer.formats.json.connect import from_connect
from tests.relay.test_debezium import Shop, agree_to_break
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


class JsonShop(Shop):
    """The test writes the change events itself."""

    table = TABLE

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

    def _payload(self, value, _context):
        return json.loads(value)["payload"]


def test_a_table_through_every_migration(tmp_path, unique, bootstrap, registry_url, start_relay):
    shop = JsonShop(None, tmp_path / "contracts", unique, bootstrap, registry_url)
    shop._deserialize = shop._payload
    shop.write_contract()
    shop.run("publish", shop.folder)
    shop.commit()
    shop.relay = start_relay(
        shop.folder,
        bootstrap=bootstrap,
        namespace=f"{unique}-own",
        env={"ENFORCER_MASK_KEY": "a secret of some length"},
    ).wait_until_ready()
    shop.change()
    assert len(shop.row()["email"]) == 64
    assert "already lists schema" in shop.run("pull", shop.file)

    shop.change(phone=(column("string", True), "5"))
    assert "enforcer pull" in shop.halts_on("schema.unlisted", "after.phone")
    assert "after.phone is new and looks personal" in shop.run("pull", shop.file, "--bump")
    shop.merge()
    assert shop.row()["phone"] == "5"

    shop.change(note=None)
    assert "note" not in shop.row(warnings="schema.dropped")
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

    shop.change(
        2, status=(enum("placed,paid,lost"), "lost")
    )  # a dead letter, from before the break
    shop.change(values={"status": "paid"})
    shop.row()
    [letter] = json.loads(shop.run("dlq", "show", shop.file, "--format", "json"))["letters"]
    assert letter["rules"] == ["after.status:in"]
    shop.run("pull", shop.file, "--schema-id", letter["schema_id"], "--bump", status=1)
    assert "lost" in shop.file.read_text()
    shop.accept()
    shop.merge()

    shop.change(total=(decimal(4), "AXMY"), line=(column("int64"), 5_000_000_000))
    shop.halts_on("schema.forward", "after.line")
    agree_to_break(shop, "total and line are wider")
    assert shop.row()["line"] == 5_000_000_000

    said = shop.run("dlq", "replay", shop.file, status=1)
    shop.consume(0)
    print(said)
    shop.run("dlq", "replay", shop.file, "--set", "after.line=after.line")
    assert shop.row()["total"] == "AXMY"  # 9.50, in the new scale
    shop.relay.wait_until(
        lambda: re.search(r"[0-9a-f]{32}", shop.run("usage", shop.folder)), "a writer", timeout=60
    )
