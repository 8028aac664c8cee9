"""A contract's topics with dead letters on them, staged without waiting for a relay."""

import json
import time

from enforcer.journal.names import ensure_own_topics
from enforcer.judge.dead_letter import DeadLetters
from enforcer.judge.validation import load_checked_contract
from enforcer.kafka.topics import message_limit
from enforcer.ops.offline import OfflineJudge
from enforcer.registry.client import Registry
from tests.support import kafka, orders
from tests.support.processes import invoke
from tests.support.site import Site

WITH_CHF = {"currency": {"in": ["USD", "EUR", "GBP", "INR", "CHF"]}}


class Incident:
    def __init__(self, site: Site, partitions: int = 2, ingress_config=None, registers=True):
        self.site = site
        bootstrap = site.bootstrap
        kafka.create_topics(bootstrap, site.ingress, partitions=partitions, config=ingress_config)
        kafka.create_topics(bootstrap, site.published, site.dead_letter, partitions=partitions)
        ensure_own_topics(site.cluster)
        self.schema_id = registers and orders.register(site.registry, f"{site.ingress}-value")
        self.flags = ("--bootstrap", bootstrap, "--namespace", site.namespace)
        self.flags += ("--registry", site.registry)
        self.start = int(time.time() * 1000) - 60_000
        self._settled = dict.fromkeys(range(partitions), 0)

    def record(self, key, *, partition=0, headers=None, at=None, **changes) -> kafka.Record:
        value = orders.framed(orders.order(**changes), self.schema_id)
        return kafka.Record(value, key, headers, partition, at or self.start)

    def franc(self, key, **options) -> kafka.Record:
        """Breaks currency:in until `mend` is called."""
        return self.record(key, currency="CHF", **options)

    def mend(self):
        self.site.edit(version="1.1.0", fields=WITH_CHF)

    def replace_ingress(self):
        kafka.delete_topics(self.site.bootstrap, self.site.ingress)
        kafka.create_topics(self.site.bootstrap, self.site.ingress, partitions=len(self._settled))
        self._settled = dict.fromkeys(self._settled, 0)

    def arrive(self, *records):
        kafka.produce(self.site.bootstrap, self.site.ingress, records)

    def settle(self, *records, room=None, also_broken=None, with_id=True):
        """Adds the records to ingress, then does a relay's work on all that waits there."""
        self.arrive(*records)
        site, contract = self.site, load_checked_contract(self.site.file)
        offline, writer = OfflineJudge(contract, Registry(site.registry)), DeadLetters(contract)
        published, dead = [], []
        topic_id = site.cluster.topic_ids([site.ingress]).get(site.ingress) if with_id else None

        def fits(_key, value, _headers):
            return len(value or b"") <= (room or message_limit(None))

        for record in self.ingress():
            value, key, headers, partition, stamp, offset = record
            if offset < self._settled[partition]:
                continue
            self._settled[partition] = offset + 1
            ruling = offline.rule(value, key, headers or [], stamp)
            if also_broken:
                found = offline.judge.violation(also_broken, "", "no repeat", "a repeat")
                ruling = offline.judge.amend(ruling, [found], key, stamp)
            if ruling.action in ("forward", "warn"):
                published.append(record._replace(headers=None))
            else:
                place = (site.ingress, partition, offset, stamp)
                key, value, headers = writer.write(
                    ruling, key, value, headers, *place, fits, topic_id
                )
                dead.append(kafka.Record(value, key, headers, partition))
        for topic, outputs in ((site.published, published), (site.dead_letter, dead)):
            if outputs:
                kafka.produce(site.bootstrap, topic, outputs)
        kafka.commit_offsets(site.bootstrap, f"{site.namespace}.relay", site.ingress, self._settled)

    def ingress(self, **options) -> list[kafka.Record]:
        return kafka.read_all(self.site.bootstrap, self.site.ingress, **options)

    def replayed(self, **options) -> list[kafka.Record]:
        return [record for record in self.ingress(**options) if record.header("enforcer.replay")]

    def dlq(self, command, *arguments):
        return invoke("dlq", command, self.site.file, *self.flags, *arguments)

    def report(self, command, *arguments, status: int) -> dict:
        result = self.dlq(command, *arguments, "--format", "json")
        assert result.exit_code == status, result.output
        return json.loads(result.stdout)
