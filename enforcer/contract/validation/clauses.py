"""A contract's clauses against its schema and against each other."""

from collections.abc import Iterator

from enforcer.contract.contract import Contract, places
from enforcer.contract.files.yaml_reader import plain_value
from enforcer.contract.headers.validation import header_faults
from enforcer.contract.model import ContractSpec, FieldSpec
from enforcer.contract.problems import Keys
from enforcer.contract.rule_ids import why_not_waivable
from enforcer.contract.validation.field_types import (
    LISTABLE,
    MOMENTS,
    constraint_misfits,
    is_all,
    mask_misfit,
    means_all,
    value_misfit,
)
from enforcer.contract.validation.model_errors import Fault
from enforcer.contract.values import NAME, version_key
from enforcer.formats import MissingExtra, format_named, wire_misfit
from enforcer.schema.events import event_types, types_called
from enforcer.schema.kinds import NUMBERS, Kind, kind_of
from enforcer.schema.model import Primitive, Record
from enforcer.schema.paths import PathError, Target, find, resolve
from enforcer.text.spelling import suggestion

_MAX_SUGGESTIONS = 50  # each one searches the whole schema
_SCALARS: frozenset[Kind] = LISTABLE | MOMENTS | {"bytes", "time"}
_MOMENTS_OR_LONGS: frozenset[Kind] = frozenset({"timestamp", "date", "integer"})
_STATES: frozenset[Kind] = frozenset({"enum", "string", "integer", "boolean"})


def spec_faults(spec: ContractSpec) -> Iterator[Fault]:
    """What can be found without a schema."""
    if spec.breaking and version_key(spec.breaking.version) > version_key(spec.version):
        message = f"the contract is only at {spec.version}; let `enforcer bump --break` write this"
        yield Fault(("breaking", "version"), message, "version")
    clauses: dict[str, str] = {}
    for dotted, topic in spec.named_topics.items():
        if clauses.setdefault(topic, dotted) != dotted:
            section, role, *_ = clauses[topic].split(".")
            what = f"{role} topic" if section == "topics" else f"topic of the view {role}"
            message = f"{topic} is also the {what}; a contract's topics must differ"
            yield Fault(tuple(dotted.split(".")), message, "topic")
    for path, clause in spec.fields.items():
        if clause.referenced is None:
            continue
        parent, parent_path = clause.referenced
        keys = ("fields", path, "references")
        if not NAME.fullmatch(parent) or not parent_path:
            yield Fault(keys, "write CONTRACT.PATH, like customers.customer_id", "reference")
        elif parent == spec.contract and parent_path == path:
            yield Fault(keys, "a field cannot reference itself; name the row's id", "reference")


def format_faults(spec: ContractSpec) -> Iterator[Fault]:
    """Why its schemas can't even be read."""
    used: dict[Keys, str] = {("format",): spec.format}
    if spec.key.schema_:
        used["key", "format"] = spec.key.format
    for keys, name in used.items():
        try:
            format_named(name)
        except MissingExtra as error:
            yield Fault(keys, str(error))
        if why := wire_misfit(name, spec.wire):
            yield Fault(("wire",), why)


def waiver_faults(spec: ContractSpec) -> Iterator[Fault]:
    for index, waiver in enumerate(spec.waivers):
        if why := why_not_waivable(spec, waiver.rule):
            yield Fault(("waivers", index, "rule"), why)


def schema_faults(contract: Contract) -> list[Fault]:
    """Clauses that name a field that the schema lacks, or one of the wrong type."""
    checker = _Checker(contract)
    for path, clause in contract.spec.fields.items():
        checker.field(path, clause)
    checker.rule_types()
    checker.key()
    checker.stream()
    checker.service()
    return [*checker.faults, *header_faults(contract)]


class _Checker:
    def __init__(self, contract: Contract) -> None:
        self.faults: list[Fault] = []
        self._contract = contract
        self._spec = contract.spec

    def _fault(self, keys: Keys, message: str) -> None:
        self.faults.append(Fault(keys, message, "field"))

    def _target(self, keys: Keys, path: str) -> Target | None:
        schema = self._contract.schema.parsed
        if len(self.faults) >= _MAX_SUGGESTIONS and find(schema, path) is None:
            self._fault(keys, f"the schema has no field {path}")
            return None
        try:
            return resolve(schema, path)
        except PathError as error:
            self._fault(keys, str(error))
            return None

    def _typed(
        self, keys: Keys, path: str, kinds: frozenset[Kind], wanted: str, *, single: bool = True
    ) -> Target | None:
        target = self._target(keys, path)
        if target is None:
            return None
        if single and target.repeated:
            self._fault(keys, f"needs one value in each record, but {path} has many")
        elif target.embedded:
            self._fault(keys, f"needs {wanted}, but {path} embeds a record; name a field in it")
        # The relay's measures read a spelled time or decimal; stream rules compare its spelling.
        elif not (means_all if keys[0] == "service" else is_all)(target, kinds):
            cause = f"; {target.ignored}" if target.ignored else ""
            self._fault(keys, f"needs {wanted}, but {path} is {target.describe()}{cause}")
        else:
            return target
        return None

    def field(self, path: str, clause: FieldSpec) -> None:
        keys = ("fields", path)
        target = self._target(keys, path)
        if target is None:
            return
        for key, why in constraint_misfits(target, clause):
            self._fault((*keys, key), why)
        if clause.references:
            self._typed((*keys, "references"), path, _SCALARS, "a plain value", single=False)
        if clause.mask is None:
            return
        rivals = {self._contract.masks[place] for place in places(target)} - {clause.mask}
        if misfit := mask_misfit(target, clause.mask):
            self._fault((*keys, "mask"), misfit)
        elif rivals:
            why = f"another path to the same field of the same record type has mask: {min(rivals)}"
            self._fault((*keys, "mask"), why)

    def rule_types(self) -> None:
        schema = self._contract.schema.parsed
        known = [one.name for one in event_types(schema)]
        for rule_name, rule in self._spec.rules.items():
            for name in rule.for_ or ():
                found = [one.full_name for one in types_called(schema, name)]
                if not known:
                    why = "needs event types: list them in `root`, or make the schema a union"
                elif not found:
                    why = f"the contract has no event type {name}{suggestion(name, known)}"
                elif len(found) > 1:
                    why = f"{name} could be {' or '.join(found)}; give its full name"
                else:
                    continue
                self._fault(("rules", rule_name, "for"), why)

    def key(self) -> None:
        path, keys = self._spec.key.equals, ("key", "equals")
        if path is None:
            return
        key_schema = self._contract.key_schema
        if key_schema is not None and isinstance(key_schema.parsed, Record):
            target = self._typed(keys, path, _SCALARS | {"record"}, "a plain value or a record")
        else:
            target = self._typed(keys, path, _SCALARS, "a plain value")
        if target is not None and self._contract.holds_mask(path):
            self._fault(keys, f"{path} has a mask, but the key would publish its value unmasked")

    def stream(self) -> None:
        unique, transitions = self._spec.stream.unique, self._spec.stream.transitions
        for index, path in enumerate(unique.fields if unique else ()):
            self._typed(("stream", "unique", "fields", index), path, _SCALARS, "a plain value")
        if transitions is None:
            return
        keys = ("stream", "transitions")
        wanted = "an enum, string, whole number or boolean"
        target = self._typed((*keys, "field"), transitions.field, _STATES, wanted)
        if target is None:
            return
        textual = any(kind_of(node) in ("enum", "string") for node in target.nodes)
        for state, successors in transitions.allow.items():
            for named in dict.fromkeys([state, *successors]):
                if why := value_misfit(target, named if textual else _state_value(named)):
                    self._fault((*keys, "allow", state), why)

    def service(self) -> None:
        service = self._spec.service
        if service.freshness and (path := service.freshness.field):
            target = find(self._contract.schema.parsed, path)
            # A plain long is taken as milliseconds since the epoch.
            longs = target and all(
                isinstance(node, Primitive) and node.type == "long" for node in target.nodes
            )
            kinds = _MOMENTS_OR_LONGS if longs else MOMENTS
            self._typed(("service", "freshness", "field"), path, kinds, "a timestamp or a date")
        for path in service.null_rate:
            self._target(("service", "null_rate", path), path)
        for index, path in enumerate(service.distribution):
            wanted = "a number, string, enum or boolean"
            self._measured(("service", "distribution", index), path, LISTABLE, wanted)
        for name, invariant in service.invariants.items():
            keys = ("service", "invariants", name, "mean" if invariant.mean else "sum")
            self._measured(keys, invariant.path, NUMBERS, "a number")

    def _measured(self, keys: Keys, path: str, kinds: frozenset[Kind], wanted: str) -> None:
        if self._typed(keys, path, kinds, wanted, single=False) and self._contract.is_pii(path):
            self._fault(keys, f"{path} is pii, and its figures would show in alerts and pages")


def _state_value(state: str) -> str | bool | int:
    """The number or boolean that a state spells, where it is spelled as a record's would be."""
    try:
        value = plain_value(state)
    except ValueError:
        return state
    return value if isinstance(value, int) and str(value).lower() == state else state
