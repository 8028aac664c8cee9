"""The demo's producer: a shop that takes orders, and now and then ships a mistake."""

import copy
import json
import random
import uuid
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.kafka.cluster import TIMEOUT_SECONDS, Cluster
from enforcer.registry.client import Registry
from enforcer.registry.schemas import RegisteredSchema
from enforcer.registry.subjects import subject_of
from enforcer.schema.model import Schema

Order = dict[str, Any]

_CITIES = [("Lyon", "FR", "EUR"), ("Pune", "IN", "INR"), ("Leeds", "GB", "GBP")]


class Mistake(NamedTuple):
    story: str
    change: Callable[[Order], Order] = lambda order: order
    retype: Callable[[dict[str, Any]], None] | None = None  # edits a field of the schema


def _to_microseconds(field: dict[str, Any]) -> None:
    if field["name"] == "placed_at":
        field["type"]["logicalType"] = "timestamp-micros"


def _rename_total(field: dict[str, Any]) -> None:
    if field["name"] == "total":
        field["name"] = "amount"


MISTAKES = [
    Mistake("launches in Switzerland", lambda o: o | {"currency": "CHF"}),
    Mistake("books a refund as a negative order", lambda o: o | {"total": -o["total"]}),
    Mistake(
        "lets a phone number into the e-mail field", lambda o: o | {"email": "+44 7700 900123"}
    ),
    Mistake("takes the shipping time from a wrong clock", lambda o: o | {"shipped_at": 86_400_000}),
    Mistake("renames total to amount", lambda o: o | {"amount": o["total"]}, _rename_total),
    Mistake(
        "moves placed_at to microseconds",
        lambda o: o | {"placed_at": o["placed_at"] * 1000},
        _to_microseconds,
    ),
]


class Shop:
    def __init__(self, cluster: Cluster, registry: Registry, contract: Contract) -> None:
        self._cluster = cluster
        self._registry = registry
        self._topic = contract.spec.topics.ingress
        self._format, self._schema = contract.format, contract.schema.document
        self._producer = cluster.producer(defaults={"message.timeout.ms": 30_000})
        self._chance = random.Random()
        self._writers: dict[object, tuple[int, Schema]] = {}

    def send(self, mistake: Mistake | None = None) -> bytes:
        """Returns the record's key."""
        order = self._order() if mistake is None else mistake.change(self._order())
        schema_id, schema = self._writer(None if mistake is None else mistake.retype)
        value = self._format.wire.frame(schema_id, self._format.encode(schema, order, set()))
        key: bytes = order["order_id"].encode()
        self._producer.produce(self._topic, value, key)
        self._producer.poll(0)
        return key

    def flush(self) -> None:
        self._producer.flush(TIMEOUT_SECONDS)

    def _writer(self, retype: Callable[[dict[str, Any]], None] | None) -> tuple[int, Schema]:
        if retype not in self._writers:
            schema = copy.deepcopy(self._schema)
            subject = subject_of(self._topic, "value")
            if retype is not None:
                # A subject of its own, as when a producer sidesteps the registry's check.
                subject += retype.__name__
                for field in schema["fields"]:
                    retype(field)
            schema_id = self._registry.register(subject, RegisteredSchema(json.dumps(schema)))
            self._writers[retype] = schema_id, self._format.parse(schema)
        return self._writers[retype]

    def _order(self) -> Order:
        chance = self._chance
        city, country, currency = chance.choice(_CITIES)
        customer = chance.randrange(10_000)
        lines: list[dict[str, Any]] = [
            {
                "sku": f"SKU-{chance.randrange(100_000):05}",
                "quantity": chance.randint(1, 3),
                "unit_cents": chance.randint(300, 9000),
            }
            for _ in range(chance.randint(1, 3))
        ]
        return {
            "order_id": str(uuid.uuid4()),
            "customer_id": f"customer-{customer}",
            "email": f"buyer{customer}@example.com",
            "status": chance.choice(["PLACED", "PAID"]),
            "currency": currency,
            "total": Decimal(sum(ln["quantity"] * ln["unit_cents"] for ln in lines)).scaleb(-2),
            "discount_pct": 0.0,
            "placed_at": now_ms() - chance.randrange(2000),
            "address": {
                "street": f"{customer % 90 + 1} Mill Road",
                "city": city,
                "country": country,
            },
            "lines": lines,
        }
