"""What would get a dead letter delivered, judged from the letter itself and today's contract.

A rule's id doesn't tell that. `json.malformed` may be a missing envelope, which a replay can add,
or bytes that nothing can read. `cli.dlq.next_steps` puts these remedies into words.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from enforcer.contract.contract import Contract
from enforcer.contract.rule_ids import TYPE_RULES, header_rules, waivable_rules
from enforcer.errors import EnforcerError
from enforcer.formats.loose import Typed, undeclared_in
from enforcer.judge.fault_wording import undeclared_path
from enforcer.judge.typed_rules import typed_rules
from enforcer.judge.verdict import Violation
from enforcer.kafka.cluster import Cluster
from enforcer.monitor.next_step import refuses_schema
from enforcer.ops.dlq.decoding import Decoder
from enforcer.ops.dlq.letters import DeadLetter
from enforcer.ops.dlq.mend.assignment import Unmendable
from enforcer.ops.dlq.mend.conversion import branch_for
from enforcer.ops.dlq.mend.mender import Mender
from enforcer.ops.dlq.mend.suggestions import WITHOUT_NULL, records_within, respellings
from enforcer.ops.offline import REJECTING, OfflineJudge
from enforcer.registry.client import Registry
from enforcer.rules.cel.context import headers_read
from enforcer.rules.cel.syntax import parse
from enforcer.schema.kinds import untag
from enforcer.schema.paths import find, join, split_type
from enforcer.violation import JSON_UNCHECKED
from enforcer.wire.base import SchemaId

Way: TypeAlias = Literal[
    "replay",  # nothing is against it any more
    "respell",  # its `settings` are enough, and need no knowledge of the data
    "reencode",
    "pull",  # re-encoding would lose the fields in `subjects`
    "retired",  # the same, and the contract can't take those fields back
    "expression",  # someone must say what the value at the path in `subjects` should be
    "header",  # the same for the header in `subjects`
    "declare",  # `subjects` are the paths of what no schema declares
    "widen",  # the value may be right, and the schema wrong
    "waive",
    "retry",  # only the relay can check the rule
    "simplify",  # a pattern in a schema ran out of steps
    "new_type",
    "topic",  # the published topic's settings refuse it
    "source",  # the letter is not the whole record
    "framing",
    "resend",
]

LETTERS_PER_KIND = 20  # of those that broke the same rules, only so many are looked into
MOST_KINDS = 50
MOST_PATHS = 5


class Remedy(NamedTuple):
    way: Way
    rule: str = ""  # one that chooses the letters, if any does
    subjects: tuple[str, ...] = ()
    adds: bool = True  # whether it comes on top of the mend that was tried
    settings: tuple[str, ...] = ()  # each PATH=CEL, found to be needed too
    schema_id: SchemaId | None = None  # the one to pull
    reencodes: bool = False  # true if the value is needed only to write it in the current schema
    # For a record that a replay has reached behind another of its key.
    held: bool = False  # its letter has only the rule `key.held`, and not `rule`
    unchosen: bool = False  # the replay's filters may not choose its letter


_RESEND = Remedy("resend")


class Adviser:
    def __init__(self, cluster: Cluster, registry: Registry | None, contract: Contract) -> None:
        self.remedies: dict[Remedy, None] = {}  # in the order in which they were found
        self._contract = contract
        self._judge = OfflineJudge(contract, registry)
        self._decoder = Decoder(contract, registry, "value")
        # What a mender has left out adds up, so each writer's schema gets its own.
        self._mender = lru_cache(MOST_KINDS)(
            lambda _schema_id, settings, reencodes: Mender(
                cluster, registry, contract, contract, settings, reencodes=reencodes
            )
        )
        self._waivable = waivable_rules(contract.spec)
        self._header_of = _headers_to_mend(contract)
        self._seen: Counter[tuple[str, ...]] = Counter()
        self._has_registry = True

    def note(
        self,
        letter: DeadLetter,
        problem: Unmendable | None = None,
        *,
        changed: bool = False,
        held: bool = False,
        unchosen: bool = False,
    ) -> None:
        """Takes a letter as it would be sent; or as it is, with why it can't be mended."""
        kind = (*letter.rules, *(one.path for one in letter.report.violations[:1]), str(problem))
        kind += (f"{held} {unchosen}",)
        is_full = kind not in self._seen and len(self._seen) >= MOST_KINDS
        if is_full or self._seen[kind] >= LETTERS_PER_KIND:
            return
        self._seen[kind] += 1
        try:
            found = self._tried(letter) if self._has_registry else []
        except EnforcerError:  # the command itself reports that
            self._has_registry, found = False, []
        found = [one._replace(adds=changed) for one in found]
        for one in _after(problem, found) if problem else found:
            rule = one.rule or (letter.rules[0] if unchosen else "")
            self.remedies[one._replace(rule=rule, held=held, unchosen=unchosen)] = None

    def _tried(self, letter: DeadLetter, settings: tuple[str, ...] | None = None) -> list[Remedy]:
        """A mend is tried before it is advised, as a letter may have a second fault behind it.

        With `settings`, the letter is the result of such a trial.
        """
        found, done = [], settings or ()
        for remedy in self._remedies(letter):
            way, rule = remedy.way, remedy.rule
            if way == "respell" and not set(remedy.subjects) <= set(done):
                found += self._outcome(letter, remedy, (*done, *remedy.subjects))
            elif way == "respell":
                path = remedy.subjects[0].partition("=")[0]
                found.append(Remedy("expression", rule, (path,), settings=done))
            elif way == "reencode":
                found += self._outcome(letter, remedy, ()) if settings is None else [_RESEND]
            else:
                found.append(remedy._replace(settings=done))
            if way in ("widen", "declare") and settings is None and self._passes_anew(letter):
                return [Remedy("reencode", rule)]  # the contract's schema has been widened
        return found

    def _outcome(self, letter: DeadLetter, mend: Remedy, settings: tuple[str, ...]) -> list[Remedy]:
        """What is left to do once the mend is made."""
        try:
            mender = self._mender(letter.report.schema_id, mend.subjects, mend.way == "reencode")
            mended = mender.mend(letter)
        except Unmendable as problem:
            written = self._written(letter)
            if problem.path is None and written and (paths := self._undeclared(written)):
                return [Remedy("declare", mend.rule, paths)]
            path = problem.path or next(iter(settings), "PATH").partition("=")[0]
            return [Remedy("expression", mend.rule, (path,), reencodes=mend.way == "reencode")]
        except EnforcerError:  # such as a schema that is yet to be published, which it will say
            return [mend._replace(settings=settings)]
        if mend.rule == "schema.retired" and mender.left_out:
            return [Remedy("retired", mend.rule, tuple(sorted(mender.left_out)[:MOST_PATHS]))]
        if dropped := mender.dropped():
            paths = tuple(dropped[:MOST_PATHS])
            return [Remedy("pull", mend.rule, paths, schema_id=letter.report.schema_id)]
        rest = self._tried(mended, settings)
        if all(one.way == "replay" for one in rest):
            return [mend._replace(subjects=(), settings=settings)]
        return [one._replace(rule=mend.rule) for one in rest]

    def _passes_anew(self, letter: DeadLetter) -> bool:
        """Whether it passes, and loses nothing, once it is in the contract's present schema."""
        with suppress(Unmendable, EnforcerError):
            mender = self._mender(letter.report.schema_id, (), True)
            ways = [one.way for one in self._remedies(mender.mend(letter))]
            return ways == ["replay"] and not mender.dropped()
        return False

    def _remedies(self, letter: DeadLetter) -> Iterator[Remedy]:
        if letter.truncated or "wire.headers" in letter.rules:
            yield Remedy("source")
            return
        judge, time = self._judge, letter.source.timestamp
        ruling = judge.rule(letter.value, letter.key, letter.headers, time)
        broken = [one for one in ruling.violations if one.action in REJECTING]
        for violation in {one.rule: one for one in reversed(broken)}.values():
            chooser = violation.rule if violation.rule in letter.rules else ""
            for way, subjects in self._ways(letter, violation):
                yield Remedy(way, chooser, tuple(subjects))
        if broken:
            return
        unchecked = [rule for rule in letter.rules if rule in judge.judge.unchecked]
        if "publish.refused" in letter.rules:
            yield Remedy("topic", "publish.refused")
        elif unchecked := [rule for rule in unchecked if self._rejects(rule, letter)]:
            yield from (Remedy("retry", rule) for rule in unchecked)
        else:
            yield Remedy("replay")

    def _rejects(self, rule: str, letter: DeadLetter) -> bool:
        enforcement = self._judge.judge.enforcement
        return enforcement.action(rule, letter.key, letter.source.timestamp) in REJECTING

    def _ways(self, letter: DeadLetter, broken: Violation) -> Iterator[tuple[Way, Sequence[str]]]:
        rule, contract = broken.rule, self._contract
        path = contract.starred(broken.path)
        is_field = bool(path) and find(contract.schema.parsed, path) is not None
        if rule == JSON_UNCHECKED:
            yield "simplify", ()
        elif rule in self._header_of:
            yield "header", [self._header_of[rule]]
            if rule in self._waivable:
                yield "waive", [rule]
            elif rule == "type_header.unknown":
                yield "new_type", ()
        elif rule in self._waivable and rule != "schema.unlisted":
            if rule == "key.equals" or not rule.startswith(("key.", "wire.")):
                field = rule.rpartition(":")[0] or (path if is_field else "PATH")
                yield "expression", [field]
            yield ("resend", ()) if rule == "key.exposes" else ("waive", [rule])
        elif (written := self._written(letter)) is None:
            yield "framing" if rule.startswith(("wire.", "schema.")) else "resend", ()
        elif rule.endswith(".limit") and not is_field:
            yield "resend", ()
        elif not self._has_type(written):
            yield "new_type", ()
        elif refuses_schema(rule, broken.expected):
            yield "reencode", ()
        else:
            way, subjects = self._way_for_value(written, broken, path if is_field else None)
            yield way, subjects
            if way == "expression":
                yield "widen", ()

    def _way_for_value(
        self, written: Typed, broken: Violation, path: str | None
    ) -> tuple[Way, Sequence[str]]:
        """For a record that parses, and that its own schema or the masks refuse."""
        contract, undeclared = self._contract, self._undeclared(written)
        is_json = contract.format.keyed_by_name
        if is_json and broken.rule == "json.malformed":  # it parses, so it lacks its envelope
            return "reencode", ()
        records = [*records_within(contract, written)][not is_json :]
        found = (one for at, record in records for one in respellings(contract, record, at))
        if settings := [*dict.fromkeys(found)]:
            return "respell", settings
        target = None if path is None else find(contract.schema.parsed, path)
        if target and broken.observed == "null" and target.nullable and not target.stars:
            return "respell", [f"{path}={WITHOUT_NULL}"]
        if undeclared and (path is None or self._leads_to_undeclared(written, path)):
            return "declare", undeclared
        return "expression", [path or "PATH"]

    def _written(self, letter: DeadLetter) -> Typed | None:
        found = self._decoder.as_it_stands(letter.value or b"", letter.headers)
        return found and found[1]

    def _undeclared(self, written: Typed) -> tuple[str, ...]:
        records = records_within(self._contract, written)
        found = (one for at, record in records for one in undeclared_in(record, at))
        paths = (undeclared_path(self._contract, holder, str(at[-1])) for at, holder in found)
        return tuple(dict.fromkeys(paths))[:MOST_PATHS]

    def _leads_to_undeclared(self, written: Typed, path: str) -> bool:
        """Whether the path names what holds an undeclared value, or what that value resembles."""
        own = split_type(self._contract.schema.parsed, path)[1].casefold()
        return any(
            own in (holder.casefold(), join(holder, str(at[-1])).casefold())
            for start, record in records_within(self._contract, written)
            for at, holder in undeclared_in(record, start)
        )

    def _has_type(self, written: Typed) -> bool:
        try:
            branch_for(self._contract.schema.parsed, untag(*written)[0], "")
        except Unmendable:
            return False
        return True


def _after(problem: Unmendable, found: list[Remedy]) -> list[Remedy]:
    """`found` would do without the mend that was tried, which doesn't suit this letter."""
    has_own = any(one.way in ("respell", "declare") for one in found)
    return found if has_own or not problem.path else [Remedy("expression", "", (problem.path,))]


def _headers_to_mend(contract: Contract) -> dict[str, str]:
    """For each rule that a header alone can break, that header's name."""
    spec, schema = contract.spec, contract.schema.parsed
    found = header_rules(spec)
    if spec.type_header:
        found |= dict.fromkeys(TYPE_RULES, spec.type_header.name)
    for name, rule in spec.rules.items():
        read = set(headers_read(parse(rule.check)))
        if len(read) == 1 and not any(one.compiled.inputs for one in typed_rules(rule, schema)):
            found[name] = read.pop() or "NAME"
    return found
