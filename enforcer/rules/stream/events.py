"""What a change event says about itself, in Debezium's envelope or flattened into its row."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from enforcer.contract.contract import Contract
from enforcer.schema.debezium import is_addition
from enforcer.schema.kinds import kind_of
from enforcer.schema.paths import find

_IN_SOURCE = ("snapshot", "name", "ts_ms", "txId")
_CONTAINERS = frozenset({"record", "array", "map"})


class Event(NamedTuple):
    """Each part is None where the record does not tell."""

    operation: str | None = None  # Debezium's `op`: c, u, d, r for a snapshot's row, t or m
    snapshot: str | None = None  # `source.snapshot`, unless that is false
    connector: str | None = None  # `source.name`, which all tables of a connector share
    transaction: object = None  # its id, or else its time in the database
    replayed: bool = False  # `dlq replay` sent it


class Events:
    """Makes an `Event` of the values at `paths`, which are none without `cdc`."""

    def __init__(self, contract: Contract) -> None:
        if contract.has_envelope:
            choices = [["op"], [], *([f"source.{name}"] for name in _IN_SOURCE)]
        else:  # as `add.fields` of ExtractNewRecordState names them
            choices = [["__op"], ["__deleted"]]
            # `__ts_ms` is the connector's clock, which moves on within a transaction.
            for name in _IN_SOURCE:
                choices.append([f"__source_{name}", *([f"__{name}"] if name != "ts_ms" else ())])
        found = [next((one for one in some if _is_plain(contract, one)), None) for some in choices]
        self.paths = [path for path in found if path] if contract.spec.cdc else []
        # Counted from the end, where `of` has put a None for the parts that have no path.
        self._places = [
            self.paths.index(path) - len(self.paths) - 1 if path in self.paths else -1
            for path in found
        ]

    def of(self, values: Sequence[Any] | None, replayed: bool = False) -> Event:
        """`values` ends with those at `paths`. A tombstone has none, and counts as a delete."""
        if values is None:
            return Event("d", replayed=replayed)
        padded = (*values, None)
        parts = [padded[at] for at in self._places]
        operation, deleted, snapshot, connector, source_ms, transaction = parts
        # Old connectors write booleans where new ones write text.
        snapshot = "true" if snapshot is True else None if snapshot == "false" else snapshot
        return Event(
            "d" if deleted in (True, "true") else operation or None,
            snapshot or None,
            connector or None,
            transaction or source_ms or None,  # Protobuf reads an unset number as zero
            replayed,
        )


def is_column(contract: Contract, path: str) -> bool:
    """Whether the path names part of a table's row, as the change has left it."""
    if contract.has_envelope:
        return path.startswith("after.")
    return bool(contract.spec.cdc) and not is_addition(path)


def earlier_paths(contract: Contract, columns: list[str]) -> list[str]:
    """The same columns in `before`, or nothing where the schema lacks one of them there."""
    paths = [f"before.{path.removeprefix('after.')}" for path in columns]
    is_whole = contract.has_envelope and all(find(contract.schema.parsed, one) for one in paths)
    return paths if is_whole else []


def _is_plain(contract: Contract, path: str) -> bool:
    target = find(contract.schema.parsed, path)
    return target is not None and _CONTAINERS.isdisjoint(map(kind_of, target.nodes))
