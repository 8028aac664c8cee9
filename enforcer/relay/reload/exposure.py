"""Finds the accepted version whose masks a contract on offer would lift without approval."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from enforcer.contract.contract import Contract
from enforcer.contract.loading import load_bundle
from enforcer.contract.problems import ContractError
from enforcer.gate.diff import unapproved_exposures
from enforcer.journal.accepted import Accepted
from enforcer.journal.entry import UnreadableEntry


def exposure_reasons(old: Contract, new: Contract) -> list[str]:
    return [f"{found.rule}: {found.message}" for found in unapproved_exposures(old, new)]


def last_publisher(new: Contract, accepted: Mapping[str, bytes]) -> Contract | None:
    """The version last accepted for this published topic, if that was under another ingress.

    Without this, an edit that also moves ingress would pass for a new contract.
    """
    topics = new.spec.topics
    for ingress, row in sorted(_rows(accepted), key=lambda pair: -pair[1].at):
        # Loading is slow, and a bundle that never spells the topic's name cannot publish to it.
        if any(topics.published in text for text in row.bundle.values()):
            try:
                old = load_bundle(row.bundle)
            except ContractError:
                if row.contract == new.name:
                    raise
                continue
            if old.spec.topics.published == topics.published:
                return None if ingress == topics.ingress else old
    return None


def _rows(accepted: Mapping[str, bytes]) -> Iterator[tuple[str, Accepted]]:
    for ingress, stored in accepted.items():
        with suppress(UnreadableEntry):  # it holds up its own contract, and no other
            yield ingress, Accepted.decode(stored)
