"""Which contracts need the mask key, and whether this replica has the namespace's."""

from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.journal.mask_key import KINDS, Fingerprint, claim, current_fingerprint, mask_key_topic
from enforcer.journal.names import Names
from enforcer.journal.table import Table, write_rows
from enforcer.kafka.cluster import Cluster
from enforcer.rules.stream.rules import Secrets, remembering_rules
from enforcer.settings import MASK_KEY_ADVICE

OTHER_KEY = (
    "this replica's ENFORCER_MASK_KEY is not the namespace's, so its hashes would match no "
    "earlier ones. Restart it with the namespace's key. To change the key on purpose, run "
    "`enforcer publish --rotate-mask-key` with the new one"
)


def why_key_is_needed(contract: Contract) -> str | None:
    if any("hash" in one.masks.values() for one in contract.outputs):
        return "has a field with `mask: hash`"
    if any("hash" in one.spec.header_masks.values() for one in contract.outputs):
        return "has a header with `mask: hash`"
    for rule in remembering_rules(contract, Secrets(b"")):
        if rule.private:
            return f"remembers hashes of pii for {rule.rule}"
    spec = contract.spec
    if spec.key.order == "strict" and spec.mode != "observe" and contract.key_is_private:
        return "remembers hashes of the keys that wait, and its key may be pii"
    return None


def require_mask_key(contract: Contract, key: bytes | None) -> None:
    if not key and (why := why_key_is_needed(contract)):
        raise EnforcerError(f"{contract.name} {why}; set ENFORCER_MASK_KEY to {MASK_KEY_ADVICE}")


class NamespaceKey:
    """Follows the namespace's fingerprint once a contract needs it. For one thread at a time."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._table: Table | None = None
        self._fingerprint: Fingerprint | None = None

    def obstacle(self, contract: Contract) -> str | None:
        """Why this replica's key, or its lack of one, keeps it from serving the contract."""
        key = self._cluster.settings.mask_key
        try:
            require_mask_key(contract, key)
        except EnforcerError as error:
            return str(error)
        if not key or not why_key_is_needed(contract):
            return None
        try:
            self._fingerprint = self._fingerprint or self._read_or_claim(key)
        except EnforcerError as error:
            return f"cannot tell whether ENFORCER_MASK_KEY is the namespace's: {error}"
        return None if self._fingerprint.matches(key) else OTHER_KEY

    def changed(self) -> bool:
        """Whether `obstacle` may now answer differently."""
        if self._table is None or not self._table.poll():
            return False
        self._fingerprint = None
        return True

    def close(self) -> None:
        table, self._table = self._table, None
        if table is not None:
            table.close()

    def _read_or_claim(self, key: bytes) -> Fingerprint:
        names = Names.of(self._cluster)
        topic = mask_key_topic(names)
        self._cluster.create_topics([topic])
        table = self._table = self._table or Table(self._cluster, topic.name, KINDS)
        table.catch_up()
        if not table.rows:
            write_rows(self._cluster, [claim(names, key)], "accept")
            table.catch_up()  # a rival's claim may have come before ours
        if (found := current_fingerprint(table.rows)) is None:
            raise EnforcerError(f"cannot write to {topic.name}; check the brokers and its ACLs")
        return found
