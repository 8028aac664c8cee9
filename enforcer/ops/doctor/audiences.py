"""Only a view's own consumers may read it, and they may not get round it."""

from collections.abc import Collection, Iterator

from enforcer.contract.contract import Contract
from enforcer.gate.findings import Finding, Severity
from enforcer.kafka.topics import clear_pii
from enforcer.ops.cluster.groups import GroupReading
from enforcer.ops.doctor.acls import ANYONE, Acl, grants
from enforcer.ops.findings import at_clause


def audience_acl_findings(
    contract: Contract, acls: list[Acl], relays: Collection[str]
) -> Iterator[Finding]:
    for output in contract.outputs if contract.views else ():
        topic = output.spec.topics.published
        allowed = {*relays, *(one.principal for one in output.audience.values())}
        for acl in grants(acls, "READ", "TOPIC", topic):
            if acl.principal in allowed:
                continue
            consumers = contract.spec.consumers.items()
            named = tuple(name for name, one in consumers if one.principal == acl.principal)
            # The published topic stays open to strangers, as it is in a contract without views.
            if output.view or named or (acl.principal == ANYONE and _masked_elsewhere(contract)):
                yield _undeclared_grant(output, acl, named)


def group_findings(contract: Contract, found: list[GroupReading]) -> Iterator[Finding]:
    for output in contract.outputs if contract.views else ():
        topic = output.spec.topics.published
        allowed = {one.group for one in output.audience.values()}
        for reading in found:
            if reading.topic != topic or reading.group in allowed:
                continue
            consumers = contract.spec.consumers.items()
            named = tuple(name for name, one in consumers if one.group == reading.group)
            if not (output.view or named):
                continue
            how = "reads" if reading.members else "has offsets on"
            remedy = "Stop it" if reading.members else "Delete the group if it is gone"
            message = (
                f"the group {reading.group} {how} {topic}, {_stranger(output, named)}. "
                f"{remedy}, or {_declaration(output, named, 'group', reading.group)}."
            )
            yield at_clause(output, "topics.published", "group.undeclared", "error", message, named)


def _undeclared_grant(output: Contract, acl: Acl, named: tuple[str, ...]) -> Finding:
    topic, clear = output.spec.topics.published, clear_pii(output, "published")
    is_anyone, is_wide = acl.principal == ANYONE, acl.pattern != topic or acl.prefixed
    what = f"{', '.join(clear)} in clear on {topic}" if clear else topic
    message = (
        f"{'anyone' if is_anyone else acl.principal} may read {what}, through {acl.operation} on "
        f"{acl.scope}"
    )
    if is_anyone:
        message += ". Replace that ACL with ones for named principals."
    else:
        remedy = f"Narrow that ACL, deny it READ on {topic}," if is_wide else "Remove that ACL,"
        declaration = _declaration(output, named, "principal", acl.principal)
        message += f", {_stranger(output, named)}. {remedy} or {declaration}."
    rule = "acl.pii" if clear and (is_wide or is_anyone) else "acl.undeclared"
    severity: Severity = "warning" if is_wide and not (clear or is_anyone) else "error"
    return at_clause(output, "topics.published", rule, severity, message, named)


def _stranger(output: Contract, named: tuple[str, ...]) -> str:
    if named:
        return f"but {', '.join(named)} is declared for another topic of {output.name}"
    return f"but the view {output.view} doesn't declare it"


def _declaration(output: Contract, named: tuple[str, ...], clause: str, value: str) -> str:
    if named:
        return "correct that consumer's `view`"
    silent = [name for name, one in output.audience.items() if getattr(one, clause) is None]
    if silent:
        return f"add `{clause}: {value}` to {' or '.join(silent)}, if it is theirs"
    return f"declare a consumer with `view: {output.view}` and `{clause}: {value}`"


def _masked_elsewhere(contract: Contract) -> bool:
    return bool(contract.spec.masked_paths.intersection(clear_pii(contract, "published")))
