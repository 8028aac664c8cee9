"""A namespace on a real broker, to which the test reports as a relay would."""

import json
import threading
from contextlib import contextmanager

from confluent_kafka import TopicPartition
from prometheus_client import CollectorRegistry

from enforcer.clock import now_ms
from enforcer.journal.names import Names, ensure_own_topics
from enforcer.kafka.cluster import Cluster
from enforcer.monitor.service import Monitor
from enforcer.ops.dlq.upkeep import Upkeep
from enforcer.settings import Settings
from tests.support.events import catalog_in, event, position
from tests.support.kafka import produce
from tests.support.processes import invoke
from tests.support.waiting import wait_until


class Site:
    def __init__(self, bootstrap, namespace, folder, teams, **settings):
        self.bootstrap, self.namespace = bootstrap, namespace
        self.contracts, self.state = folder / "contracts", folder / "state"
        self.catalog = catalog_in(self.contracts, teams)
        self.cluster = Cluster(Settings(bootstrap, namespace, state_dir=self.state, **settings))
        self.names = Names(namespace)
        ensure_own_topics(self.cluster)

    def report(self, *tallies, positions=None):
        now = now_ms()
        written = event(now, *tallies, positions=positions or [position(now)]).encode()
        produce(self.bootstrap, self.names.events, [written])

    @contextmanager
    def monitor(self, catalog=None):
        stop, metrics = threading.Event(), CollectorRegistry()
        monitor = Monitor(
            self.cluster,
            lambda: catalog or self.catalog,
            metrics,
            lambda: Upkeep(self.cluster).round,
        )
        thread = threading.Thread(target=monitor.run, args=[stop], daemon=True)
        thread.start()
        try:
            wait_until(lambda: metrics.get_sample_value("enforcer_monitor_active"), "a monitor")
            yield metrics
        finally:
            stop.set()
            thread.join(90)
        assert not thread.is_alive()

    def expire_events(self):
        [(_, end)] = self.cluster.watermarks(self.names.events).values()
        deleting = self.cluster.admin.delete_records([TopicPartition(self.names.events, 0, end)])
        for deletion in deleting.values():
            deletion.result(60)

    def cli(self, *words):
        flags = ["--bootstrap", self.bootstrap, "--namespace", self.namespace]
        return invoke(*words, *flags, "--state-dir", self.state)

    def ask(self, *words):
        return json.loads(self.cli(*words, "--format", "json").stdout)
