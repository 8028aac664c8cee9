"""A real PostgreSQL, and Debezium in a real Kafka Connect, both on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support import brokers, maven
from tests.support.daemons import Daemon, free_port
from tests.support.requirements import Missing, require_program
from tests.support.services import APICURIO_VERSION, CONFLUENT_API

RUNTIME = f"org.apache.kafka:connect-runtime:{maven.KAFKA_VERSION}"
DEBEZIUM = "io.debezium:debezium-connector-postgres:3.7.1.Final"
CONVERTER = f"io.apicurio:apicurio-registry-utils-converter:{APICURIO_VERSION}"
# The worker's own copies must win over a plugin's.
_PROVIDED = ("connect-api", "kafka-clients", "slf4j-api", "jakarta.ws", "lz4", "snappy", "zstd")
INGRESS_ROUTE = {
    "transforms": "in",
    "transforms.in.type": "org.apache.kafka.connect.transforms.RegexRouter",
    "transforms.in.regex": r"(.*\.public\..*)",
    "transforms.in.replacement": "$1.in",
}


def _postgres_programs() -> Path:
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    if debian := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        return debian[-1].parent
    raise Missing("initdb is not on PATH: install PostgreSQL, 14 or later")


class Postgres:
    def __init__(self, log: Path):
        self._programs, self._log = _postgres_programs(), log
        self.port = free_port()

    def __enter__(self):
        # Not under pytest's folder, which only its owner may enter.
        self._folder = Path(tempfile.mkdtemp(prefix="enforcer-postgres-"))
        user = []
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            os.chown(self._folder, 65534, 65534)
            user = [require_program("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"]
        data = ("-D", self._folder)
        initdb = [*user, self._programs / "initdb", *data, "-U", "shop", "-A", "trust", "--no-sync"]
        subprocess.run([*initdb, "-E", "UTF8"], check=True, capture_output=True, cwd="/")
        settings = {"wal_level": "logical", "listen_addresses": "127.0.0.1", "port": self.port}
        settings |= {"unix_socket_directories": "", "fsync": "off", "shared_buffers": "16MB"}
        options = [f"--{name}={value}" for name, value in settings.items()]
        command = [*user, self._programs / "postgres", *data, *options]
        self._daemon = Daemon(command, self._log, cwd="/")
        self._daemon.wait_until(lambda: not self._psql("select 1").returncode, "PostgreSQL answers")
        return self

    def __exit__(self, *_):
        self._daemon.process.send_signal(3)  # its backends have process groups of their own
        self._daemon.wait()
        self._daemon.kill()
        shutil.rmtree(self._folder, ignore_errors=True)

    def run(self, *statements: str) -> str:
        """Each in a transaction of its own. Returns the rows as text."""
        done = self._psql(*statements)
        assert not done.returncode, done.stderr
        return done.stdout.strip()

    def _psql(self, *statements):
        server = ("-h", "127.0.0.1", "-p", str(self.port), "-U", "shop", "-d", "postgres")
        commands = [f"--command={statement}" for statement in statements]
        command = [self._programs / "psql", "-XAt", "-v", "ON_ERROR_STOP=1", *server, *commands]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)


class Connect(Daemon):
    """One worker. Each connector is named after the prefix of its topics."""

    def __init__(self, folder: Path, bootstrap: str, registry: str):
        if not registry.endswith(CONFLUENT_API):
            raise Missing("Connect's converter needs the registry to be Apicurio")
        self.bootstrap, self.registry = bootstrap, registry
        self._registry = registry.removesuffix(CONFLUENT_API)
        self._url = f"http://127.0.0.1:{free_port()}"
        plugin = folder / "plugins" / "debezium"
        plugin.mkdir(parents=True)
        unused = ("io.apicurio:apicurio-registry-serdes-jsonschema-serde", "org.apache.kafka:*")
        converter = _jars(maven.classpath(CONVERTER, without=unused))
        ours = [jar for jar in converter if jar.name.startswith(("apicurio", "avro", "commons"))]
        for name, jar in {jar.name: jar for jar in _jars(maven.classpath(DEBEZIUM)) + ours}.items():
            if not name.startswith(_PROVIDED):
                (plugin / name).symlink_to(jar)
        settings = {
            "bootstrap.servers": bootstrap,
            "listeners": self._url,
            "plugin.path": plugin.parent,
            "plugin.discovery": "hybrid_warn",
            "key.converter": "org.apache.kafka.connect.json.JsonConverter",
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
            "offset.storage.file.filename": folder / "offsets",
            "offset.flush.interval.ms": 200,
        }
        worker = folder / "worker.properties"
        worker.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        command = [
            *(require_program("java"), brokers.QUICK_START, "-XX:+UseSerialGC", "-Xmx500m"),
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            *("-cp", maven.classpath(RUNTIME, maven.SIMPLE_LOGGER)),
            *("org.apache.kafka.connect.cli.ConnectStandalone", worker),
        ]
        super().__init__(command, folder / "connect.log", cwd=folder)

    def capture(self, database: Postgres, prefix: str, *, avro=True, **more: str) -> None:
        """Starts the connector, or restarts it with other settings, and waits until it streams.

        Without `avro` it has Connect's default converter, which writes JSON in an envelope.
        """
        settings = {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": "127.0.0.1",
            "database.port": str(database.port),
            "database.user": "shop",
            "database.dbname": "postgres",
            "plugin.name": "pgoutput",
            "topic.prefix": prefix,
            "skipped.operations": "none",
            "poll.interval.ms": "50",
            "status.update.interval.ms": "200",
            "schema.name.adjustment.mode": "avro",
            "topic.creation.default.replication.factor": "1",
            "topic.creation.default.partitions": "1",
        }
        for converter in ("key.converter", "value.converter") if avro else ():
            settings |= {
                converter: "io.apicurio.registry.utils.converter.AvroConverter",
                f"{converter}.apicurio.registry.url": f"{self._registry}/apis/registry/v2",
                f"{converter}.apicurio.registry.auto-register": "true",
                f"{converter}.apicurio.registry.headers.enabled": "false",
                f"{converter}.apicurio.registry.as-confluent": "true",
                f"{converter}.apicurio.registry.use-id": "contentId",
            }
        self.wait_until(self._answers, "Connect answers", timeout=240)
        streamer = "select pid from pg_stat_replication where state in ('catchup', 'streaming')"
        before = database.run(streamer)
        url = f"{self._url}/connectors/{prefix}/config"
        answer = httpx.put(url, json=settings | more, timeout=120)
        assert answer.is_success, answer.text
        self.wait_until(lambda: database.run(streamer) not in ("", before), "Debezium streams")

    def release(self, prefix: str) -> None:
        """Stops that connector, if there is one."""
        with suppress(httpx.TransportError):
            httpx.delete(f"{self._url}/connectors/{prefix}", timeout=120)

    def _answers(self) -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{self._url}/health", timeout=20).is_success
        return False


def _jars(classpath: str) -> list[Path]:
    return sorted(Path(classpath).parent.glob("*.jar"))
