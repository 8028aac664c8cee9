"""The contracts that are in force on a cluster."""

from dataclasses import dataclass, replace
from functools import cached_property

from enforcer.contract.contract import Contract
from enforcer.contract.loading import load_bundle
from enforcer.errors import EnforcerError
from enforcer.gate.past import open_release
from enforcer.journal.accepted import Accepted, read_accepted
from enforcer.journal.releases import Release, read_releases
from enforcer.judge.validation import compile_problems
from enforcer.kafka.cluster import Cluster
from enforcer.text.spelling import suggestion


@dataclass
class Live:
    """`releases` is what `publish` last recorded, and `accepted` what relays last ran."""

    releases: dict[str, Release]  # by name, with the retired
    accepted: dict[str, Accepted]  # by ingress topic

    @classmethod
    def read(cls, cluster: Cluster) -> "Live":
        return cls(read_releases(cluster), read_accepted(cluster))

    @cached_property
    def contracts(self) -> dict[str, Contract]:
        """By name: the release, or what relays run of a contract that was never published."""
        released = {name: self._open(r) for name, r in self.releases.items() if not r.retired}
        covered = {contract.spec.topics.ingress for contract in released.values()}
        unreleased = {
            entry.contract: self._open(entry)
            for ingress, entry in sorted(self.accepted.items(), key=lambda row: row[1].at)
            if ingress not in covered and entry.contract not in self.releases
        }
        return unreleased | released

    def is_released(self, contract: Contract) -> bool:
        """Whether its last release is exactly this."""
        release = self.releases.get(contract.name)
        return release is not None and not release.retired and release.digest == contract.digest

    def running(self, contract: Contract) -> Contract | None:
        """What relays last accepted for its ingress topic."""
        entry = self.accepted.get(contract.spec.topics.ingress)
        return None if entry is None else self._open(entry)

    def was_enforced(self, contract: Contract) -> bool:
        """Whether anything released or accepted under its name or for its ingress was no draft."""
        rows = [self.releases.get(contract.name), self.accepted.get(contract.spec.topics.ingress)]
        rows += (entry for entry in self.accepted.values() if entry.contract == contract.name)
        return not all(row.draft for row in rows if row is not None)

    def _open(self, row: Release | Accepted) -> Contract:
        contract = open_release(row.bundle)
        return replace(contract, was_enforced=self.was_enforced(contract))


def in_force(cluster: Cluster, name: str) -> Contract:
    """What relays last accepted under this name, or else its release."""
    accepted = sorted(read_accepted(cluster).values(), key=lambda entry: entry.at)
    # A contract that moved to another ingress topic has a row for each, and the last one counts.
    bundles = {entry.contract: entry.bundle for entry in accepted}
    if name not in bundles:
        bundles |= {n: release.bundle for n, release in read_releases(cluster).items()}
    if name in bundles:
        return load_bundle(bundles[name], check=compile_problems)
    settings = cluster.settings
    hint = suggestion(name, bundles) if bundles else ". Check --namespace and --bootstrap"
    raise EnforcerError(
        f"{name} is no file, and no contract in the namespace {settings.namespace} on "
        f"{settings.bootstrap}{hint}"
    )
