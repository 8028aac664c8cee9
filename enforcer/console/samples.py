"""A few of a breach's dead letters, with pii withheld."""

import json
from typing import Any, NamedTuple, TypeAlias

from enforcer.console.wording import shortened
from enforcer.contract.contract import Contract
from enforcer.journal.ledger import MINUTE_MS, Breach
from enforcer.kafka.cluster import Cluster
from enforcer.ops.dlq.render import sample_dead_letters
from enforcer.registry.client import Registry
from enforcer.text.terminal import printable

MOST_RECORD_CHARACTERS = 20_000
MOST_VIOLATIONS = 10


class Sample(NamedTuple):
    source: str
    written: int
    record: str
    violations: list[dict[str, Any]]
    note: str


Samples: TypeAlias = list[Sample]


def read_samples(cluster: Cluster, contract: Contract, breach: Breach) -> Samples:
    # A dead letter is stamped by a relay's clock, and before its transaction is counted.
    letters = sample_dead_letters(
        cluster,
        Registry.if_configured(cluster.settings),
        contract,
        breach.rule,
        since=min(breach.onset, breach.opened_at) - MINUTE_MS,
        until=breach.last_seen + MINUTE_MS,
    )
    return [_sample(letter, breach.rule) for letter in letters]


def _sample(letter: dict[str, Any], rule: str) -> Sample:
    source, record = letter["source"], dict(letter["record"])
    note = ""
    if not record.pop("decoded") and record["value"] is not None:
        note = "The value is not decoded: it is malformed, or its schema could not be fetched."
    if letter["truncated"]:
        note = "This dead letter was too large for its topic and lacks part of the record."
    text = shortened(json.dumps(record, indent=2, ensure_ascii=False), MOST_RECORD_CHARACTERS)
    return Sample(
        f"{source['topic']}, partition {source['partition']}, offset {source['offset']}",
        source["timestamp"],
        "\n".join(map(printable, text.split("\n"))),
        sorted(letter["violations"], key=lambda found: found["rule"] != rule)[:MOST_VIOLATIONS],
        note,
    )
