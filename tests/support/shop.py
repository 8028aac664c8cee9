"""A topic of orders under a contract in a git checkout, for tests that tell a whole story."""

import subprocess

import yaml
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from enforcer.contract.loading import load_contract
from enforcer.journal.accepted import read_accepted
from enforcer.kafka.cluster import Cluster
from enforcer.ops.resume import halts_of
from enforcer.settings import Settings
from tests.support import kafka
from tests.support.processes import invoke


class Shop:
    """The database, the checkout of contracts that the relay watches, and a stock consumer."""

    def __init__(self, database, folder, prefix, bootstrap, registry):
        self.database, self.folder, self.bootstrap = database, folder, bootstrap
        self.topic, self.name = f"{prefix}.public.orders", f"{prefix}_public_orders"
        self.file = folder / self.name / "contract.yaml"
        self.cluster = Cluster(Settings(bootstrap=bootstrap, namespace=f"{prefix}-own"))
        self._settings = {
            "ENFORCER_BOOTSTRAP": bootstrap,
            "ENFORCER_REGISTRY": registry,
            "ENFORCER_NAMESPACE": f"{prefix}-own",
            "ENFORCER_MASK_KEY": "a secret of some length",
        }
        self.deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry}))
        self.registry, self.relay, self.read = registry, None, 0

    def start(self, start_relay):
        return start_relay(
            self.folder,
            bootstrap=self.bootstrap,
            registry=self.registry,
            namespace=self._settings["ENFORCER_NAMESPACE"],
            env={"ENFORCER_MASK_KEY": self._settings["ENFORCER_MASK_KEY"]},
        ).wait_until_ready()

    def run(self, *arguments, status=0) -> str:
        result = invoke(*arguments, env=self._settings)
        assert result.exit_code in ((0, 1) if status is None else (status,)), result.output
        return result.output

    def edit(self, change=None, **clauses):
        document = yaml.safe_load(self.file.read_text()) | clauses
        if change:
            change(document)
        self.file.write_text(yaml.safe_dump(document, sort_keys=False))

    def accept(self):
        self.edit(lambda c: c["consumers"]["mart"].update(accepts=c["version"]))

    def merge(self):
        """Passes the gate, commits, and waits until the relay runs the contract."""
        for gate in (["lint"], ["verify"], ["diff", "--against", "HEAD"]):
            self.run(*gate, self.folder)
        self.commit()
        digest = load_contract(self.file).digest
        self.relay.wait_until(
            lambda: any(one.digest == digest for one in read_accepted(self.cluster).values()),
            "the contract to be in force",
            timeout=60,
        )

    def commit(self):
        author = "-c user.name=test -c user.email=test@example.com"
        for command in ("init -q", "add .", f"{author} commit -q --allow-empty -m change"):
            subprocess.run(["git", "-C", self.folder, *command.split()], check=True)

    def consume(self, count=1):
        """The next records as (warnings, event), which must be all that there are."""
        records = kafka.read_all(self.bootstrap, self.topic, at_least=self.read + count)
        records, self.read = records[self.read :], len(records)
        assert len(records) == count
        context = SerializationContext(self.topic, MessageField.VALUE)
        return [
            (r.header("enforcer.warnings"), self.deserialize(r.value, context)) for r in records
        ]

    def row(self, warnings=None):
        [(warned, event)] = self.consume()
        assert warned == warnings
        return event["after"]

    def halts_on(self, rule, path) -> str:
        """Waits for the halt, shows that nothing slipped past, and gives what `audit` says."""
        contract = load_contract(self.file)

        def halted():
            halts = halts_of(self.cluster, contract).values()
            return [halt.halted.rule for halt in halts if halt.halted.path == path]

        assert self.relay.wait_until(halted, f"a halt at {path}", timeout=60) == [rule]
        self.consume(0)
        said = self.run("audit", self.name, "--limit", 1, status=1)
        assert f"{rule}: 1 (100.00%), halt" in said
        assert f": {path}: expected" in said
        return said
