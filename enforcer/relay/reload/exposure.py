"""Finds the accepted version whose masks a contract on offer would lift without approval."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from enforcer.contract.contract import Contract
from enforcer.contract.loading import load_bundle
from enforcer.contract.problems import ContractError
from enforcer.gate.diff import unapproved_exposures
from enforcer.journal.accepted import Accepted
from enforcer.journal.entry import UnreadableEntry

_WORD = re.compile(r"[A-Za-z0-9._-]+")


def opened(row: Accepted) -> Contract:
    return replace(load_bundle(row.bundle), was_enforced=not row.draft)


def exposure_reasons(old: Contract, new: Contract) -> list[str]:
    return [f"{found.rule}: {found.message}" for found in unapproved_exposures(old, new)]


class Publishers:
    """Finds accepted versions by a topic that they publish to. Each row is decoded at most once."""

    def __init__(self, accepted: Mapping[str, bytes]) -> None:
        self._accepted = accepted
        self._loaded: dict[str, Contract] = {}  # by ingress

    def last_under_another_ingress(self, new: Contract) -> list[Contract]:
        """The versions last accepted for its published topic and views, if under another ingress.

        Without this, an edit that also moves ingress would pass for a new contract.
        """
        found = (self._last(one.spec.topics.published, new.name) for one in new.outputs)
        ingress = new.spec.topics.ingress
        return [old for old in dict.fromkeys(found) if old and old.spec.topics.ingress != ingress]

    def _last(self, topic: str, name: str) -> Contract | None:
        # Loading is slow, and a bundle that never spells the topic's name cannot publish to it.
        for ingress, row in self._by_word.get(topic, ()):
            try:
                old = self._loaded.get(ingress) or opened(row)
            except ContractError:
                if row.contract == name:
                    raise
                continue
            self._loaded[ingress] = old
            if any(one.spec.topics.published == topic for one in old.outputs):
                return old
        return None

    @cached_property
    def _by_word(self) -> dict[str, list[tuple[str, Accepted]]]:
        """The rows whose files have each word that could name a topic, newest first."""
        found = defaultdict(list)
        for ingress, row in sorted(_rows(self._accepted), key=lambda pair: -pair[1].at):
            for word in set(_WORD.findall("\n".join(row.bundle.values()))):
                found[word].append((ingress, row))
        return found


def _rows(accepted: Mapping[str, bytes]) -> Iterator[tuple[str, Accepted]]:
    for ingress, stored in accepted.items():
        with suppress(UnreadableEntry):  # it holds up its own contract, and no other
            yield ingress, Accepted.decode(stored)
