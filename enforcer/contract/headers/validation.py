"""The mistakes that `headers` and `type_header` can have."""

from collections.abc import Iterator

from enforcer.contract.contract import Contract
from enforcer.contract.headers.event_types import records_called, records_of
from enforcer.contract.headers.values import TEXT, type_of_choice, type_read_by
from enforcer.contract.model import Constraints, ContractSpec, header_path
from enforcer.contract.problems import Keys
from enforcer.contract.validation.model_errors import Fault
from enforcer.schema.kinds import branches_of
from enforcer.text.phrases import listing
from enforcer.text.spelling import suggestion
from enforcer.wire.headers import FRAMING_HEADERS, OUR_PREFIX

_OURS = f"the relay drops every header whose name starts with {OUR_PREFIX}"


def header_faults(contract: Contract) -> Iterator[Fault]:
    spec = contract.spec
    spellings: dict[str, str] = {}
    for name, clause in spec.headers.items():
        keys: Keys = ("headers", name)
        if why := _name_misfit(spec, name, spellings.setdefault(name.lower(), name)):
            yield Fault(keys, why)
            continue
        yield from _type_faults(keys, clause)
        if clause.mask and name.lower().startswith(tuple(map(str.lower, FRAMING_HEADERS))):
            yield Fault((*keys, "mask"), f"consumers need {name} to find the record's schema")
        elif spec.type_header and name.lower() == spec.type_header.name.lower():
            why = f"{name} names the event type, which consumers need and every report shows"
            yield from (Fault((*keys, key), why) for key in ("mask", "pii") if getattr(clause, key))
    for consumer, entry in spec.consumers.items():
        for name, expected in entry.expects.headers.items():
            yield from _type_faults(("consumers", consumer, "expects", "headers", name), expected)
    yield from _type_header_faults(contract)


def _name_misfit(spec: ContractSpec, name: str, first_spelling: str) -> str | None:
    if name.lower().startswith(OUR_PREFIX):
        return _OURS
    if "," in name or not name.isprintable():
        return "the name goes into lists of rule ids, so it can't hold a comma or a control code"
    if name != first_spelling:
        return f"the entry for {first_spelling} covers this name too, since case is ignored"
    if header_path(name) in spec.fields:
        return f"its rule ids would be those of the field {header_path(name)}; check one in a rule"
    return None


def _type_faults(keys: Keys, clause: Constraints) -> Iterator[Fault]:
    """The constraints must agree on what the header holds. Any value is text as well."""
    first: tuple[str, str] | None = None
    for key, setting in clause.constraints().items():
        read = type_read_by(key, setting)
        is_list = key in ("in", "not_in")
        if is_list and any(type_of_choice(one) is not read for one in setting):
            yield Fault((*keys, key), "the values are of several types; put them all in quotes")
        elif read is not TEXT or key == "in":
            first = first or (key, read.name)
            if first[1] != read.name:
                why = f"takes the header for a {read.name}, but {first[0]} for a {first[1]}"
                yield Fault((*keys, key), why)


def _type_header_faults(contract: Contract) -> Iterator[Fault]:
    clause, schema = contract.spec.type_header, contract.schema.parsed
    if clause is None:
        return
    records = records_of(schema)
    if clause.name.startswith(OUR_PREFIX):
        yield Fault(("type_header", "name"), _OURS)
    if not records or len(records) < len(branches_of(schema)):
        yield Fault(("type_header",), "needs a schema that is a record, or a union of records")
        return
    unnamed, is_sound = list(records), True
    for value, name in clause.types.items():
        found = records_called(schema, name)
        if len(found) == 1:
            unnamed = [one for one in unnamed if one is not found[0]]
            continue
        why = f"{name} could be {' or '.join(one.full_name for one in found)}; give its full name"
        if not found:
            hint = suggestion(name, (one.name for one in records)) or "; list it in `root`"
            why = f"the contract has no event type {name}{hint}"
        is_sound = False
        yield Fault(("type_header", "types", value), why)
    if clause.types and unnamed and is_sound:
        names = listing(one.name for one in unnamed)
        why = f"no value stands for {names}, so no such record could pass; add one"
        yield Fault(("type_header", "types"), why)
