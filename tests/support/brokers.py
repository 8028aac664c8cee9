"""Apache Kafka from its own jars, on loopback: one node, three, or one with TLS, SCRAM and ACLs.

Each is a context manager that starts on entry and is killed on exit.
"""

import base64
import logging
import shutil
import subprocess
import uuid
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from tests.support import maven
from tests.support.daemons import Daemon, free_port, listening
from tests.support.requirements import require_broker_allowed, require_program
from tests.support.waiting import wait_until

JARS = (f"org.apache.kafka:kafka_2.13:{maven.KAFKA_VERSION}", maven.SIMPLE_LOGGER)
JVM = ("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",)
QUICK_START = "-XX:TieredStopAtLevel=1"
# The optimising compiler costs more than it saves in a broker that serves one test.
BRIEF = ("-Xmx1g", "-XX:+UseSerialGC", QUICK_START)
# Kafka's own choice of collector. The serial one's full pauses would pass for a client's latency.
LASTING = ("-Xms1g", "-Xmx2g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20")

SETTINGS = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "auto.create.topics.enable": "false",
    # Thousands of test partitions would each reserve 20 MB of index.
    "log.index.size.max.bytes": 262_144,
    # Tests write old timestamps, and retention must not delete those records under them.
    "log.retention.check.interval.ms": 86_400_000,
    # These only shorten fault tests.
    "group.min.session.timeout.ms": 1000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
}

SILENT = logging.getLogger("tests.silent")
SILENT.disabled = True


def new_cluster_id() -> str:
    # Starts with a letter: the storage tool would take a leading dash for an option.
    return base64.urlsafe_b64encode(b"\x10" + uuid.uuid4().bytes[1:]).decode().rstrip("=")


def answers(bootstrap: str, brokers: int = 1) -> bool:
    admin = AdminClient({"bootstrap.servers": bootstrap}, logger=SILENT)
    try:
        return len(admin.list_topics(timeout=2).brokers) >= brokers
    except KafkaException:
        return False


class Broker:
    """One KRaft node. Its data and ports survive `stop()` and `kill()`."""

    def __init__(
        self, folder: Path, settings=None, *, node=1, port=None, jvm=BRIEF, lifeline=subprocess.PIPE
    ):
        self.folder = folder
        self.node = node
        self.port, self.controller_port = port or free_port(), free_port()
        self.bootstrap = f"127.0.0.1:{self.port}"
        self.voter = f"{node}@127.0.0.1:{self.controller_port}"
        self.cluster_id = new_cluster_id()
        self.format_options = []
        self.settings = {
            **SETTINGS,
            "node.id": node,
            "log.dirs": "data",
            "controller.quorum.voters": self.voter,
            "listeners": f"PLAINTEXT://{self.bootstrap},CONTROLLER://127.0.0.1:{self.controller_port}",
            **(settings or {}),
        }
        self.daemon = None
        self.classpath = None  # with a test's own plugins
        self.niceness = 0
        self._jvm = jvm
        self._lifeline = lifeline
        folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.launch()
        self.wait_until_ready()
        return self

    def launch(self):
        require_broker_allowed()
        java = [require_program("java"), *JVM, *self._classes()]
        lines = [f"{name}={value}\n" for name, value in self.settings.items()]
        (self.folder / "server.properties").write_text("".join(lines))
        if not (self.folder / "data").exists():
            tool = [*java, QUICK_START, "kafka.tools.StorageTool", "format"]
            options = ["-t", self.cluster_id, "-c", "server.properties", *self.format_options]
            done = subprocess.run(
                [*tool, *options], cwd=self.folder, capture_output=True, text=True, timeout=120
            )
            assert done.returncode == 0, done.stdout + done.stderr
        self.daemon = Daemon(
            ["nice", "-n", self.niceness, *java, *self._jvm, "kafka.Kafka", "server.properties"],
            self.folder / "broker.log",
            cwd=self.folder,
            lifeline=self._lifeline,
        )

    def _classes(self) -> list[str]:
        if self.classpath:
            return ["-cp", self.classpath]
        return [f"-XX:SharedArchiveFile={_class_archive()}", "-cp", maven.classpath(*JARS)]

    def wait_until_ready(self, brokers=1):
        self.daemon.wait_until(
            lambda: listening(self.port) and answers(self.bootstrap, brokers), "Kafka answers"
        )

    def stop(self):
        self.daemon.terminate()

    def kill(self):
        if self.daemon:
            self.daemon.kill()


def _class_archive() -> Path:
    """The classes that a broker loads, ready to be mapped. That halves the work of each start."""
    jars, java = maven.classpath(*JARS), Path(require_program("java")).resolve()

    def record(folder: Path) -> None:
        recording = f"-XX:ArchiveClassesAtExit={folder / 'broker.jsa'}"
        broker = Broker(folder / "broker", jvm=(*BRIEF, recording))
        broker.classpath = jars
        with broker:
            broker.stop()
        shutil.rmtree(broker.folder)

    return maven.cached("classes", f"{java} {java.stat().st_mtime} {jars}", record) / "broker.jsa"


class ThreeNodes:
    """Replicates every topic three times, so any one of `.nodes` may stop."""

    def __init__(self, folder: Path, settings=None):
        replicated = {
            "default.replication.factor": 3,
            "min.insync.replicas": 2,
            "offsets.topic.replication.factor": 3,
            "transaction.state.log.replication.factor": 3,
            "transaction.state.log.min.isr": 2,
            **(settings or {}),
        }
        self.nodes = [Broker(folder / f"node-{n}", replicated, node=n) for n in (1, 2, 3)]
        self.bootstrap = ",".join(node.bootstrap for node in self.nodes)
        for node in self.nodes:
            node.cluster_id = self.nodes[0].cluster_id
            node.settings["controller.quorum.voters"] = ",".join(n.voter for n in self.nodes)

    def __enter__(self):
        try:
            for node in self.nodes:
                node.launch()
            for node in self.nodes:
                node.wait_until_ready(brokers=3)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.kill()


class SecuredBroker(Broker):
    """`.bootstrap` is the super user's door; `.client(user)` goes through TLS, SCRAM and ACLs."""

    def __init__(self, folder: Path, settings=None, *, users=("relay",)):
        super().__init__(folder, settings)
        self.secure_bootstrap = f"127.0.0.1:{free_port()}"
        self.ca = folder / "certificate.pem"
        key = folder / "key.pem"
        request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=127.0.0.1"
        request += " -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(
            [require_program("openssl"), *request.split(), "-keyout", key, "-out", self.ca],
            check=True,
            capture_output=True,
        )
        (folder / "server.pem").write_text(key.read_text() + self.ca.read_text())
        for user in users:
            credential = f"SCRAM-SHA-256=[name={user},password={self.password(user)}]"
            self.format_options += ["--add-scram", credential]
        self.settings |= {
            "listeners": f"SASL_SSL://{self.secure_bootstrap},{self.settings['listeners']}",
            "listener.security.protocol.map": (
                "SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"
            ),
            "sasl.enabled.mechanisms": "SCRAM-SHA-256",
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "server.pem",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }

    @staticmethod
    def password(user: str) -> str:
        return f"{user}-test-password"

    def client(self, user: str) -> dict[str, str]:
        """librdkafka properties for `secure_bootstrap`."""
        return {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self.ca),
            "sasl.mechanism": "SCRAM-SHA-256",
            "sasl.username": user,
            "sasl.password": self.password(user),
        }

    def allow(self, user, operation, resource, name, *, prefixed=False):
        """For example `allow("relay", "READ", "TOPIC", "orders.in")`; the cluster is "BROKER"."""
        self._bind(AclPermissionType.ALLOW, user, operation, resource, name, prefixed)

    def deny(self, user, operation, resource, name, *, prefixed=False):
        self._bind(AclPermissionType.DENY, user, operation, resource, name, prefixed)

    def _bind(self, permission, user, operation, resource, name, prefixed):
        pattern = ResourcePatternType.PREFIXED if prefixed else ResourcePatternType.LITERAL
        parts = (ResourceType[resource], name, pattern, f"User:{user}", "*")
        parts += (AclOperation[operation], permission)
        admin = AdminClient({"bootstrap.servers": self.bootstrap})
        for created in admin.create_acls([AclBinding(*parts)]).values():
            created.result(60)
        wait_until(lambda: admin.describe_acls(AclBindingFilter(*parts)).result(60), "the ACL")
