"""A contract with `key.order: strict`, a real relay on it, and events that are easy to name."""

import json
from io import BytesIO

import fastavro
import yaml

from tests.support import kafka, orders
from tests.support.incident import Incident
from tests.support.waiting import wait_until

STRICT = {"order": "strict"}
MASK_KEY = "0123456789abcdef" * 2
IN_EUROS = ("--set", 'currency="EUR"')
WHY = ("--why", "a test order")


class StrictLine(Incident):
    """An event is named by its key and a number, as `a1`. `a1!` is in francs, and `a1~` is null."""

    def __init__(self, site, start_relay, partitions=1, **clauses):
        site.edit(**{"key": STRICT} | clauses)
        super().__init__(site, partitions)
        self._start_relay = start_relay

    def run(self, *flags, **options):
        site = self.site
        options = {"bootstrap": site.bootstrap, "registry": site.registry} | options
        options.setdefault("env", {"ENFORCER_MASK_KEY": MASK_KEY})
        flags = flags or ("--role", "relay")
        self.relay = self._start_relay(site.directory, *flags, namespace=site.namespace, **options)
        return self.relay.wait_until_ready()

    def event(self, name, **changes) -> kafka.Record:
        changes = {"currency": "CHF"} | changes if "!" in name else changes
        value = orders.framed(orders.order(**changes), self.schema_id)
        headers = [("name", name.rstrip("!~").encode())]
        key = name.rstrip("0123456789!~").encode()
        return kafka.Record(None if "~" in name else value, key, headers)

    def write(self, names):
        """Returns once the relay has judged them."""
        self.arrive(*map(self.event, names.split()))
        self.judged()

    def judged(self):
        site = self.site
        ends = {record.partition: record.offset + 1 for record in self.ingress()}

        def done():
            at = kafka.committed(site.bootstrap, f"{site.namespace}.relay", site.ingress)
            return all(at.get(partition, 0) >= end for partition, end in ends.items())

        wait_until(done, "the relay to judge all of ingress")

    def reload(self, **clauses):
        self.site.edit(**clauses)
        labels = {"version": clauses["version"]}
        wait_until(lambda: self.relay.metric("enforcer_contract_info", **labels), "the reload")

    def break_to(self, schema):
        site = self.site
        (site.file.parent / "orders.avsc").write_text(json.dumps(schema))
        consumers = yaml.safe_load(site.file.read_text())["consumers"]
        site.edit(
            version="2.0.0",
            breaking={"version": "2.0.0", "why": "more decimals"},
            consumers={name: one | {"accepts": "2.0.0"} for name, one in consumers.items()},
        )
        site.publish()
        self.reload(version="2.0.0")

    def orders(self) -> list[dict]:
        records = kafka.read_all(self.site.bootstrap, self.site.published)
        return [fastavro.schemaless_reader(BytesIO(r.value[5:]), orders.schema()) for r in records]

    def rows(self) -> dict[bytes, bytes]:
        """What compaction would leave of the topic of waiting keys."""
        records = kafka.read_all(self.site.bootstrap, f"{self.site.namespace}.waiting")
        return {key: value for key, value in {r.key: r.value for r in records}.items() if value}

    def published(self, topic=None) -> str:
        records = kafka.read_all(self.site.bootstrap, topic or self.site.published)
        return " ".join(record.header("name") for record in records)

    def letters(self) -> list[tuple[str, dict]]:
        records = kafka.read_all(self.site.bootstrap, self.site.dead_letter)
        return [(one.header("name"), json.loads(one.header("enforcer.report"))) for one in records]
