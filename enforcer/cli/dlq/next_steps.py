"""The commands that finish what a `dlq` command has shown, with the same contract and filters.

No command printed here may lose an event. The only letters that one dismisses are the superseded.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from enforcer.contract.contract import Contract
from enforcer.contract.rule_ids import TYPE_RULES, header_rules
from enforcer.judge.typed_rules import typed_rules
from enforcer.monitor.next_step import REFUSED_SCHEMA, command_line
from enforcer.ops.dlq.letters import Choice
from enforcer.rules.cel.context import headers_read
from enforcer.rules.cel.syntax import parse
from enforcer.settings import Settings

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
_CORRECT_ROW = """\
Correct each row in the database, and its new record supersedes the letter. If the row is right,
change the contract or waive the rule, and replay again."""
_ABANDON = "A record that should never have been produced can be given up with `dlq dismiss`."


def headers_to_mend(contract: Contract) -> dict[str, str]:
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
    header_of: Mapping[str, str] = field(default_factory=dict)  # from `headers_to_mend`

    def replay(self, purpose: str, *flags: str) -> str:
        mend = [word for given in self.assignments for word in ("--set", given)]
        mend += [word for given in self.header_settings for word in ("--set-header", given)]
        mend += ["--reencode"] * self.reencode + (
            ["--to", self.successor] if self.successor else []
        )
        return self._line(purpose, "replay", *mend, *flags)

    def for_rejected(self, rules: Collection[str]) -> Iterator[str]:
        """The ways out for letters that break these rules."""
        tried = self.assignments or self.reencode or self.successor
        if of_header := next((rule for rule in rules if rule in self.header_of), None):
            yield self._for_header(of_header, is_only_rule=len(rules) == 1)
            if not (rules := [rule for rule in rules if rule not in self.header_of]):
                return
        if not tried and REFUSED_SCHEMA.intersection(rules):
            purpose = "To write them in the contract's schema"
            yield replace(self, reencode=True).replay(purpose, "--dry-run")
        elif self.cdc and not tried:
            yield _CORRECT_ROW  # a mended copy would differ from the row in the database
        else:
            path = next((rule.rpartition(":")[0] for rule in rules if ":" in rule), "PATH")
            kept = [one for one in self.assignments if one.partition("=")[0].strip() != path]
            # With a space, so that it is printed in the quotes that an expression needs.
            again = replace(self, assignments=[*kept, f"{path}=YOUR EXPRESSION"])
            yield again.replay("To mend them, with CEL such as `this / 100`", "--dry-run")

    def _for_header(self, rule: str, *, is_only_rule: bool) -> str:
        name = self.header_of[rule]
        kept = [one for one in self.header_settings if one.partition("=")[0].strip() != name]
        # The letters of other rules may have the right header, which must not be overwritten.
        choice = self.choice if is_only_rule else replace(self.choice, rules=frozenset([rule]))
        again = replace(self, choice=choice, header_settings=[*kept, f'{name}="YOUR TEXT"'])
        return again.replay("To set the header, to text in quotes or to other CEL", "--dry-run")

    def for_abandoned(self) -> Iterator[str]:
        """For letters that nothing has overtaken. Only a person can tell that one is not real."""
        if not self.cdc:
            yield _ABANDON

    def for_overtaken(self, reasons: Collection[str]) -> Iterator[str]:
        """The ways out for letters that a later record has overtaken, and not superseded."""
        if "overtaken" in reasons:
            yield _ORDER
        if "incomplete" in reasons or (self.cdc and "maybe_stale" in reasons):
            yield _WHOLE_ROW
        if "late_truncate" in reasons:
            yield _LATE_TRUNCATE

    def for_superseded(self) -> str:
        why = "a later record of the key is published"
        return self._line("To clear the superseded", "dismiss", "--superseded", "--why", why)

    def _line(self, purpose: str, command: str, *words: str) -> str:
        given = ("dlq", command, self.contract, *self.choice.flags(), *words)
        return f"{purpose}:\n  {command_line(self.settings, *given)}"
