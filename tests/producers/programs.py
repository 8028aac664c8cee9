"""Producers of orders in Python, Node and Go, each with its language's stock libraries.

Each has a first release, and a later one whose orders may have a `coupon`.
"""

import json
import shutil
import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from pydantic import BaseModel, create_model

from tests.support import kafka
from tests.support.maven import FETCH_TIMEOUT_SECONDS, cached
from tests.support.requirements import require_program

HERE = Path(__file__).parent


class Order(BaseModel):
    id: str
    email: str
    total: Decimal
    placed_at: datetime


def send_with_pydantic(bootstrap, registry, topic, orders, *, with_coupon):
    model = Order
    if with_coupon:
        model = create_model("Order", __base__=Order, coupon=(str | None, None))
    serialize = JSONSerializer(
        json.dumps(model.model_json_schema()),
        SchemaRegistryClient({"url": registry}),
        to_dict=lambda order, _: order.model_dump(mode="json"),
    )
    context = SerializationContext(topic, MessageField.VALUE)
    records = [kafka.Record(serialize(model(**one), context), one["id"].encode()) for one in orders]
    kafka.produce(bootstrap, topic, records)


def send_with_zod(bootstrap, registry, topic, orders, *, with_coupon):
    def install(folder):
        npm = (require_program("npm"), "install", "--no-audit", "--no-fund", "--ignore-scripts")
        _run(*npm, cwd=folder)

    script = _built("node", install) / "producer.js"
    release = ["with-coupon"] * with_coupon
    _run(require_program("node"), script, bootstrap, registry, topic, *release, orders=orders)


def send_with_go(bootstrap, registry, topic, orders, *, with_coupon):
    def build(folder):
        go, schema = require_program("go"), folder / "order.proto"
        _run(go, "build", "google.golang.org/protobuf/cmd/protoc-gen-go", cwd=folder)
        first = schema.read_text()
        for name, text in (("first", first), ("later", add_coupon(first))):
            schema.write_text(text)
            protoc = (sys.executable, "-m", "grpc_tools.protoc", "--plugin=./protoc-gen-go", "-I.")
            _run(*protoc, "--go_out=.", "--go_opt=module=producer", schema.name, cwd=folder)
            _run(go, "build", "-o", name, cwd=folder)

    program = _built("go", build) / ("later" if with_coupon else "first")
    _run(program, bootstrap, registry, topic, orders=orders)


def add_coupon(proto: str) -> str:
    return proto.replace("lines = 6;", "lines = 6;\n  string coupon = 7;")


def _built(language, build) -> Path:
    """A copy of that folder outside the checkout, which is built once."""
    sources = sorted((HERE / language).iterdir())

    def fill(folder):
        for source in sources:
            shutil.copy(source, folder)
        build(folder)

    return cached(f"{language}-producer", "".join(map(Path.read_text, sources)), fill)


def _run(*command, cwd=None, orders=()):
    done = subprocess.run(
        command,
        input="".join(json.dumps(order) + "\n" for order in orders),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=FETCH_TIMEOUT_SECONDS,
    )
    assert not done.returncode, done.stdout + done.stderr
