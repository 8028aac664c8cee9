"""What the demo runs on: the example contract, a registry in memory, and topics of its own."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from wsgiref.types import StartResponse, WSGIEnvironment

from confluent_kafka import KafkaException

import enforcer
from enforcer.contract.files.editing import set_value
from enforcer.errors import EnforcerError
from enforcer.kafka.cluster import TIMEOUT_SECONDS, Cluster
from enforcer.registry.client import NO_SCHEMA, Registry
from enforcer.registry.schemas import RegisteredSchema, Stored
from enforcer.runtime.http import Server, listen_on

CONTRACT = "orders"


class MemoryRegistry(Registry):
    def __init__(self) -> None:
        self._texts: list[str] = []

    def fetch(
        self, ref: int | str, subject: str | None = None, witnesses: Sequence[str] = ()
    ) -> RegisteredSchema | None:
        known = isinstance(ref, int) and 0 < ref <= len(self._texts)
        return replace(RegisteredSchema(self._texts[int(ref) - 1]), id=int(ref)) if known else None

    def lookup(
        self, subject: str, schema: RegisteredSchema, *, deleted: bool = False
    ) -> Stored | None:
        """Every subject holds every schema."""
        return Stored.model_validate(schema.request()) if schema.text in self._texts else None

    def register(self, subject: str, schema: RegisteredSchema) -> int:
        if schema.text not in self._texts:
            self._texts.append(schema.text)
        return self._texts.index(schema.text) + 1

    def serve(self) -> str:
        """Lets the console and other commands read the schemas. Returns the loopback URL."""
        listener = listen_on("127.0.0.1:0")
        Server(listener, self._answer)
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    def _answer(self, request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        schemas = {
            str(number): {"schema": text, "id": number, "version": number}
            for number, text in enumerate(self._texts, 1)
        }
        found: object = None
        match request["REQUEST_METHOD"], request["PATH_INFO"].strip("/").split("/"):
            case "GET", ["schemas", "ids", number] | ["subjects", _, "versions", number]:
                found = schemas.get(number)
            case "GET", ["subjects", _, "versions"]:
                found = list(map(int, schemas))
            case "POST", ["subjects", _]:
                wanted = json.load(request["wsgi.input"]).get("schema")
                found = next((one for one in schemas.values() if one["schema"] == wanted), None)
        respond("200 OK" if found else "404 Not Found", [("Content-Type", "application/json")])
        return [json.dumps(found or {"error_code": NO_SCHEMA, "message": "not found"}).encode()]


def examples() -> Path:
    """A wheel carries the checkout's contracts/ inside the package."""
    package = Path(enforcer.__file__).parent
    return package / "examples" if (package / "examples").is_dir() else package.parent / "contracts"


@contextmanager
def example_contracts(cluster: Cluster | None) -> Iterator[Path]:
    """On a real `cluster` they move under its namespace, and their topics go when we end."""
    if cluster is None:
        yield examples()
        return
    prefix = f"{cluster.settings.namespace}."
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(examples(), folder, dirs_exist_ok=True)
        for file in Path(folder).glob("*/contract.yaml"):
            name = prefix + file.parent.name
            topics = {"ingress": f"{name}.in", "published": name, "partitions": 3}
            file.write_text(set_value(file.read_text(), ("topics",), topics))
        cluster.partition_counts()  # an unreachable broker is told once, here
        try:
            yield Path(folder)
        finally:
            _delete_topics(cluster, prefix)


def _delete_topics(cluster: Cluster, prefix: str) -> None:
    with suppress(EnforcerError, KafkaException, TimeoutError):
        if ours := [topic for topic in cluster.partition_counts() if topic.startswith(prefix)]:
            asked = cluster.admin.delete_topics(ours, request_timeout=TIMEOUT_SECONDS)
            for deletion in asked.values():
                cluster.result(deletion)
