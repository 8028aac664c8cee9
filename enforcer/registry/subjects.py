"""Subject names, as stock serializers form them."""

from enforcer.contract.contract import Contract
from enforcer.contract.model import RegistryTerms
from enforcer.schema.kinds import branches_of
from enforcer.schema.model import Named, Schema

_DEFAULT = RegistryTerms()


def subject_of(
    topic: str, part: str, terms: RegistryTerms = _DEFAULT, record: str | None = None
) -> str:
    """`part` is "key" or "value", and `record` the full name of the schema's top-level type.

    Keys go by their topic, and so does a schema without a name, such as a union.
    """
    if part == "key" or record is None or terms.subjects == "topic":
        name = f"{topic}-{part}"
    else:
        name = record if terms.subjects == "record" else f"{topic}-{record}"
    return _prefix(terms) + name


def name_of(schema: Schema) -> str | None:
    return schema.full_name if isinstance(schema, Named) else None


def subjects_of(contract: Contract, topic: str, part: str) -> list[str]:
    """Where the producers of a contract's topic register."""
    names = map(name_of, branches_of(contract.schema.parsed))
    return list(dict.fromkeys(subject_of(topic, part, contract.spec.registry, n) for n in names))


def scope_of(topic: str, part: str, terms: RegistryTerms = _DEFAULT) -> str | None:
    """What a look-up by id passes as its subject, when the record's name is not known yet."""
    if part == "key" or terms.subjects == "topic":
        return subject_of(topic, part, terms)
    return _prefix(terms) or None


def context_of(subject: str | None) -> str:
    """The `:.name:` that qualifies a subject; empty for an unqualified one."""
    if subject is None or not subject.startswith(":."):
        return ""
    return subject[: subject.find(":", 1) + 1]


def _prefix(terms: RegistryTerms) -> str:
    return f":.{terms.context.removeprefix('.')}:" if terms.context else ""
