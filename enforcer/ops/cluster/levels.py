"""The compatibility level that `publish` gives a subject.

A level stops an incompatible producer at its own write. But it must never refuse a change that the
gate allows, and a registry judges by rules of its own, against versions that the contract may not
list. So a subject gets the strictest level under which the registry asks no more than the gate.
"""

from collections.abc import Sequence
from typing import Any

from enforcer.contract.contract import Contract
from enforcer.contract.evolution import Labelled, succession_findings
from enforcer.formats import DEFAULT
from enforcer.formats.base import SchemaFile
from enforcer.registry.client import NO_LEVEL
from enforcer.registry.schemas import RegisteredSchema
from enforcer.schema.compatibility import Mismatch
from enforcer.schema.events import event_types
from enforcer.schema.model import Record, Schema
from enforcer.wire.apicurio import Apicurio


def registries_agree(file: SchemaFile) -> bool:
    """Whether registries judge this format as the gate does. Only Avro specifies its evolution.

    At every level but NONE, some registry refuses a JSON schema that gains an optional property,
    or a Protobuf file that gains or loses a message. Confluent's `compatibilityPolicy: LENIENT`
    takes the first of those, but it too compares keywords, where the gate compares records.
    """
    return file.format.name == DEFAULT


def strictest_level(
    contract: Contract, files: Sequence[SchemaFile], versions: Sequence[Schema | None]
) -> str:
    """`files` are what the contract lists, and `versions` what the subject is to hold, in order."""
    current, level = files[-1], contract.spec.compatibility.upper()
    if event_types(current.parsed):
        # The registry compares whole schemas. No type can read another, where producers register
        # them singly, and no earlier union can read one that has gained a type.
        singly = any(isinstance(one, Record) for one in (*versions, *(f.parsed for f in files)))
        if singly or level.startswith("FORWARD"):
            return NO_LEVEL
        level = level.replace("FULL", "BACKWARD")
    identities = {file.identity for file in files}
    listed = [one is not None and current.format.identity(one) in identities for one in versions]
    # What producers have registered since the last release doesn't count, or the level that we
    # want would change between releases.
    while listed and not listed[-1]:
        listed.pop()
    # The gate compares with `history` alone. The subject also keeps the topic's earlier past, the
    # versions from before an agreed break, and those that were dropped from `history`.
    return level if all(listed) else latest_only(level)


def latest_only(level: str) -> str:
    return level.removesuffix("_TRANSITIVE")


def objections(file: SchemaFile, earlier: Sequence[Labelled], level: str | None) -> list[Mismatch]:
    """Why a registry that judges as the gate does would refuse this file under that level."""
    if level in (None, NO_LEVEL):
        return []
    mode: Any = str(level).lower()
    found = succession_findings(file.format, earlier, (file.file.name, file.parsed), mode)
    return [one for rule, one in found if rule in ("schema.backward", "schema.forward")]


def defeats_old_apicurio(
    contract: Contract, files: Sequence[SchemaFile], known: Sequence[RegisteredSchema]
) -> bool:
    """Under any level, Apicurio 2.3 refuses an Avro schema with references, and all after one."""
    # Apicurio's own serializers make a reference of each nested type.
    refers = isinstance(contract.format.wire, Apicurio)
    return refers or any(file.references for file in files) or any(one.references for one in known)
