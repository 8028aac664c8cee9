"""A field's values as stream rules see them: equal values have one spelling, whatever the type."""

from hashlib import blake2b
from typing import Any

from enforcer.contract.contract import Contract
from enforcer.rules.stream.table import DIGEST_BYTES
from enforcer.rules.values import WITHHELD, shortened, shown
from enforcer.schema.kinds import kind_of, logical_of, tick_nanos
from enforcer.schema.model import Array, Schema
from enforcer.schema.paths import resolve


def digest_of(spelled: bytes) -> bytes:
    """It has no key, so it must never be stored."""
    return blake2b(spelled, digest_size=DIGEST_BYTES).digest()


class FieldValues:
    def __init__(self, contract: Contract, path: str) -> None:
        target = resolve(contract.schema.parsed, path)
        self.path = path
        self.private = contract.is_pii(path)
        self._nodes = target.nodes
        self._repeated = target.repeated
        self.always_read = not target.optional and (target.repeated or not target.nullable)
        # Values come as one flat list, so only under a single array is their index known.
        holders = [s.parent for s in target.lineage() if s.path.endswith("*") and s.parent]
        self._indexed = len(holders) == 1 and all(isinstance(n, Array) for n in holders[0].nodes)

    def spelled(self, value: Any) -> bytes:
        """Stored hashes are made from this, so it can never change."""
        if type(value) is str:
            return b"s" + value.encode()
        if type(value) is bytes:
            return b"b" + value
        if type(value) is not int:
            return b"r" + repr(value + 0.0 if type(value) is float else value).encode()
        node = self._node_of(value)
        logical = node and logical_of(node)
        if node and (tick := tick_nanos(node)):
            return b"t%d" % (value * tick)
        scale = logical.scale if logical else 0
        while scale and value % 10 == 0:
            value, scale = value // 10, scale - 1
        return b"n%x/%d" % (value, scale)

    def shown(self, value: Any) -> str:
        if self.private:
            return WITHHELD
        node = self._node_of(value)
        return shown(node)(value) if node else shortened(str(value))

    def each(self, read: Any) -> list[tuple[int, Any]]:
        """The values that are not null, with their index."""
        values = (read or ()) if self._repeated else (read,)
        return [(index, value) for index, value in enumerate(values) if value is not None]

    def path_at(self, index: int) -> str:
        if not self._indexed:
            return self.path
        return self.path.replace("*", f"[{index}]").replace(".[", "[")

    def _node_of(self, value: Any) -> Schema | None:
        """The value's type, unless the field has several that it could be."""
        nodes = self._nodes
        if len(nodes) > 1:
            nodes = tuple(n for n in nodes if type(value) is _RAW_CLASSES.get(kind_of(n), int))
        return nodes[0] if len(nodes) == 1 else None


_RAW_CLASSES = {"string": str, "enum": str, "bytes": bytes, "boolean": bool, "float": float}
