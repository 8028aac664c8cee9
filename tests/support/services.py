"""The Kafka and the schema registry that a whole test run shares.

Each is found in this order: named by a variable; in a container, where a Docker engine answers;
started from its own jars. The first test that asks starts it, in whichever xdist worker.
"""

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import httpx

from tests.support import brokers, maven
from tests.support.daemons import Daemon, free_port
from tests.support.requirements import Missing, require_broker_allowed, require_program
from tests.support.waiting import wait_until

APICURIO_VERSION = "2.3.1.Final"
APICURIO = f"io.apicurio:apicurio-registry-app:{APICURIO_VERSION}:tar.gz:all"
CONFLUENT_API = "/apis/ccompat/v6"
# Its in-memory database deadlocks on two registrations at once, and one of them is answered 500.
ONE_REQUEST_AT_A_TIME = {"QUARKUS_THREAD_POOL_MAX_THREADS": "1"}

# Held until this process ends: a collected Popen would warn, and a collected container stop.
_started = []


class Run:
    """The folder where a run's processes meet, and the lifeline of the services started in it."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="enforcer-tests-"))
        os.mkfifo(self.folder / "lifeline")
        self._lifeline = os.open(self.folder / "lifeline", os.O_RDWR)

    def close(self):
        os.close(self._lifeline)
        wait_until(self._nothing_is_tethered, "the services to end", timeout=30)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _nothing_is_tethered(self):
        try:
            os.close(os.open(self.folder / "lifeline", os.O_WRONLY | os.O_NONBLOCK))
        except OSError:  # a pipe without readers refuses writers
            return True
        return False


def kafka(run: Path, jvm=brokers.LASTING) -> str:
    require_broker_allowed()
    if named := os.environ.get("KAFKA_BOOTSTRAP_SERVERS"):
        wait_until(lambda: brokers.answers(named), f"KAFKA_BOOTSTRAP_SERVERS={named}", timeout=60)
        return named
    from_jars = partial(kafka_from_jars, jvm=jvm)
    return _once(run, "KAFKA_BOOTSTRAP_SERVERS", _kafka_in_container, from_jars)


def registry(run: Path) -> str:
    require_broker_allowed()
    if named := os.environ.get("SCHEMA_REGISTRY_URL"):
        wait_until(lambda: _registry_answers(named), "SCHEMA_REGISTRY_URL", timeout=60)
        return named
    return _once(run, "SCHEMA_REGISTRY_URL", _registry_in_container, registry_from_jars)


def _once(run, variable, in_container, from_jars) -> str:
    address = run / variable
    with maven.locked(run / f"{variable}.lock"):
        if not address.exists():
            try:
                address.write_text(in_container() if _docker_answers() else from_jars(run))
            except Missing as missing:
                raise Missing(
                    f"{variable} is not set, no Docker engine answers, and {missing}"
                ) from None
        return address.read_text()


def _docker_answers() -> bool:
    import docker

    with suppress(docker.errors.DockerException, OSError):
        return docker.from_env(timeout=5).ping()
    return False


def _lifeline(run: Path):
    return (run / "lifeline").open("rb")


def kafka_from_jars(run: Path, port: int | None = None, jvm=brokers.LASTING) -> str:
    with _lifeline(run) as lifeline:
        broker = brokers.Broker(run / "kafka", port=port, jvm=jvm, lifeline=lifeline)
        _started.append(broker.start())
    return broker.bootstrap


def registry_from_jars(run: Path, port: int | None = None) -> str:
    java = require_program("java")
    [jar] = maven.unpacked(APICURIO).glob("*-runner.jar")
    port = port or free_port()
    url = f"http://127.0.0.1:{port}{CONFLUENT_API}"
    options = ["-Xmx512m", "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
    with _lifeline(run) as lifeline:
        command = [java, brokers.QUICK_START, *options, "-jar", jar]
        env = os.environ | ONE_REQUEST_AT_A_TIME
        daemon = Daemon(command, run / "registry.log", cwd=run, env=env, lifeline=lifeline)
    _started.append(daemon)
    daemon.wait_until(lambda: _registry_answers(url), "Apicurio answers")
    return url


def _registry_answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url.rstrip('/')}/subjects", timeout=10).is_success
    return False


def _kafka_in_container() -> str:
    port = free_port()
    bootstrap = f"127.0.0.1:{port}"
    settings = brokers.SETTINGS | {
        "node.id": 1,
        "controller.quorum.voters": "1@127.0.0.1:9093",
        "listeners": "OUTSIDE://:9092,CONTROLLER://:9093,INSIDE://:9094",
        "advertised.listeners": f"OUTSIDE://{bootstrap},INSIDE://127.0.0.1:9094",
        "listener.security.protocol.map": "OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "INSIDE",
    }
    variables = {f"KAFKA_{name.upper().replace('.', '_')}": str(v) for name, v in settings.items()}
    _run_container(f"apache/kafka:{maven.KAFKA_VERSION}", 9092, port, variables)
    wait_until(lambda: brokers.answers(bootstrap), "Kafka in its container", timeout=120)
    return bootstrap


def _registry_in_container() -> str:
    port = free_port()
    url = f"http://127.0.0.1:{port}{CONFLUENT_API}"
    image = f"apicurio/apicurio-registry-mem:{APICURIO_VERSION}"
    _run_container(image, 8080, port, ONE_REQUEST_AT_A_TIME)
    wait_until(lambda: _registry_answers(url), "Apicurio in its container", timeout=120)
    return url


def _run_container(image: str, inside: int, outside: int, variables: dict[str, str]) -> None:
    from testcontainers.core.container import DockerContainer

    container = DockerContainer(image).with_bind_ports(inside, ("127.0.0.1", outside))
    _started.append(container.with_envs(**variables).start())
    # Not at the session's end: this worker may finish while others still use the container.
    atexit.register(container.stop)
