"""What a catalog that loads may still lack: completeness, consistency and timely upkeep."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from itertools import islice

from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.contract.evolution import SchemaFinding, succession_findings
from enforcer.contract.inner import inner_contract, outer_path
from enforcer.contract.keying import why_duplicates_scatter
from enforcer.contract.masked_keys import masked_key_fields
from enforcer.contract.model import ContractSpec, Waiver
from enforcer.contract.policy import Policy
from enforcer.contract.problems import Keys
from enforcer.contract.values import format_duration, version_key
from enforcer.formats.base import SchemaFile
from enforcer.gate.findings import Finding, in_file_order
from enforcer.gate.lineage import lineage_findings
from enforcer.gate.lint_headers import header_contradictions
from enforcer.gate.lint_views import view_findings
from enforcer.gate.nulls import unguarded_paths
from enforcer.gate.possible import Possible, spelled, written
from enforcer.gate.rule_facts import rule_facts
from enforcer.gate.rules import Lint
from enforcer.gate.stated import stated_findings
from enforcer.judge.typed_rules import typed_rules
from enforcer.schema.kinds import kind_of
from enforcer.schema.paths import join, resolve, walk
from enforcer.text.spelling import suggestion

MAX_OVERLAPS_SHOWN = 20


def lint(catalog: Catalog, today: date) -> list[Finding]:
    found = [*lineage_findings(catalog), *view_findings(catalog), *_unknown_rules(catalog)]
    for contract in catalog.contracts.values():
        found += map(Lint.UNENFORCED.of, contract.warnings)
        found += _omissions(contract)
        found += _contradictions(contract)
        found += header_contradictions(contract)
        found += _null_hazards(contract)
        found += _tagged(contract)
        found += _ignored_types(contract)
        found += stated_findings(contract)
        found += _overlapping_types(contract)
        found += _exposing_key(contract)
        found += _untied_key(contract)
        found += _history(contract)
        found += _embedded_history(contract)
        found += _approvals(contract)
        found += _waivers(contract, catalog.policy, today)
        found += _sunset(contract, catalog, today)
    tuned = []
    for finding in found:
        severity = catalog.policy.severity.get(finding.rule, finding.severity)
        if severity != "off":
            tuned.append(replace(finding, severity=severity))
    return in_file_order(tuned)


def runs_too_long(waiver: Waiver, policy: Policy, today: date) -> bool:
    return waiver.until - today > policy.max_waiver


def staying(spec: ContractSpec) -> list[str]:
    return [name for name, consumer in spec.consumers.items() if not consumer.leaving]


def history_breaks(contract: Contract) -> Iterator[tuple[SchemaFile, SchemaFinding]]:
    """Each listed schema against those before it, under the contract's compatibility."""
    listed = [*contract.history, contract.schema]
    labelled = [(schema.file.name, schema.parsed) for schema in listed]
    for index, schema in enumerate(listed):
        retired = contract.spec.retired if schema is contract.schema else ()
        mode = contract.spec.compatibility
        for finding in succession_findings(
            contract.format, labelled[:index], labelled[index], mode, retired, labelled[-1][1]
        ):
            yield schema, finding


def _unknown_rules(catalog: Catalog) -> Iterator[Finding]:
    known = [rule.id for rule in Lint]
    for rule_id in sorted(catalog.policy.severity.keys() - known):
        message = f"policy.yaml: severity: lint has no rule {rule_id} to tune"
        yield Finding(
            Lint.POLICY.id, "error", None, None, None, message + suggestion(rule_id, known)
        )


def _omissions(contract: Contract) -> Iterator[Finding]:
    spec = contract.spec
    checks_fields = any(f.constraints() or f.references or f.embeds for f in spec.fields.values())
    checks_fields = checks_fields or any(one.constraints() for one in spec.headers.values())
    has_quality = any((checks_fields, spec.rules, spec.stream.unique, spec.stream.transitions))
    has_quality = has_quality or bool(spec.cdc)  # a table's own constraints hold in the database
    wanted = [
        (Lint.PURPOSE, spec.purpose, "`purpose`: what these records are for"),
        (Lint.TIER, spec.tier, "`tier`: 1, 2 or 3, which sets the time to repair a breach"),
        (Lint.LAYER, spec.layer, "`layer`: bronze, silver or gold"),
        (
            Lint.CONSUMERS,
            spec.consumers or spec.deprecated,  # all may have left one that is being retired
            "`consumers`, so that a change or a breach can name whom it affects",
        ),
        (Lint.QUALITY, has_quality, "a quality rule: a constraint in `fields`, or one of `rules`"),
        (Lint.FRESHNESS, spec.service.freshness, "`service.freshness`: how late a record may be"),
        (
            Lint.GRAIN,
            spec.grain or spec.tier != 1,
            "`grain` for tier 1: what one record stands for",
        ),
    ]
    for rule, present, what in wanted:
        if not present:
            message = f"{contract.name} is incomplete; add {what}."
            yield _lenient(contract, rule.at(contract, ("contract",), message))
    for target in walk(contract.schema.parsed) if spec.tier == 1 else ():
        if any(kind_of(node) == "decimal" for node in target.nodes):
            # `prices: {means: ...}` speaks for `prices.*`.
            clauses = map(contract.clause_at, (target.path, target.path.rstrip(".*")))
            if not any(clause.means for clause in clauses):
                message = (
                    f"{target.path} is a decimal in a tier 1 contract; add `means` to it in "
                    "`fields`, with its unit and what it includes."
                )
                finding = Lint.MEANS.at(contract, ("fields", target.path), message, target.path)
                yield _lenient(contract, finding)


def _lenient(contract: Contract, omission: Finding) -> Finding:
    """A draft that only observes binds nobody yet, so it may be merged while incomplete."""
    if contract.spec.mode != "observe":
        return omission
    message = f"{omission.message} It is needed before `mode: enforce`."
    return replace(omission, severity="warning", message=message)


def _contradictions(contract: Contract) -> Iterator[Finding]:
    for path, clause in contract.spec.fields.items():
        given = clause.constraints()
        if not given:
            continue
        target = resolve(contract.schema.parsed, path)
        others = (one for one in contract.clauses_at(path).values() if one is not clause)
        wider = [item for one in others for item in one.constraints().items()]
        rivals = Possible(target, [*(item for item in given.items() if item[0] != "in"), *wider])
        dead = [(v, rival) for v in clause.in_ or () if (rival := rivals.excluded_by(v))]
        if dead:
            value, rival = dead[0]
            message = f"{path} allows {spelled(value)} with `in`, which {written(*rival)} forbids"
        elif rivals.is_empty() or (clause.required and not target.nodes):
            listed = ", ".join(written(*item) for item in (*given.items(), *wider))
            message = f"no {target.describe()} meets {path}'s {{{listed}}}"
        else:
            continue
        yield Lint.CONTRADICTION.at(contract, ("fields", path), f"{message}; mend one.", path)
    service = contract.spec.service
    ranges: dict[Keys, object] = {("service", "volume"): service.volume}
    ranges |= {("service", "invariants", name): i for name, i in service.invariants.items()}
    for keys, bounded in ranges.items():
        low, high = getattr(bounded, "min", None), getattr(bounded, "max", None)
        if low is not None and high is not None and low > high:
            message = f"{keys[-1]} has a min above its max, so it could never hold; mend one."
            yield Lint.CONTRADICTION.at(contract, keys, message)


def _null_hazards(contract: Contract) -> Iterator[Finding]:
    spec = contract.spec
    scopes = [
        (name, rule.check, typed)
        for name, rule in spec.rules.items()
        for typed in typed_rules(rule, contract.schema.parsed)
    ]
    required = {
        join(typed.step, path.removeprefix("message."))
        for _, check, typed in scopes
        for path, (constraint, _) in rule_facts(check)
        if constraint == "required"
    }
    for name, check, typed in scopes:
        for own in unguarded_paths(check, typed.schema):
            path = join(typed.step, own)
            if path not in required and not contract.clause_at(path).required:
                guard = "test it for null" if "*" in path else f"start it with `{own} == null ||`"
                message = (
                    f"{name} cannot be checked where {path} is null, and such a record breaks it. "
                    f"To let those pass, {guard}; otherwise give {path} `required: true`."
                )
                yield Lint.NULLABLE.at(contract, ("rules", name), message, path)


def _tagged(contract: Contract) -> Iterator[Finding]:
    for target in walk(contract.schema.parsed):
        if (tag := target.personal_tag) and not contract.is_pii(target.path):
            message = (
                f"the schema tags {target.path} as {tag}, but a violation would print its "
                "value. Give it `pii: true` in `fields`."
            )
            yield Lint.TAGGED.at(contract, ("fields", target.path), message, target.path)


def _ignored_types(contract: Contract) -> Iterator[Finding]:
    for target in walk(contract.schema.parsed):
        if target.ignored:
            message = f"{target.path} is plain {target.describe()}: {target.ignored}."
            finding = Lint.LOGICAL_TYPE.at(contract, (), message, target.path)
            file, line = contract.schema.place_of(target.path)
            yield replace(finding, file=str(file), line=line)


def _overlapping_types(contract: Contract) -> Iterator[Finding]:
    """Elsewhere, the schema that a record names, or its header, says which type it is."""
    if contract.format.wire.uses_registry or contract.spec.type_header:
        return
    overlaps = contract.format.overlapping_types(contract.schema.parsed)
    for one, other in islice(overlaps, MAX_OVERLAPS_SHOWN):
        message = (
            f"one record can match both {one.name} and {other.name}, so the relay can't tell "
            "which it is and quarantines good records. Require a property with a different "
            "`const` in each, or name the type in a header with `type_header`."
        )
        yield Lint.OVERLAP.at(contract, ("root" if contract.spec.root else "schema",), message)


def _exposing_key(contract: Contract) -> Iterator[Finding]:
    if any(waiver.rule == Lint.EXPOSES.id for waiver in contract.spec.waivers):
        return
    for path in dict.fromkeys(p for one in contract.outputs for p in masked_key_fields(one)):
        message = (
            f"{path} is masked, but the key holds it in clear, so the relay quarantines such "
            "records. Key them by something else, or waive key.exposes and publish it there"
        )
        yield Lint.EXPOSES.at(contract, ("key",), message, path)


def _untied_key(contract: Contract) -> Iterator[Finding]:
    if contract.spec.topics.partitions != 1 and (why := why_duplicates_scatter(contract)):
        message = f"{why}. If the topic has one partition, set topics.partitions to 1."
        yield Lint.UNTIED.at(contract, ("stream", "unique"), message)


def _history(contract: Contract) -> Iterator[Finding]:
    for schema, (rule_id, mismatch) in history_breaks(contract):
        path, mode = mismatch.path, contract.spec.compatibility
        listed = [*contract.history, contract.schema]
        previous = listed[max(listed.index(schema) - 1, 0)]
        edit = contract.format.edit_at(previous.parsed, schema.parsed, path, mode)
        what, mend = (
            edit if edit and rule_id != "schema.retired" else (mismatch.message, "Undo that")
        )
        message = f"{what} ({rule_id}, under {mode}). {mend}, or publish a successor contract."
        finding = Lint.HISTORY.at(contract, (), message, path, contract.read_by(path))
        file, line = schema.place_of(path)
        yield replace(finding, file=str(file), line=line)


def _embedded_history(contract: Contract) -> Iterator[Finding]:
    for path in contract.embedded_history:
        inner = inner_contract(contract, path)
        for finding in _history(inner):
            whole = outer_path(path, inner, finding.path or "")
            yield replace(finding, path=whole, message=f"in {path}, {finding.message}")


def _approvals(contract: Contract) -> Iterator[Finding]:
    version = contract.spec.version
    for name, consumer in contract.spec.consumers.items():
        if consumer.accepts and version_key(consumer.accepts) > version_key(version):
            message = (
                f"{name} accepts {consumer.accepts}, but {contract.name} is at {version}. "
                "Approve a version in the change that makes it."
            )
            yield Lint.ACCEPTS.at(contract, ("consumers", name, "accepts"), message, None, [name])


def _waivers(contract: Contract, policy: Policy, today: date) -> Iterator[Finding]:
    for index, waiver in enumerate(contract.spec.waivers):
        keys, subject = ("waivers", index), f"the waiver of {waiver.rule}"
        if waiver.until < today:
            message = f"{subject} lapsed after {waiver.until}; delete it, or have it renewed."
            yield Lint.WAIVER_LAPSED.at(contract, keys, message)
        elif runs_too_long(waiver, policy, today):
            message = (
                f"{subject} runs until {waiver.until}, and policy allows "
                f"{format_duration(policy.max_waiver)}; end it by {today + policy.max_waiver}, "
                "or change the rule itself."
            )
            yield Lint.WAIVER_TOO_LONG.at(contract, keys, message)


def _sunset(contract: Contract, catalog: Catalog, today: date) -> Iterator[Finding]:
    if (deprecated := contract.spec.deprecated) is None:
        return
    keys, remaining = ("deprecated", "sunset"), staying(contract.spec)
    subject = f"the sunset of {contract.name}, {deprecated.sunset},"
    notice = catalog.policy.min_sunset_notice
    if deprecated.sunset < today:
        message = f"{subject} has passed; delete the contract, or set a later day."
        yield Lint.SUNSET_PASSED.at(contract, keys, message, None, remaining)
    elif remaining and deprecated.sunset - today < notice:
        message = (
            f"{subject} leaves less than {format_duration(notice)} of notice; put it off, or "
            "have the consumers move and set `leaving: true`."
        )
        yield Lint.SUNSET_NOTICE.at(contract, keys, message, None, remaining)
    others = catalog.contracts.keys() - {contract.name}
    if deprecated.successor is not None and deprecated.successor not in others:
        message = f"no other contract {deprecated.successor} is in the directories given"
        message += suggestion(deprecated.successor, others)
        yield Lint.SUCCESSOR.at(contract, ("deprecated", "successor"), message)
