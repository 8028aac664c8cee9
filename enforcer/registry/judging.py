"""Fetching the schemas that a judge asks for, from wherever its contract's wire keeps them."""

from collections.abc import Sequence
from dataclasses import replace

from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.formats.base import Format
from enforcer.judge.judge import ContractJudge
from enforcer.judge.verdict import Ruling, SchemaNeeded
from enforcer.registry.client import Registry
from enforcer.registry.glue import glue
from enforcer.registry.schemas import RegisteredSchema
from enforcer.registry.subjects import scope_of, subjects_of
from enforcer.wire.apicurio import Apicurio
from enforcer.wire.base import Part, SchemaRef, id_of


def fetch_writer(
    registry: Registry | None,
    contract: Contract,
    part: Part,
    ref: SchemaRef,
    topics: Sequence[str] = (),
) -> RegisteredSchema | None:
    """`topics` are where the record may be from; by default, ingress or the published topic."""
    spec = contract.spec
    own = contract.key_schema if part == "key" and contract.key_schema else contract.schema
    topics = topics or (spec.topics.ingress, spec.topics.published)
    witnesses = [subject for topic in topics for subject in subjects_of(contract, topic, part)]
    scope = scope_of(topics[0], part, spec.registry)
    return fetch_in(registry, own.format, ref, scope, witnesses)


def fetch_in(
    registry: Registry | None,
    format: Format,
    ref: SchemaRef,
    subject: str | None,
    witnesses: Sequence[str] = (),
) -> RegisteredSchema | None:
    """From the registry that goes with the format's wire."""
    if format.wire.name == "glue":
        return glue().fetch(id_of(ref))
    if registry is None:
        raise EnforcerError(
            f"a record names schema {ref}, and no schema registry is set: "
            "pass --registry URL, or `registry=` in Python"
        )
    if isinstance(format.wire, Apicurio):
        found = registry.fetch_apicurio(id_of(ref))
        return found and replace(found, kind=format.name.upper())  # its answers name no type
    return registry.fetch(id_of(ref), subject, witnesses)


def kind_of(registry: Registry | None, format: Format, ref: SchemaRef, subject: str) -> str | None:
    """The type, such as JSON, that the registry of this format's wire has for a schema."""
    if registry is not None and isinstance(format.wire, Apicurio):
        return registry.apicurio_kind(id_of(ref))
    found = fetch_in(registry, format, ref, subject)
    return None if found is None else found.kind


def judge_fetching(
    judge: ContractJudge,
    registry: Registry | None,
    value: bytes | None,
    key: bytes | None,
    headers: list[tuple[str, bytes | None]] | None,
    now_ms: int,
) -> Ruling:
    """Waits for the registry, so it is not for the relay. Raises RegistryUnavailable."""
    while True:
        try:
            ruling: Ruling = judge.judge(value, key, headers, now_ms)
            return ruling
        except SchemaNeeded as needed:
            part, ref = needed.part, needed.ref
        schema = fetch_writer(registry, judge.contract, part, ref)
        judge.learn(part, ref, None if schema is None else schema.answer_in(judge.format_of(part)))
