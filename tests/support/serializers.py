"""Apicurio's and AWS Glue's own Java serializers and deserializers, for JSON and Protobuf."""

import json
import subprocess
import threading
from base64 import b64decode, b64encode
from contextlib import contextmanager
from pathlib import Path

from moto.core.request import Request
from moto.glue.responses import GlueResponse

from tests.support import maven
from tests.support.brokers import QUICK_START
from tests.support.requirements import require_program
from tests.support.stub_registry import StubRegistry

SOURCE = Path(__file__).parents[1] / "wire" / "serializers" / "SerializeEach.java"
ANSWER_SECONDS = 120
JACKSON = "com.fasterxml.jackson.core:jackson-core:2.18.1"  # Maven picks too old a one
JARS = {
    "apicurio2": (
        "io.apicurio:apicurio-registry-serdes-protobuf-serde:2.6.13.Final",
        "io.apicurio:apicurio-registry-serdes-jsonschema-serde:2.6.13.Final",
        JACKSON,
    ),
    "apicurio3": (
        "io.apicurio:apicurio-registry-protobuf-serde-kafka:3.1.7",
        "io.apicurio:apicurio-registry-jsonschema-serde-kafka:3.1.7",
    ),
    "glue": ("software.amazon.glue:schema-registry-serde:1.1.25", JACKSON),
}


class Java:
    """One process with one maker's jars. See SerializeEach.java for what it takes."""

    def __init__(self, maker: str):
        classes = maven.compiled([SOURCE], *JARS[maker])
        command = [require_program("java"), QUICK_START, "-cp", classes, "SerializeEach"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, text=True, **pipes)

    def ask(self, **request) -> dict:
        watchdog = threading.Timer(ANSWER_SECONDS, self._process.kill)
        watchdog.start()
        try:
            line = json.dumps(request, default=lambda data: b64encode(data).decode())
            print(line, file=self._process.stdin, flush=True)
            answer = json.loads(self._process.stdout.readline())
        finally:
            watchdog.cancel()
        assert "error" not in answer, answer
        if "data" in answer:
            answer["headers"] = [(name, b64decode(data)) for name, data in answer["headers"]]
        return answer | {key: b64decode(answer[key]) for key in answer.keys() & {"data", "message"}}

    def close(self):
        self._process.kill()
        self._process.communicate()


@contextmanager
def glue_on_loopback():
    """Serves moto's Glue over HTTP, for other processes too."""
    turn = threading.Lock()

    def answer(request):
        headers = dict(request.headers)
        call = Request.from_values(method="POST", headers=headers, data=request.body)
        with turn:
            status, _, body = GlueResponse.dispatch(call, server.url, headers)
        request.reply(status, body.encode() if isinstance(body, str) else body)

    with StubRegistry() as server:
        server.override = answer
        yield server
