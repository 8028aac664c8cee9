"""The ways in which producers write the reference orders, and what a mask must make of them."""

import hmac
import json
import random
import re
from decimal import Decimal
from functools import cache
from typing import Literal

import yaml

from tests.support import formats, orders

# All but `reference` are JSON.
# - `accented` has addresses beyond ASCII, in UTF-8.
# - `escaped` has the same addresses in \u escapes, as Python and PHP write them by default.
# - `later` has one more property, under a schema that declares it.
# - `large` has enough lines to take 900 kB.
Style = Literal["reference", "accented", "escaped", "later", "large"]

MASK_KEY = "the benchmark's own mask key"
LARGE_LINES = 17_500
ADDRESSES = [
    ("Rue de l'Église", "Orléans", "FR"),
    ("Königstraße", "München", "DE"),
    ("Avenida São João", "São Paulo", "BR"),
    ("Świętokrzyska", "Łódź", "PL"),
    ("中央区銀座", "東京", "JP"),
]
_EMAIL = re.compile(rb"buyer\d+@example\.com")
# What precedes a text of 64 bytes. A clear address has one byte there.
_HASH_LENGTH = {"avro": b"\x80\x01", "protobuf": b"\x40"}


def styled_orders(style: Style, count: int) -> list[dict]:
    chance = random.Random(1)
    return [order | _changes(style, chance) for order in orders.orders(count)]


def _changes(style: Style, chance: random.Random) -> dict:
    if style in ("accented", "escaped"):
        street, city, country = chance.choice(ADDRESSES)
        street = f"{street} {chance.randint(1, 999)}"
        return {"address": {"street": street, "city": city, "country": country}}
    if style == "later":
        return {"coupon": f"SAVE-{chance.randrange(10_000):04}" if chance.random() < 0.5 else None}
    if style == "large":
        lines = [orders.line(chance) for _ in range(LARGE_LINES)]
        cents = sum(line["quantity"] * line["unit_cents"] for line in lines)
        return {"lines": lines, "total": Decimal(cents).scaleb(-2)}
    return {}


def body(format: str, style: Style, order: dict) -> bytes:
    if style == "accented":
        plain = formats.plain_order(order)
        return json.dumps(plain, separators=(",", ":"), ensure_ascii=False).encode()
    return formats.order_body(format, order)


def writer_schema(format: str, style: Style) -> str:
    text = formats.order_schema(format)
    if style != "later":
        return text
    schema = json.loads(text)
    schema["properties"]["coupon"] = {"type": ["string", "null"]}
    return json.dumps(schema)


def fields_with_mask() -> dict:
    """The reference contract's `fields`, with `mask: hash` on the email."""
    fields = yaml.safe_load((orders.REFERENCE / "orders/contract.yaml").read_text())["fields"]
    fields["email"]["mask"] = "hash"
    return fields


@cache
def hashed(text: bytes) -> bytes:
    return hmac.digest(MASK_KEY.encode(), text, "sha256").hex().encode()


def masked(format: str, value: bytes) -> bytes:
    """The order as it must be published: the email is hashed, and every other byte is kept."""
    found = _EMAIL.search(value)
    before = value[: found.start()]
    if format != "json":
        before = before[:-1] + _HASH_LENGTH[format]
    return before + hashed(found[0]) + value[found.end() :]
