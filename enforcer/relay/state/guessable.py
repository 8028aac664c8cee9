"""Deletes the hashes of pii that were stored without the mask key.

A relay stored them before it required the key, or before the field was marked. The salt is
no secret from a reader of our topics, who could find the values by guessing.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

from enforcer.contract.contract import Contract
from enforcer.journal.names import Names
from enforcer.kafka.cluster import TIMEOUT_SECONDS, Cluster
from enforcer.kafka.transactions import Output, TransactionalProducer
from enforcer.rules.stream.memory import TAG_BYTES
from enforcer.rules.stream.rules import Secrets, remembering_rules
from enforcer.rules.stream.table import DIGEST_BYTES, DigestTable

TOMBSTONES_PER_TRANSACTION = 10_000


class GuessableEntries:
    """Those of one partition of a changelog."""

    def __init__(self, contract: Contract, secrets: Secrets) -> None:
        keyless = remembering_rules(contract, Secrets(secrets.salt)) if secrets.mask_key else []
        # A tag that does not depend on the mask key covers no pii.
        in_force = {tag for rule in remembering_rules(contract, secrets) for tag in rule.tags}
        tags = {tag for rule in keyless for tag in rule.tags} - in_force
        self._tables = {tag: DigestTable(0) for tag in tags}

    def __len__(self) -> int:
        return sum(map(len, self._tables.values()))

    def take(self, key: bytes | None, stored: bytes | None) -> bool:
        """True if this changelog record is one of them, or the tombstone of one."""
        if not self._tables or key is None or len(key) != TAG_BYTES + DIGEST_BYTES:
            return False
        table = self._tables.get(key[:TAG_BYTES])
        if table is not None:
            table.put(key[TAG_BYTES:], None if stored is None else b"")
        return table is not None

    def delete(self, cluster: Cluster, topic: str, partition: int) -> None:
        """No rule reads these entries, so this needs no part in the relay's transactions.

        It shares the salt's transactional id, so a process must run one of the two at a time.
        """
        name = Names.of(cluster).own("salt", cluster.settings.instance_id)
        producer = TransactionalProducer(
            cluster, name, timeout_seconds=TIMEOUT_SECONDS, aborts=True
        )
        tombstones: Iterable[Output] = ((topic, None, key, partition) for key in self._drain())
        try:
            producer.connect(seconds=2 * TIMEOUT_SECONDS)
            while batch := list(islice(tombstones, TOMBSTONES_PER_TRANSACTION)):
                producer.write(batch, f"delete guessable entries of {topic}", TIMEOUT_SECONDS)
        finally:
            producer.disconnect()

    def _drain(self) -> Iterator[bytes]:
        for tag, table in self._tables.items():
            while digests := table.next_entries():
                for at in range(0, len(digests), DIGEST_BYTES):
                    digest = digests[at : at + DIGEST_BYTES]
                    table.put(digest, None)
                    yield tag + digest
