"""Which mask key the namespace uses, on `<namespace>.mask-key`. Only a fingerprint is stored.

Replicas that find no fingerprint each write a claim, and all go on to read the same first one.
A rotation overrides every claim.
"""

import hashlib
import hmac
import secrets
from collections.abc import Mapping
from functools import lru_cache
from typing import Self

from enforcer.journal.entry import Entry
from enforcer.journal.names import COMPACTED, Names
from enforcer.journal.table import Kinds, Row, read_table
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.topics import TopicPlan

_ROTATED = "rotated"


class Fingerprint(Entry):
    salt: str
    scrypt: str

    @classmethod
    def of(cls, key: bytes) -> Self:
        salt = secrets.token_hex(16)
        return cls(salt=salt, scrypt=_stretched(key, salt))

    def matches(self, key: bytes) -> bool:
        return hmac.compare_digest(self.scrypt.encode(), _stretched(key, self.salt).encode())


KINDS: Kinds = {"": Fingerprint}


@lru_cache(maxsize=8)
def _stretched(key: bytes, salt: str) -> str:
    """Slow on purpose, as whoever reads the topic can test guesses. The costs are format 1's."""
    return hashlib.scrypt(key, salt=salt.encode(), n=2**14, r=8, p=5, dklen=32).hex()


def mask_key_topic(names: Names) -> TopicPlan:
    return TopicPlan(names.own("mask-key"), 1, COMPACTED)


def claim(names: Names, key: bytes) -> Row:
    # Each has a Kafka key of its own, or compaction would remove the first.
    return mask_key_topic(names).name, f"claim/{secrets.token_hex(8)}", Fingerprint.of(key)


def rotation(names: Names, key: bytes) -> Row:
    return mask_key_topic(names).name, _ROTATED, Fingerprint.of(key)


def current_fingerprint(rows: Mapping[str, bytes]) -> Fingerprint | None:
    """`rows` are the topic's, oldest first."""
    stored = rows.get(_ROTATED) or next(iter(rows.values()), None)
    return None if stored is None else Fingerprint.decode(stored)


def read_fingerprint(cluster: Cluster) -> Fingerprint | None:
    return current_fingerprint(read_table(cluster, mask_key_topic(Names.of(cluster)).name, KINDS))
