"""Seeded orders for the reference contract in benchmarks/reference/."""

import io
import json
import random
import shutil
import time
import uuid
from decimal import Decimal
from functools import cache
from pathlib import Path

import fastavro
import httpx
import yaml

REFERENCE = Path(__file__).resolve().parents[2] / "benchmarks" / "reference"
CITIES = [("Lyon", "FR"), ("Pune", "IN"), ("Leeds", "GB"), ("Austin", "US")]

# By the one rule that each change breaks.
MISTAKES = {
    "currency:in": {"currency": "CHF"},
    "total:min": {"total": Decimal("-5.00")},
    "discount_pct:max": {"discount_pct": 120.0},
    "email:pattern": {"email": "nobody.example.com"},
    "lines:min_length": {"lines": []},
    "lines.*.quantity:min": {"lines": [{"sku": "SKU-00001", "quantity": 0, "unit_cents": 100}]},
    "shipped_after_placed": {"shipped_at": 1},
}


def schema() -> dict:
    """A fresh copy, free to change."""
    return json.loads((REFERENCE / "orders" / "orders.avsc").read_text())


def orders(count: int, seed: int = 0, now_ms: int | None = None) -> list[dict]:
    """Conforming orders of about 200 bytes, placed in the minute before `now_ms`."""
    chance = random.Random(seed)
    now_ms = int(time.time() * 1000) if now_ms is None else now_ms
    return [_order(chance, now_ms) for _ in range(count)]


def order(seed: int = 0, **changes) -> dict:
    return orders(1, seed)[0] | changes


def line(chance: random.Random) -> dict:
    return {
        "sku": f"SKU-{chance.randrange(100_000):05}",
        "quantity": chance.randint(1, 5),
        "unit_cents": chance.randint(100, 20_000),
    }


def encode(record: dict, writer: dict | None = None) -> bytes:
    body = io.BytesIO()
    fastavro.schemaless_writer(body, _parsed() if writer is None else writer, record)
    return body.getvalue()


def framed(record: dict, schema_id: int, writer: dict | None = None) -> bytes:
    return b"\0" + schema_id.to_bytes(4, "big") + encode(record, writer)


def register(registry_url: str, subject: str, writer: dict | None = None, references=()) -> int:
    body = {"schema": json.dumps(schema() if writer is None else writer)}
    if references:
        body["references"] = list(references)
    # When two clients first store a schema at once, Apicurio answers 500, or 409 "already exists".
    for _ in range(3):
        response = httpx.post(f"{registry_url}/subjects/{subject}/versions", json=body, timeout=60)
        if not (response.is_server_error or "already exists" in response.text):
            break
    return response.raise_for_status().json()["id"]


def write_contract(directory: Path, name: str, **clauses) -> Path:
    """Adds the reference contract as `name`, on the topics `name`.in, `name` and `name`.dlq.

    `clauses` replace top-level keys, and None removes one. Returns the contract's file.
    """
    folder = directory / name
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(REFERENCE / "teams.yaml", directory)
    shutil.copy(REFERENCE / "orders" / "orders.avsc", folder)
    document = yaml.safe_load((REFERENCE / "orders" / "contract.yaml").read_text())
    topics = {"ingress": f"{name}.in", "published": name, "dead_letter": f"{name}.dlq"}
    document |= {"contract": name, "topics": topics, **clauses}
    kept = {key: value for key, value in document.items() if value is not None}
    # Renamed into place, so a running relay never reloads half a file.
    (folder / "contract.partial").write_text(yaml.safe_dump(kept, sort_keys=False))
    return (folder / "contract.partial").replace(folder / "contract.yaml")


@cache
def _parsed():
    return fastavro.parse_schema(schema())


def _order(chance: random.Random, now_ms: int) -> dict:
    status = chance.choice(["PLACED", "PAID", "SHIPPED", "CANCELLED"])
    placed_at = now_ms - chance.randrange(1000, 60_000)
    customer = chance.randrange(100_000)
    city, country = chance.choice(CITIES)
    lines = [line(chance) for _ in range(chance.randint(1, 5))]
    return {
        "order_id": str(uuid.UUID(int=chance.getrandbits(128), version=4)),
        "customer_id": f"customer-{customer}" if chance.random() < 0.9 else None,
        "email": f"buyer{customer}@example.com",
        "status": status,
        "currency": chance.choice(["USD", "EUR", "GBP", "INR"]),
        "total": Decimal(sum(one["quantity"] * one["unit_cents"] for one in lines)).scaleb(-2),
        "discount_pct": chance.choice([0.0, 0.0, 5.0, 12.5]),
        "placed_at": placed_at,
        "shipped_at": placed_at + chance.randrange(1000) if status == "SHIPPED" else None,
        "address": {
            "street": f"{chance.randint(1, 999)} Mill Road",
            "city": city,
            "country": country,
        },
        "lines": lines,
        "tags": {"channel": chance.choice(["web", "app", "store"])},
    }
