"""Which fields look like personal data. A false alarm costs little, so one sign is enough."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from enforcer.gate.draft.names import words
from enforcer.rules.formats import FORMATS
from enforcer.schema.kinds import kind_of
from enforcer.schema.paths import Target

_WORDS = frozenset(
    {
        *("email", "mail", "phone", "mobile", "telephone", "tel", "msisdn", "fax", "ip", "imei"),
        *("ssn", "passport", "iban", "pan", "cvv", "password", "secret", "token", "login"),
        *("surname", "firstname", "lastname", "fullname", "username", "nickname", "dob"),
        *("birth", "birthday", "birthdate", "gender", "sex", "salary", "ethnicity", "religion"),
        *("street", "address", "addr", "postcode", "zip", "zipcode", "postal", "diagnosis"),
        *("lat", "latitude", "lon", "lng", "longitude", "vat", "nationality"),
    }
)
_PAIRS = frozenset(
    {
        *(("tax", "id"), ("national", "id"), ("device", "id"), ("social", "security")),
        *(("card", "number"), ("credit", "card"), ("account", "number"), ("user", "agent")),
        *(("license", "number"), ("licence", "number")),
    }
)
_PEOPLE = frozenset(
    {
        *("first", "last", "middle", "given", "family", "full", "display", "maiden", "holder"),
        *("user", "customer", "person", "contact", "recipient", "patient", "employee", "owner"),
    }
)
_BY_NAME = "its name suggests personal data"
_LONGEST_LOOK = 1_000
_SHAPES = {
    "email addresses": re.compile(r"[\w.+-]@[\w-]{1,63}\.\w"),
    "phone numbers": re.compile(
        r"(?<![\w+])\+[0-9][0-9 ().-]{7,18}[0-9]\b|\b\d{3}\W{1,2}\d{3}-\d{4}\b"
    ),
    "social security numbers": re.compile(r"(?<![\w-])\d{3}-\d{2}-\d{4}(?![\w-])"),
    "bank accounts": re.compile(r"\b[A-Z]{2}\d{2}( ?[A-Z0-9]{4}){3,7}( ?[A-Z0-9]{1,3})?\b"),
}


def suspicion(target: Target, values: Sequence[Any]) -> str | None:
    """Why the field may be pii, in words that hold none of its values."""
    if tag := target.personal_tag:
        return f"the schema tags it {tag}"
    kinds = {kind_of(node) for node in target.nodes}
    if kinds <= {"boolean", "record"}:
        return None
    if not target.stars and _named_like_pii(target.fields[0].name):
        return _BY_NAME
    texts = {value[:_LONGEST_LOOK] for value in values if isinstance(value, str)}
    # A map's keys are data too.
    if "map" in kinds:
        texts |= {
            key[:_LONGEST_LOOK] for value in values if isinstance(value, dict) for key in value
        }
    return _by_shape(texts)


def header_suspicion(name: str, values: Iterable[str]) -> str | None:
    return _BY_NAME if _named_like_pii(name) else _by_shape({v[:_LONGEST_LOOK] for v in values})


def _by_shape(texts: set[str]) -> str | None:
    for label, shape in _SHAPES.items():
        if any(map(shape.search, texts)):
            return f"some values look like {label}"
    if any(FORMATS["ipv4"].holds(text) or FORMATS["ipv6"].holds(text) for text in texts):
        return "some values look like IP addresses"
    # One number in ten passes the checksum by chance.
    if texts and 2 * sum(map(_is_card_number, texts)) > len(texts):
        return "its values look like card numbers"
    return None


def _named_like_pii(name: str) -> bool:
    own = words(name)
    if own == ["name"]:
        return True
    if own[-1:] == ["name"] and not _PEOPLE.isdisjoint(own):
        return True
    pairs = pairwise(own)
    stems = {word.rstrip("0123456789") for word in own} | {word.removesuffix("s") for word in own}
    return not _WORDS.isdisjoint(stems) or not _PAIRS.isdisjoint(pairs)


def _is_card_number(text: str) -> bool:
    digits = text.replace(" ", "").replace("-", "")
    if not re.fullmatch(r"[0-9]{13,19}", digits):
        return False
    weighted = (int(digit) << (index % 2) for index, digit in enumerate(reversed(digits)))
    return sum(value - 9 if value > 9 else value for value in weighted) % 10 == 0
