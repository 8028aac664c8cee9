"""A contract held against the encryption rules of its subjects, for `doctor` and `publish`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from pydantic import ValidationError

from enforcer.contract.contract import Contract
from enforcer.contract.problems import dotted
from enforcer.gate.confluent.encryption import PAYLOAD, clauses_on, encrypting, is_encrypted
from enforcer.gate.confluent.model import ConfluentRule, SubjectMetadata
from enforcer.gate.findings import Finding
from enforcer.ops.cluster.subjects import Listed, listed_subjects, parsed
from enforcer.ops.findings import at_clause
from enforcer.registry.client import Registry
from enforcer.registry.data_rules import rules_of
from enforcer.registry.schemas import RegisteredSchema
from enforcer.schema.model import Record, Schema
from enforcer.schema.paths import Target, find, split_type

CIPHERTEXT = "subject.ciphertext"


def encryption_findings(registry: Registry, contract: Contract) -> Iterator[Finding]:
    for listed in listed_subjects(contract):
        found: dict[tuple[str, str | None], Finding] = {}
        for subject in dict.fromkeys([listed.published, listed.ingress]):
            for schema in _governing(registry, subject):
                for finding in _findings(contract, listed, subject, schema):
                    found.setdefault((finding.rule, finding.path), finding)
        yield from found.values()


def _governing(registry: Registry, subject: str) -> Iterator[RegisteredSchema]:
    """The latest version, and the same with the rules that the registry would add to the next."""
    if versions := registry.versions(subject):
        yield (latest := versions[max(versions)])
        config = registry.config(subject)
        for kind in ("default", "override"):
            if rule_set := config.get(f"{kind}RuleSet"):
                metadata = config.get(f"{kind}Metadata") or latest.metadata
                yield replace(latest, rule_set=rule_set, metadata=metadata)


def _findings(
    contract: Contract, listed: Listed, subject: str, latest: RegisteredSchema
) -> Iterator[Finding]:
    try:
        rules = encrypting(map(ConfluentRule.model_validate, rules_of(latest).values()))
        metadata = SubjectMetadata.model_validate((latest.metadata if rules else None) or {})
    except ValidationError:
        message = f"the rules or tags of {subject} are misshapen, so what it encrypts is unknown."
        yield at_clause(contract, "schema", CIPHERTEXT, "error", f"{message} Register them anew.")
        return
    if rules and listed.ingress != listed.published:
        yield _undecryptable(contract, listed, subject, rules)
    for rule in rules:
        said = f"the rule {rule.name} of {subject} encrypts"
        if listed.part == "key":
            key = contract.spec.key
            if key.equals or (rule.type == PAYLOAD and key.format != "any"):
                message = f"{said} the key, so `key` would judge ciphertext. Remove that clause."
                yield at_clause(contract, "key", CIPHERTEXT, "error", message)
        elif rule.type == PAYLOAD:
            message = (
                f"{said} the whole payload, so no record can be read, and all would fail. "
                "Encrypt only the personal fields (ENCRYPT), or give this topic no contract."
            )
            yield at_clause(contract, "schema", CIPHERTEXT, "error", message)
        else:
            theirs = parsed(latest, contract.format, listed.files[-1].parsed)
            hidden = partial(_is_hidden, contract, theirs, rule, metadata)
            for keys, path in clauses_on(contract, hidden):
                message = (
                    f"{said} {path}, so {dotted(keys)} would act on ciphertext. Remove that "
                    "clause. A condition that precedes the encryption in the subject's rules can "
                    "check the value."
                )
                place = str(contract.file), contract.line_of(*keys)
                yield Finding(CIPHERTEXT, "error", *place, dotted(keys), message)


def _is_hidden(
    contract: Contract,
    theirs: Schema | None,
    rule: ConfluentRule,
    metadata: SubjectMetadata,
    target: Target,
) -> bool:
    """The registered schema counts too, since the contract's file may lack its inline tags."""
    record, path = split_type(contract.schema.parsed, target.path)
    if record and isinstance(theirs, Record):
        if record.nominal and record.full_name != theirs.full_name:
            return False
        twin = find(theirs, path)
    else:
        twin = (find(theirs, target.path) or find(theirs, path)) if theirs else None
    return any(is_encrypted(rule, metadata, one) for one in (target, twin) if one)


def _undecryptable(
    contract: Contract, listed: Listed, subject: str, rules: list[ConfluentRule]
) -> Finding:
    """Only a warning under `observe`, where producers stay on the published topic."""
    observed = contract.spec.mode == "observe"
    message = (
        f"{subject} encrypts with {', '.join(rule.name for rule in rules)}. Data keys belong to a "
        f"subject, so consumers, who ask under {listed.published}, can't decrypt what producers "
        f"write under {listed.ingress}. Leave producers where they are, with `mode: observe`."
    )
    if listed.part == "value":
        message += (
            " To enforce, first move producers and consumers to the record name strategy, whose "
            "subject is the same on both topics, and set `registry: {subjects: record}`."
        )
    clause, rule = "topics.ingress", "subject.encrypted"
    return at_clause(contract, clause, rule, "warning" if observed else "error", message)
