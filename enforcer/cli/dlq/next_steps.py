"""The commands that finish what a `dlq` command has shown, with the same contract and filters.

No command printed here may lose an event. The only letters that one dismisses are the superseded.
"""

import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import get_args

from enforcer.contract.rule_ids import KEY_HELD
from enforcer.monitor.next_step import command_line
from enforcer.ops.dlq.letters import Choice
from enforcer.ops.dlq.mend.suggestions import IN_UTC
from enforcer.ops.dlq.remedies import Remedy, Way
from enforcer.settings import Settings
from enforcer.text.phrases import listing

MOST_WAYS = 8

IN_FLIGHT = (
    "the relay has yet to judge what a replay sent for the key; see `enforcer status`, and run "
    "this again once it has"
)

_WHOLE_ROW = """\
To get each row whole, have Debezium snapshot it again, or run this in PostgreSQL:
  ALTER TABLE your_table REPLICA IDENTITY FULL;
  UPDATE your_table SET any_column = any_column WHERE the_row;
`enforcer dlq show` gives each row's key. The new record supersedes the letter."""
# One block, so that no client can commit the truncate after a failed insert. A stricter isolation
# level or row security would hide rows from the copy, and triggers could change them. The check
# comes before PostgreSQL's own, whose hint to add CASCADE would empty other tables.
_LATE_TRUNCATE = """\
A late truncate would erase the rows written since, so not even --allow-stale sends it. Have
PostgreSQL log a new truncate and then every row. This locks the table, and leaves it as it is:
  BEGIN ISOLATION LEVEL READ COMMITTED;
  DO $$ BEGIN
    SET LOCAL row_security = off;
    SET LOCAL session_replication_role = replica;
    LOCK TABLE your_table;
    IF 'your_table'::regclass IN (
      SELECT inhparent FROM pg_inherits UNION SELECT confrelid FROM pg_constraint
    ) THEN RAISE 'other tables depend on this one, so rebuild the replicas instead'; END IF;
    CREATE TEMP TABLE enforcer_kept ON COMMIT DROP AS TABLE your_table;
    TRUNCATE your_table;
    INSERT INTO your_table OVERRIDING SYSTEM VALUE TABLE enforcer_kept;
  END $$;
  COMMIT;
The new truncate supersedes the letter. If you can't run that, empty each replica, have Debezium
snapshot the table again, and only then dismiss the letter."""
_ORDER = """\
Say in the contract what the records of a key are, then replay again:
  key: {order: any}     # separate events, so a late one is still delivered
  key: {order: latest}  # versions of one thing, so a later one replaces it
--allow-stale delivers them now, and overwrites the newer state if they are versions."""
_TOO_LATE = """\
They were dismissed, written to another partition than their key's, or dead-lettered before
`order: strict`, so their keys went on without them. --allow-stale delivers them now, after those
later records."""
_CORRECT_ROW = """\
Correct each row in the database, and its new record supersedes the letter. If the row is right,
change the contract or waive the rule, and replay again."""
_DECLARE = "To keep {paths}, declare it in the contract's schema, publish that, and run"
_RETRY = "Only the relay can check {rule}. Once the record that must come before them is published"
_PULL = """\
The contract's schema lacks {paths}, so sending them in it would lose that. To keep it, run this
in the contracts' checkout:
  {pull}
{replay}
To give it up, {instead}."""
_RETIRED = """\
The contract has retired {paths}, so sending them in its schema would lose that. To keep it, add a
field of another name, publish that, and move the value there with --set.
To give it up, {instead}."""
# For the ways out that start outside `dlq`.
_PROSE: dict[Way, str] = {
    "widen": """\
If the values are right, change the contract's schema, publish that, and replay with --reencode.""",
    "waive": """\
If the records are right, change the contract or run `enforcer waive FILE {rule} --why REASON`.
Deploy the file, and replay again.""",
    "retry": """\
Each letter of stream.unique repeats the values of a published record. If it is another event all
the same, waive the rule with `enforcer waive`, and replay again.""",
    "simplify": """\
A pattern ran out of steps, so these records may well be right. Simplify it in the contract's
schema, publish that, and replay again. If the producer's schema has it too, add --reencode; no
mend rewrites a key, so the producer must send those records again.""",
    "new_type": """\
The contract lacks their event type, and no waiver or mend gets past that. Add the type to the
contract's schema, publish that, and replay again.""",
    "topic": """\
The published topic refuses their size, their timestamp or a null key. Change that setting of the
topic, and replay again.""",
    "source": """\
These letters are not whole records. Copy each from its offset on ingress, or have the producer send
it again.""",
    "framing": """\
Their schema can't be found, so no mend can read them. If they are records of this contract, copy
its file, give the copy their `wire` and `schema`, and replay the copy with `--to` this contract.
Otherwise have the producer send them again.""",
    "resend": "No mend can deliver them, so have the producer send them again.",
}
_ABANDON = "A record that should never have been produced can be given up with `dlq dismiss`."


def _target_of(setting: str) -> str:
    return setting.partition("=")[0].strip()


@dataclass(frozen=True)
class NextSteps:
    settings: Settings
    contract: str  # as it was given
    choice: Choice
    cdc: bool
    # The mend that was tried.
    assignments: Sequence[str] = ()
    reencode: bool = False
    successor: str | None = None
    header_settings: Sequence[str] = ()

    def replay(self, purpose: str, *flags: str) -> str:
        mend = [word for given in self.assignments for word in ("--set", given)]
        mend += [word for given in self.header_settings for word in ("--set-header", given)]
        mend += ["--reencode"] * self.reencode + (
            ["--to", self.successor] if self.successor else []
        )
        return self._line(purpose, "replay", *mend, *flags)

    def for_rejected(self, remedies: Iterable[Remedy]) -> Iterator[str]:
        """The ways out for letters that the contract rejects, the cheapest first."""
        ordered = sorted(remedies, key=lambda remedy: get_args(Way).index(remedy.way))
        yield from islice(dict.fromkeys(map(self._worded, ordered)), MOST_WAYS)

    def for_dropped(self, paths: Sequence[str], retired: Collection[str]) -> str:
        instead = "run this without --dry-run"
        if all(path in retired for path in paths):
            return _RETIRED.format(paths=listing(paths), instead=instead)
        return self._pull(paths, None, instead)

    def _pull(self, paths: Sequence[str], schema_id: object, instead: str) -> str:
        # A table has one schema at a time, and a letter's may be older than the newest record's.
        chosen = [] if schema_id is None or self.cdc else ["--schema-id", str(schema_id)]
        pull = command_line(self.settings, "pull", self.contract, *chosen, "--bump")
        replay = self.replay("Publish and deploy that change, and then run", "--dry-run")
        return _PULL.format(paths=listing(paths), pull=pull, replay=replay, instead=instead)

    def _worded(self, remedy: Remedy) -> str:
        way, rule, subjects, adds, settings, schema_id, reencodes, *_ = remedy
        tried = self.assignments or self.reencode or self.successor or reencodes
        if way in ("respell", "expression", "widen", "waive") and self.cdc and not tried:
            return _CORRECT_ROW  # a mended copy would differ from the row in the database
        steps = (self if adds else replace(self, assignments=(), reencode=False))._setting(settings)
        steps = replace(steps, choice=self._choice_for(remedy))
        in_utc = ", if those times are in UTC" * any(one.endswith(IN_UTC) for one in settings)
        match way:
            case "replay":
                return steps.replay("To send those that now pass", "--dry-run")
            case "respell":
                return steps.replay(f"To mend them{in_utc}", "--dry-run")
            case "reencode":
                purpose = "To write them in the contract's schema"
                return replace(steps, reencode=True).replay(purpose, "--dry-run")
            case "pull":
                return steps._pull(subjects, schema_id, "add --reencode")
            case "retired":
                return _RETIRED.format(paths=listing(subjects), instead="add --reencode")
            case "expression":
                steps = replace(steps, reencode=steps.reencode or reencodes)
                # With a space, so that it is printed in the quotes that an expression needs.
                steps = steps._setting([f"{subjects[0]}=YOUR EXPRESSION"])
                return steps.replay(
                    f"To mend them{in_utc}, with CEL such as `this / 100`", "--dry-run"
                )
            case "header":
                others = [h for h in self.header_settings if _target_of(h) != subjects[0]]
                header = f'{subjects[0]}="YOUR TEXT"'
                steps = replace(steps, header_settings=[*others, header])
                purpose = "To set the header, to text in quotes or to other CEL"
                return steps.replay(purpose, "--dry-run")
            case "declare":
                purpose = _DECLARE.format(paths=listing(subjects))
                removal = shlex.join(word for one in subjects for word in ("--set", f"{one}=null"))
                keeping = replace(steps, reencode=True).replay(purpose, "--dry-run")
                return f"{keeping}\nTo send them without it instead, add {removal} to a replay."
            case "retry" if rule != "stream.unique":
                return steps.replay(_RETRY.format(rule=rule), "--dry-run")
        return _PROSE[way].format(rule=shlex.quote(subjects[0]) if subjects else "")

    def _choice_for(self, remedy: Remedy) -> Choice:
        """A mend must reach its letters, and none that are there for another reason."""
        choice = self.choice
        if remedy.unchosen:
            choice = Choice(key=choice.key, partitions=choice.partitions, where=choice.where)
        # The letters of other rules may have the right header, which must stay.
        if remedy.rule and (remedy.way in ("retry", "header") or not choice.rules):
            choice = replace(choice, rules=frozenset([remedy.rule]))
        if remedy.held and choice.rules:
            choice = replace(choice, rules=choice.rules | {KEY_HELD})
        return choice

    def _setting(self, settings: Sequence[str]) -> "NextSteps":
        """Each replaces an earlier one of the same path."""
        by_path = {_target_of(one): one for one in (*self.assignments, *settings)}
        return replace(self, assignments=list(by_path.values()))

    def for_abandoned(self) -> Iterator[str]:
        """For letters that nothing has overtaken. Only a person can tell that one is not real."""
        if not self.cdc:
            yield _ABANDON

    def for_overtaken(self, reasons: Collection[str], *, strict: bool = False) -> Iterator[str]:
        """The ways out for letters that a later record has overtaken, and not superseded."""
        if "overtaken" in reasons:
            yield _TOO_LATE if strict else _ORDER
        if "incomplete" in reasons or (self.cdc and "maybe_stale" in reasons):
            yield _WHOLE_ROW
        if "late_truncate" in reasons:
            yield _LATE_TRUNCATE

    def for_held(self) -> str:
        """For the records that waited behind a letter which is now cleared."""
        held = replace(self, choice=Choice(rules=frozenset([KEY_HELD])))
        return held._line("To send them in order, so that their keys flow again", "replay")

    def for_waiting(self) -> str:
        """For held records, whether or not the letter that they wait behind is cleared."""
        return (
            "Held records have not been judged. They follow, in order, when the letter that they "
            f"wait behind is\nreplayed, and stay when it is dismissed. {self.for_held()}"
        )

    def for_awaited(self) -> str:
        """For held records whose first letter a replay did not choose."""
        awaited = replace(self, choice=Choice(key=self.choice.key))
        return awaited._line("To see what they wait behind, and its way out", "show", "--pending")

    def for_superseded(self) -> str:
        why = "a later record of the key is published"
        return self._line("To clear the superseded", "dismiss", "--superseded", "--why", why)

    def _line(self, purpose: str, command: str, *words: str) -> str:
        given = ("dlq", command, self.contract, *self.choice.flags(), *words)
        return f"{purpose}:\n  {command_line(self.settings, *given)}"
