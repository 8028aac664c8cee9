"""One ODCS object's native fields as a contract's clauses, and what was left out."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, get_args

from enforcer.contract.model import FORMAT, Format
from enforcer.contract.problems import Keys
from enforcer.contract.validation.field_types import MOMENTS, is_all
from enforcer.contract.values import VERSION
from enforcer.gate.draft.names import NO_OWNER, slug
from enforcer.gate.odcs.avro_types import avro_name
from enforcer.gate.odcs.model import OPTIONS, Document, Element, OdcsPart, Promise, Quality
from enforcer.schema.kinds import NUMBERS, kind_of
from enforcer.schema.model import Enum, Schema
from enforcer.schema.paths import Target, find, join

# These describe the data or the document, and promise nothing that a record could break.
_DESCRIPTIVE = frozenset(
    {
        *("id", "kind", "tenant", "domain", "dataProduct", "tags", "businessName", "examples"),
        *("authoritativeDefinitions", "customProperties", "contractCreatedTs", "support"),
        *("primaryKeyPosition", "partitionKeyPosition", "criticalDataElement", "servers"),
        *("transformSourceObjects", "transformLogic", "transformDescription"),
    }
)
_SENSITIVE = {"pii", "personal", "restricted", "confidential", "sensitive", "secret"}
_COMPARISONS = {"min": ">=", "max": "<=", "greater_than": ">", "less_than": "<"}
_UNITS = {
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), (1, "ms")),
    **dict.fromkeys(("s", "sec", "second", "seconds"), (1, "s")),
    **dict.fromkeys(("min", "minute", "minutes"), (1, "m")),  # a bare "m" may mean months
    **dict.fromkeys(("h", "hr", "hour", "hours"), (1, "h")),
    **dict.fromkeys(("d", "day", "days"), (1, "d")),
    **dict.fromkeys(("w", "week", "weeks"), (1, "w")),
    **dict.fromkeys(("y", "yr", "year", "years"), (365, "d")),
}


class Clauses:
    def __init__(self, odcs: Document, index: int, schema: Schema) -> None:
        self.document: dict[str, Any] = {}
        self.origins: dict[Keys, Keys] = {}  # a clause, and where in the ODCS it came from
        self.left_out: list[tuple[Keys, str]] = []
        self._odcs = odcs
        self._schema = schema
        self._object = odcs.objects[index]
        self._paths: dict[str, str] = {}  # by a property's logical and physical names
        self._primary: list[tuple[Keys, str]] = []
        at: Keys = ("schema", index)
        self._identity(at)
        self._members(self._object, "", at)
        self._key()
        for position, promise in enumerate(odcs.sla_properties):
            self._promise(promise, ("slaProperties", position))
        self._extras(odcs, ())
        self._extras(odcs.description, ("description",))

    def _set(self, keys: Keys, value: Any, origin: Keys) -> None:
        holder = self.document
        for key in keys[:-1]:
            holder = holder.setdefault(str(key), {})
        if holder.setdefault(str(keys[-1]), value) != value:
            self._skip(origin, f"an earlier clause already sets {keys[-1]}")
        self.origins.setdefault(keys, origin)

    def _skip(self, at: Keys, why: str) -> None:
        self.left_out.append((at, why))

    def _extras(self, part: OdcsPart, at: Keys) -> None:
        for key, value in (part.model_extra or {}).items():
            if key == "unique" and value:
                self._skip((*at, key), "a stream needs a window: add stream.unique with `within`")
            elif value and key not in _DESCRIPTIVE:
                self._skip((*at, key), "contracts have no such clause")

    def _identity(self, at: Keys) -> None:
        odcs, element = self._odcs, self._object
        name = slug(element.name, "imported")
        version = ".".join([*odcs.version.removeprefix("v").split("."), "0", "0"][:3])
        if not VERSION.fullmatch(version):
            version = "1.0.0"
            self._skip(("version",), f"is not MAJOR.MINOR.PATCH, so the contract is {version}")
        team = odcs.team.get("name") if isinstance(odcs.team, dict) else None
        topic = re.sub(r"[^A-Za-z0-9._-]", "_", element.physical_name or name)[:240]
        self.document |= {"enforcer": FORMAT, "contract": name, "version": version}
        self.document |= {"owner": slug(str(team or ""), NO_OWNER)}
        self.document |= {"topics": {"ingress": f"{topic}.in", "published": topic}}
        self.document |= {"schema": f"{name}.avsc"}
        if purpose := odcs.description.purpose or element.description:
            self._set(("purpose",), purpose, ("description",))
        if element.data_granularity_description:
            self._set(("grain",), element.data_granularity_description, at)

    def _members(self, element: Element, path: str, at: Keys) -> None:
        for position, member in enumerate(element.properties):
            names = (member.physical_name, member.name, avro_name(member))
            name = next((n for n in names if n and find(self._schema, join(path, n))), names[-1])
            self._paths |= {alias: name for alias in names if not path}
            self._property(member, join(path, name), (*at, "properties", position))
        if element.items is not None:
            self._property(element.items, join(path, "*"), (*at, "items"))
        for position, check in enumerate(element.quality):
            if not self._quality(check, path, (*at, "quality", position)):
                what = check.metric or check.rule or f"a {check.type} check"
                why = f"{what} is not enforced in this form; write it as a CEL rule"
                self._skip((*at, "quality", position), why)
        for position, relationship in enumerate(element.relationships):
            origin, to = (*at, "relationships", position), relationship.to
            if path and isinstance(to, str) and re.fullmatch(r"[\w-]+\.[\w.]+", to):
                parent, _, field = to.partition(".")
                self._set(("fields", path, "references"), f"{slug(parent, '_')}.{field}", origin)
            else:
                self._skip(origin, "a reference goes from one field to one CONTRACT.PATH")
        self._extras(element, at)

    def _property(self, element: Element, path: str, at: Keys) -> None:
        target = find(self._schema, path)
        if target is None:
            self._skip(at, f"the schema has no field {path}")
            return
        field: Keys = ("fields", path)
        if element.required and target.nullable:
            self._set((*field, "required"), True, (*at, "required"))
        for option, value in element.logical_type_options.items():
            self._option(element, target, option, value, (*at, "logicalTypeOptions", option))
        if element.description and element.description not in (f.doc for f in target.fields):
            self._set((*field, "means"), element.description, (*at, "description"))
        if _SENSITIVE & {label.lower() for label in (element.classification, *element.tags)}:
            self._set((*field, "pii"), True, (*at, "classification"))
        if element.primary_key:
            self._primary.append(((*at, "primaryKey"), path))
        self._members(element, path, at)

    def _option(self, element: Element, target: Target, option: str, value: Any, at: Keys) -> None:
        key = OPTIONS.get(option)
        if key in _COMPARISONS and is_all(target, MOMENTS):
            self._time_bound(element, target, str(key), str(value), at)
        elif option == "required" and isinstance(value, list):
            for name in value:
                member = find(self._schema, join(target.path, str(name)))
                if member is None:
                    self._skip(at, f"the schema has no field {target.path}.{name}")
                elif member.nullable:
                    self._set(("fields", member.path, "required"), True, at)
        elif option == "format" and value not in get_args(Format):
            # A number's width and a time's spelling are settled by the Avro type.
            typed = all(kind_of(node) in NUMBERS | MOMENTS | {"time"} for node in target.nodes)
            if not typed or value in ("i8", "i16", "i128") or str(value).startswith("u"):
                self._skip(at, f"there is no format {value}; use a pattern or bounds")
        elif key is not None:
            self._set(("fields", target.path, key), value, at)
        elif value and option not in ("timezone", "defaultTimezone"):
            self._skip(at, "there is no such constraint; a rule may express it")

    def _time_bound(self, element: Element, target: Target, key: str, text: str, at: Keys) -> None:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            self._skip(at, "the bound is not an ISO 8601 date or time")
            return
        zone = element.logical_type_options.get("defaultTimezone", "UTC")
        if "." in target.path or (moment.tzinfo is None and zone not in ("UTC", "Etc/UTC")):
            self._skip(at, "a bound on a nested or local time needs a rule of your own")
            return
        instant = moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()
        check = f'{target.path} {_COMPARISONS[key]} timestamp("{instant}")'
        check = f"{target.path} == null || {check}" if target.nullable else check
        self._set(("rules", slug(f"{target.path}_{key}", key)), {"check": check}, at)

    def _quality(self, check: Quality, path: str, at: Keys) -> bool:
        """Says whether the check became a clause."""
        if check.engine == "cel" and isinstance(check.implementation, str):
            rule = {"check": check.implementation}
            rule |= {"message": check.description} if check.description else {}
            rule |= {"action": "warn"} if check.severity in ("warning", "info") else {}
            self._set(("rules", slug(check.name, f"rule_{len(self.origins)}")), rule, at)
            return True
        metric, arguments = check.metric or check.rule, check.arguments
        most = check.must_be_less_or_equal_to
        never = 0 in (check.must_be, most)
        if metric in ("nullValues", "nullCheck") and path:
            if never:
                self._set(("fields", path, "required"), True, at)
            elif check.unit == "percent" and isinstance(most, int | Decimal):
                self._set(("service", "null_rate", path), f"{most}%", at)
            return never or (check.unit == "percent" and isinstance(most, int | Decimal))
        if path and (metric == "validValues" or (metric == "invalidValues" and never)):
            return self._valid_values(check, path, at)
        if metric == "duplicateValues" and never and "within" in arguments:
            fields = [path] if path else arguments.get("properties")
            self._set(("stream", "unique"), {"fields": fields, "within": arguments["within"]}, at)
            return True
        least = check.must_be_greater_or_equal_to
        if metric == "rowCount" and arguments.get("per") == "1h" and least is not None:
            self._set(("service", "volume", "min_per_hour"), least, at)
            return True
        return False

    def _valid_values(self, check: Quality, path: str, at: Keys) -> bool:
        values = check.arguments.get("validValues", check.valid_values)
        if "pattern" in check.arguments:
            self._set(("fields", path, "pattern"), check.arguments["pattern"], at)
        if not isinstance(values, list):
            return "pattern" in check.arguments
        target = find(self._schema, path)
        nodes = target.nodes if target else ()
        if not any(isinstance(node, Enum) and list(node.symbols) == values for node in nodes):
            self._set(("fields", path, "in"), [v for v in values if v is not None], at)
        return True

    def _key(self) -> None:
        is_topic = self._object.physical_type.lower() == "topic"
        for at, path in self._primary:
            if is_topic and len(self._primary) == 1:
                self._set(("key", "equals"), path, at)
            else:
                self._skip(at, "only a topic's single key is taken; see key and stream.unique")

    def _promise(self, promise: Promise, at: Keys) -> None:
        owner, _, field = (promise.element or self._odcs.sla_default_element).partition(".")
        others = (o for o in self._odcs.objects if o is not self._object)
        if any(owner and owner in (other.name, other.physical_name) for other in others):
            return
        factor, unit = _UNITS.get(promise.unit.lower(), (1, ""))
        span = f"{promise.value * factor}{unit}" if type(promise.value) is int and unit else None
        path = self._paths.get(field or owner, field or owner)
        if promise.property == "endOfLife" and self._odcs.status == "deprecated":
            self._set(("deprecated", "sunset"), str(promise.value)[:10], at)
        elif promise.property not in ("retention", "latency", "frequency"):
            self._skip(at, f"{promise.property} has no equal here")
        elif span is None:
            self._skip(at, "needs a whole number of ms, s, min, h, d, w or y")
        elif promise.property == "retention":
            self._set(("retention",), span, at)
        elif promise.property == "frequency":
            self._set(("service", "freshness", "max_silence"), span, at)
        elif path and find(self._schema, path) is None:
            self._skip(at, f"{self._object.name} has no field {path}")
        else:
            self._set(("service", "freshness", "within"), span, at)
            if path:
                self._set(("service", "freshness", "field"), path, at)
