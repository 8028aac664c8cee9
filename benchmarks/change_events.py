"""Changes to a table of customers, as Debezium's default JSON converter writes them.

The schema, the envelope and the headers are those of a record that Debezium wrote. Only the
payload's values are made up.
"""

import json
import random
import shutil
from pathlib import Path

import yaml

from benchmarks.order_styles import hashed

CASE = Path(__file__).resolve().parents[1] / "tests/cases/cdc/snapshot-orphans"
EMAIL = {"email": "hash"}
PERSONAL_COLUMNS = EMAIL | dict.fromkeys(("full_name", "phone", "birth"), "redact")
FIRST_NAMES = ("Amara", "Daniel", "Ingrid", "Mateo", "Priya", "Wei")
LAST_NAMES = ("Andersen", "Fernandez", "Kowalski", "Nakamura", "Okafor", "Smith")

Record = tuple[bytes, bytes, list[tuple[str, bytes]]]  # the value, the key and the headers


def write_contract(folder: Path, masks: dict[str, str]) -> Path:
    shutil.copytree(CASE / "contracts", folder, dirs_exist_ok=True)
    file = folder / "rf_public_customers/contract.yaml"
    document = yaml.safe_load(file.read_text())
    for column, mask in masks.items():
        document["fields"][f"after.{column}"]["mask"] = mask
    file.write_text(yaml.safe_dump(document))
    return file


def changes(count: int) -> list[Record]:
    """Inserts, updates and deletes. The last two hold the whole earlier row."""
    chance = random.Random(0)
    sample = json.loads((CASE / "customers.jsonl").read_text())
    key, value = json.loads(sample["key"]), json.loads(sample["value"])
    headers = [(name, text.encode()) for name, text in sample["headers"]]
    payload, records = value["payload"], []
    for number in range(count):
        op, row = chance.choice("cccuuuuuud"), payload["after"] | _customer(chance)
        place = {name: payload["source"][name] + number for name in ("lsn", "txId")}
        change = {
            "before": None if op == "c" else row | {"tier": "basic"},
            "after": None if op == "d" else row,
            "source": payload["source"] | place | {"snapshot": "false"},
            "op": op,
        }
        enveloped = value | {"payload": payload | change}, key | {"payload": {"id": row["id"]}}
        records.append((*map(_compact, enveloped), headers))
    return records


def masked(masks: dict[str, str], value: bytes) -> bytes:
    """The change as it must be published, with the masks applied to both of its rows."""
    document = json.loads(value)
    for row in filter(None, map(document["payload"].get, ("before", "after"))):
        for column, mask in masks.items():
            if mask == "hash":
                row[column] = hashed(row[column].encode()).decode()
            elif row[column] is not None:
                row[column] = "[redacted]" if isinstance(row[column], str) else 0
    return _compact(document)


def _customer(chance: random.Random) -> dict:
    number = chance.randrange(1_000_000, 10_000_000)
    first, last = chance.choice(FIRST_NAMES), chance.choice(LAST_NAMES)
    return {
        "id": number,
        "email": f"{first}.{last}{chance.randrange(1000)}@example.com".lower(),
        "full_name": f"{first} {last}",
        "phone": f"+49170{chance.randrange(10**7):07}" if chance.random() < 0.8 else None,
        "birth": chance.randrange(-5000, 13_000),
        "tier": chance.choice(["silver", "gold"]),
    }


def _compact(document: dict) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()
