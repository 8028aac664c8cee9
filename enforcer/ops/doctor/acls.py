"""Who may get round the relay, or read what it keeps out."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from confluent_kafka.admin import (
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from enforcer.contract.contract import Contract
from enforcer.gate.findings import Finding
from enforcer.kafka.cluster import TIMEOUT_SECONDS, Cluster
from enforcer.ops.findings import at_clause

ANYONE = "User:*"


@dataclass(frozen=True)
class Acl:
    resource: str  # TOPIC, GROUP, ...
    pattern: str
    prefixed: bool
    principal: str
    host: str
    operation: str
    allows: bool

    @property
    def on_everything(self) -> bool:
        return self.pattern == "*" and not self.prefixed

    @property
    def scope(self) -> str:
        if self.on_everything:
            return "every topic"
        return f"the prefix {self.pattern}" if self.prefixed else self.pattern

    def covers(self, resource: str, name: str) -> bool:
        named = name.startswith(self.pattern) if self.prefixed else self.pattern in (name, "*")
        return named and self.resource == resource


def read_acls(cluster: Cluster) -> list[Acl]:
    """The client gives an empty list also where we are denied, or there is no authorizer."""
    unset: Any = None  # matches every value, which the client's types don't say
    resources = (ResourceType.ANY, unset, ResourcePatternType.ANY)
    anything = AclBindingFilter(*resources, unset, unset, AclOperation.ANY, AclPermissionType.ANY)
    with cluster.doing("read the ACLs"):
        asked = cluster.admin.describe_acls(anything, request_timeout=TIMEOUT_SECONDS)
        bindings = cluster.result(asked)
    return [
        Acl(
            binding.restype.name,
            binding.name,
            binding.resource_pattern_type == ResourcePatternType.PREFIXED,
            binding.principal,
            binding.host,
            binding.operation.name,
            binding.permission_type == AclPermissionType.ALLOW,
        )
        for binding in bindings
    ]


def grants(acls: list[Acl], operation: str, resource: str, name: str) -> list[Acl]:
    """The ACLs that allow it, less those that a denial cancels."""
    found = [a for a in acls if a.operation in (operation, "ALL") and a.covers(resource, name)]
    denials = [acl for acl in found if not acl.allows]
    return [
        acl
        for acl in sorted(found, key=lambda acl: (acl.principal, acl.pattern))
        if acl.allows
        and not any(
            denial.principal in (acl.principal, ANYONE) and denial.host in (acl.host, "*")
            for denial in denials
        )
    ]


def relay_principals(acls: list[Acl], relay_group: str) -> set[str]:
    """Those that may join the relay's group in particular, not just every group."""
    found = grants(acls, "READ", "GROUP", relay_group)
    return {acl.principal for acl in found if not acl.on_everything} - {ANYONE}


def acl_findings(contract: Contract, acls: list[Acl], relays: Collection[str]) -> Iterator[Finding]:
    topics = contract.spec.topics
    guarded = []
    for output in contract.outputs:
        # Producers still write to an observed topic, but never to its views.
        if output.view or contract.spec.mode != "observe":
            guarded.append(output.spec.topics.published)
            yield from _writers(output, acls, relays)
    if contract.has_pii:
        guarded.append(topics.dead_letter)
        yield from _readers(contract, acls, relays, "dead_letter")
    if contract.spec.masked_paths:
        guarded.append(topics.ingress)
        yield from _readers(contract, acls, relays, "ingress")
    for clause, topic in contract.spec.named_topics.items():
        if topic in guarded and not any(acl.covers("TOPIC", topic) for acl in acls):
            message = (
                f"no ACL names {topic}, so it is open to all if the brokers set "
                "allow.everyone.if.no.acl.found. Grant the relay its access, which closes it."
            )
            yield at_clause(contract, clause, "acl.missing", "warning", message)


def _writers(contract: Contract, acls: list[Acl], relays: Collection[str]) -> Iterator[Finding]:
    topic = contract.spec.topics.published
    for acl in grants(acls, "WRITE", "TOPIC", topic):
        if acl.principal not in relays:
            who = "anyone" if acl.principal == ANYONE else acl.principal
            message = (
                f"{who} may write to {topic} unchecked, through {acl.operation} on {acl.scope}. "
                f"Remove that ACL and grant WRITE on {contract.spec.topics.ingress} instead."
            )
            if acl.principal != ANYONE:
                message += " If this is the relay, name it with --relay-principal."
            consumers = tuple(sorted(contract.audience))
            yield at_clause(contract, "topics.published", "acl.write", "error", message, consumers)


def _readers(
    contract: Contract, acls: list[Acl], relays: Collection[str], role: str
) -> Iterator[Finding]:
    """A grant on just this topic was meant. A wider one probably took it in by accident."""
    topic = getattr(contract.spec.topics, role)
    for acl in grants(acls, "READ", "TOPIC", topic):
        through = f"the unmasked pii on {topic}, through {acl.operation} on {acl.scope}"
        if acl.principal == ANYONE:
            message = f"anyone may read {through}. Replace that ACL with ones for named principals."
            yield at_clause(contract, f"topics.{role}", "acl.pii", "error", message)
        elif acl.principal not in relays and acl.pattern != topic:
            message = (
                f"{acl.principal} may read {through}. Narrow that ACL, or deny it READ on {topic}."
            )
            yield at_clause(contract, f"topics.{role}", "acl.pii", "warning", message)
