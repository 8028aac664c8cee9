"""Decides whether a contract may replace the last accepted version, which is kept in Kafka.

Approvals and version bumps are the gate's job, so a revert goes through. The exception is a
change that publishes more of a masked field.
"""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field

from confluent_kafka import TopicPartition

from enforcer.clock import now_ms
from enforcer.contract.breaks import is_agreed_break, schema_digest
from enforcer.contract.contract import Contract
from enforcer.contract.drafts import corrects_schema, is_draft
from enforcer.contract.evolution import is_listed, succession_findings
from enforcer.contract.headers.layout import changes_bare_layout
from enforcer.contract.inner import inner_pairs
from enforcer.contract.problems import ContractError
from enforcer.errors import EnforcerError
from enforcer.journal.accepted import Accepted
from enforcer.journal.audit import AuditRecord
from enforcer.journal.entry import UnreadableEntry
from enforcer.journal.names import Names
from enforcer.journal.table import Row, read_table, write_rows
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import has_records
from enforcer.kafka.transactions import TransactionalProducer
from enforcer.relay.metadata import MOST_BATCH_BYTES
from enforcer.relay.reload.exposure import Publishers, exposure_reasons, opened
from enforcer.relay.reload.mask_key import require_mask_key
from enforcer.relay.reload.preflight import Obstacle, prepare_topics

FINDINGS_SHOWN = 5
SCHEMAS_REMEMBERED = 100


@dataclass
class ReloadReview:
    """By the name of the contract on offer."""

    obstacles: list[Obstacle] = field(default_factory=list)  # may go away with no new offer
    refusals: dict[str, str] = field(default_factory=dict)
    last_accepted: dict[str, Contract] = field(default_factory=dict)
    rows: dict[str, list[Row]] = field(default_factory=dict)  # to store if it is taken
    start_observing: set[str] = field(default_factory=set)


def accepted_rows(cluster: Cluster) -> dict[str, bytes]:
    """By ingress topic. Not decoded, so that a row of a later format holds up only its contract."""
    return read_table(cluster, Names.of(cluster).contracts, {"": Accepted})


def review(cluster: Cluster, offered: Collection[Contract], has_registry: bool) -> ReloadReview:
    existing = cluster.partition_counts()
    found = ReloadReview(prepare_topics(cluster, offered))
    accepted = accepted_rows(cluster)
    publishers = Publishers(accepted)
    for contract in offered:
        found.obstacles += _missing_settings(cluster, contract, has_registry)
        try:
            _compare(cluster, contract, accepted, publishers, existing, found)
        except (UnreadableEntry, ContractError) as error:
            message = f"its last accepted version cannot be read: {error}"
            found.obstacles.append(Obstacle(contract.name, message))
    return found


def store(cluster: Cluster, found: ReloadReview, taken: Collection[Contract]) -> None:
    for contract in taken:
        if contract.name in found.start_observing:
            _observe_from_the_end(cluster, contract)
    if rows := [row for contract in taken for row in found.rows.get(contract.name, ())]:
        write_rows(cluster, rows, "accept")


def _compare(
    cluster: Cluster,
    new: Contract,
    accepted: Mapping[str, bytes],
    publishers: Publishers,
    existing: Collection[str],
    found: ReloadReview,
) -> None:
    stored = accepted.get(new.spec.topics.ingress)
    last = None if stored is None else Accepted.decode(stored)
    if last is not None and last.digest == new.digest:
        found.last_accepted[new.name] = new
        return
    old = None if last is None else opened(last)
    reasons: list[str] = []
    if old is not None:
        found.last_accepted[new.name] = old
        reasons += exposure_reasons(old, new)
        # With its published topic gone, the old schema has neither data nor readers.
        if old.spec.topics.published in existing and not corrects_schema(old, new):
            reasons += _incompatibilities(old, new, (last and last.earlier_schemas) or ())
    moved = publishers.last_under_another_ingress(new)
    for one in reversed(moved):
        if exposed := exposure_reasons(one, new):
            # Another contract that once wrote to a view's topic cannot serve in this one's place.
            if one.name == new.name or one.spec.topics.published == new.spec.topics.published:
                found.last_accepted[new.name] = one
            reasons += exposed
    if new.spec.mode == "observe" and not (old and old.spec.mode == "observe"):
        found.start_observing.add(new.name)
        if new.spec.topics.ingress in existing:
            reasons += _stranded_records(cluster, new)
    if reasons:
        found.refusals[new.name] = "; ".join(reasons[:FINDINGS_SHOWN])
    else:
        draft = all(map(is_draft, filter(None, (old, *moved, new))))
        found.rows[new.name] = list(_record(cluster, last, old, new, draft))


def _observe_from_the_end(cluster: Cluster, contract: Contract) -> None:
    """The offsets of an earlier spell of observing would have it judge all that came since."""
    names, topic = Names.of(cluster), contract.spec.topics.published
    if topic not in cluster.partition_counts() or not cluster.committed(
        names.observer_group, topic
    ):
        return
    ends = [TopicPartition(topic, p, end) for p, (_, end) in cluster.watermarks(topic).items()]
    # Only a transaction may move the offsets of a group that has members.
    transactions = TransactionalProducer(cluster, names.own("accept", cluster.settings.instance_id))
    with closing(cluster.consumer(names.observer_group)) as outsider:
        transactions.connect(MOST_BATCH_BYTES)
        transactions.begin()
        transactions.commit(ends, outsider.consumer_group_metadata(), [])


def _missing_settings(
    cluster: Cluster, contract: Contract, has_registry: bool
) -> Iterator[Obstacle]:
    try:
        require_mask_key(contract, cluster.settings.mask_key)
    except EnforcerError as error:
        yield Obstacle(contract.name, str(error))
    if contract.format.wire.has_subjects and not has_registry:
        yield Obstacle(
            contract.name,
            f"wire: {contract.spec.wire} needs a schema registry; pass --registry URL",
        )


def _incompatibilities(old: Contract, new: Contract, run_before: Collection[str]) -> Iterator[str]:
    schema = new.schema.parsed
    if old.spec.format != new.spec.format:
        yield f"records that are already written are not {new.spec.format}"
        return
    if changes_bare_layout(old, new):
        yield "under wire: bare, records that are already written would be misread"
    label = f"version {old.spec.version}"
    findings = []
    reverted = is_listed(old, schema) or schema_digest(new) in run_before
    if not reverted and not is_agreed_break(old, new):
        earlier = [(listed.file.name, listed.parsed) for listed in old.history]
        earlier.append((label, old.schema.parsed))
        findings += succession_findings(
            new.format,
            earlier,
            ("the new schema", schema),
            new.spec.compatibility,
            new.spec.retired,
        )
    for path, was, now in inner_pairs(old, new) if schema_digest(new) not in run_before else ():
        if not corrects_schema(was, now):
            yield from (f"in {path}, {why}" for why in _incompatibilities(was, now, ()))
    if old.key_schema and new.key_schema and not is_draft(old):
        findings += succession_findings(
            new.key_schema.format,
            [(f"the key of {label}", old.key_schema.parsed)],
            ("the new key", new.key_schema.parsed),
            new.spec.compatibility,
        )
    yield from (f"{rule}: {mismatch.message}" for rule, mismatch in findings)


def _stranded_records(cluster: Cluster, contract: Contract) -> Iterator[str]:
    ingress = contract.spec.topics.ingress
    start = dict.fromkeys(cluster.partitions(ingress), 0)
    start |= cluster.committed(Names.of(cluster).relay_group, ingress)
    if has_records(cluster, ingress, start):
        yield (
            f"records wait on {ingress}, and nothing would drain them under mode: observe. "
            "To let violations through, use on_violation: warn"
        )


def _record(
    cluster: Cluster, last: Accepted | None, old: Contract | None, new: Contract, draft: bool
) -> Iterator[Row]:
    names, version, ingress = Names.of(cluster), str(new.spec.version), new.spec.topics.ingress
    earlier: tuple[str, ...] = ()
    if last and old and not is_agreed_break(old, new) and not corrects_schema(old, new):
        earlier = tuple(dict.fromkeys([*(last.earlier_schemas or ()), schema_digest(old)]))
    accepted = Accepted(
        contract=new.name,
        version=version,
        digest=new.digest,
        at=now_ms(),
        bundle=new.bundle,
        earlier_schemas=earlier[-SCHEMAS_REMEMBERED:] or None,
        draft=draft or None,
    )
    yield names.contracts, ingress, accepted

    def audit(kind: str, summary: str, by: str, **details: object) -> Row:
        # Replicas that take the same change at once write the same key.
        change = repr((ingress, last and last.at, new.digest, summary))
        return AuditRecord(
            id=hashlib.sha256(change.encode()).hexdigest()[:32],
            kind=kind,
            contract=new.name,
            version=version,
            summary=summary,
            by=by,
            details=details,
        ).row(names)

    before = {} if old is None else old.document
    changed = sorted(k for k in {*before, *new.document} if before.get(k) != new.document.get(k))
    if old is not None and old.schema.identity != new.schema.identity and "schema" not in changed:
        changed.append("schema")
    for path, was, now in inner_pairs(old, new) if old else ():
        changed += [f"the schema in {path}"] * (was.schema.identity != now.schema.identity)
    summary = (
        f"first accepted, at {version}"
        if old is None
        else f"{old.spec.version} to {version}: {', '.join(changed) or 'no clause'} changed"
    )
    yield audit("accepted", summary, cluster.settings.instance_id, digest=new.digest)
    if old is not None and new.spec.breaking and is_agreed_break(old, new):
        summary = f"an agreed break with {old.spec.version}: {new.spec.breaking.why}"
        yield audit("break", summary, new.spec.owner)
    for waiver in new.spec.waivers:
        if old is None or waiver not in old.spec.waivers:
            summary = f"{waiver.rule} waived until {waiver.until}: {waiver.why}"
            yield audit("waiver", summary, waiver.by, rule=waiver.rule, until=str(waiver.until))
