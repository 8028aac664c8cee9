"""The corners of the rules for a table. tests/cases/table_stories.yaml has their everyday work."""

import json

import pytest
import yaml

from enforcer.contract.loading import load_contract
from enforcer.judge.judge import ContractJudge
from enforcer.relay.reload.mask_key import why_key_is_needed
from enforcer.rules.stream import memory as stream_memory
from enforcer.rules.stream.events import Events
from enforcer.rules.stream.memory import Memory
from enforcer.rules.stream.rows import RowRule
from enforcer.rules.stream.rules import Secrets, TransitionsRule, UniqueRule, remembering_rules
from tests.support.judging import record
from tests.support.streams import write_contract
from tests.support.tables import COLUMNS, change, story_clauses, write_table

HOUR = 3_600_000
SECRETS = Secrets(b"salt")
STREAM = story_clauses("rows")["stream"]


class Table:
    """One rule on one partition, and its changelog."""

    def __init__(self, folder, name, flat=False, **clauses):
        file = write_contract(folder, "rows", **{"stream": {name: STREAM[name]}} | clauses)
        write_table(file)
        if flat:
            kinds = COLUMNS | {"__op": "string", "__deleted": "string"}
            properties = {name: {"type": [kind, "null"]} for name, kind in kinds.items()}
            schema = {"type": "object", "properties": properties}
            (file.parent / "table.json").write_text(json.dumps(schema))
            file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text().replace("after.", ""))))
        self.contract = load_contract(file)
        (self.rule,) = remembering_rules(self.contract, SECRETS)
        self.memory = Memory(dict.fromkeys(self.rule.tags, self.rule.window_ms))
        self._events, self._judge = Events(self.contract), ContractJudge(self.contract)

    def send(self, record, at=0, replayed=False):
        """Returns the broken rule, if any."""
        violation, changes = self.rule.propose(*self._asked(record, at, replayed))
        if violation is None:
            self.memory.accept(changes, at, None, None, None)
        return violation and violation.rule

    def dead_letter(self, record, replayed=False):
        self.memory.accept(self.rule.follow(*self._asked(record, 0, replayed)), 0, None, None, None)

    def restore_plain(self, plain, value, key):
        """Takes in what the rule stored when it did not yet know rows."""
        _, change = plain.check(Memory({}), (value,), key, 0)

        def produce(_topic, stored, stored_key, _partition):
            assert self.memory.restore(stored_key, stored)

        Memory({plain.tag: HOUR}).accept([change], 0, produce, "changelog", 0)
        assert self.memory.retired_keys == 0

    def _asked(self, record, at, replayed):
        paths = [field.path for field in self.rule.fields] + self._events.paths
        values = record.value and self._judge.reader(paths)(record.value, None)
        own = values and values[: len(self.rule.fields)]
        return self.memory, own, record.key, at, self._events.of(values, replayed)


def flat(id, op, **columns):
    deleted = "true" if op == "d" else "false"
    value = json.dumps({"id": id, "__op": op, "__deleted": deleted, **columns})
    return change("c", id)._replace(value=value.encode())


def test_a_value_is_free_once_its_row_has_been_quiet_for_the_window(tmp_path):
    table = Table(tmp_path, "unique")
    assert table.send(change("c", 1, ref="a")) is None
    assert table.send(change("u", 1, ref="a"), at=HOUR - 1) is None
    assert table.send(change("c", 2, ref="a"), at=HOUR) == "stream.unique"
    assert table.send(change("c", 2, ref="a"), at=2 * HOUR) is None


def test_a_table_without_a_key_goes_by_before(tmp_path):
    table, old = Table(tmp_path, "unique"), {"ref": "a"}
    assert table.send(change("r", None, ref="a")) is None
    assert table.send(change("u", None, old, ref="a")) is None
    assert table.send(change("r", None, ref="a")) == "stream.unique"
    assert table.send(change("u", None, {"ref": "b"}, ref="a")) == "stream.unique"
    assert table.send(change("d", None, old)) is None
    assert table.send(change("c", None, ref="a")) is None


def test_flattened_rows(tmp_path):
    unique, steps = (Table(tmp_path / name, name, flat=True) for name in STREAM)
    rows = [flat(1, "c", ref="a"), flat(1, "u", ref="a"), flat(2, "c", ref="a")]
    rows += [flat(1, "d", ref="a"), flat(2, "c", ref="a")]
    assert list(map(unique.send, rows)) == [None, None, "stream.unique", None, None]
    assert steps.send(flat(1, "c", status="paid")) is None
    assert steps.send(flat(1, "u", status="placed")) == "stream.transitions"
    assert steps.send(flat(1, "r", status="placed")) is None
    assert steps.send(flat(1, "d", status="")) is None


def test_unique_on_a_log_position_still_compares_events(tmp_path):
    stream = {"unique": {"fields": ["after.id", "source.lsn"], "within": "1h"}}
    assert not isinstance(Table(tmp_path, "unique", stream=stream).rule, RowRule)


def test_state_from_before_the_rules_knew_rows_still_applies(tmp_path):
    table = Table(tmp_path / "u", "unique")
    plain = UniqueRule(table.contract, table.contract.spec.stream.unique, SECRETS)
    table.restore_plain(plain, "a", b"1")
    assert table.send(change("c", 2, ref="a")) == "stream.unique"
    assert table.send(change("u", 1, ref="a")) is None
    assert table.send(change("u", 2, ref="a")) == "stream.unique"

    table = Table(tmp_path / "t", "transitions")
    plain = TransitionsRule(table.contract, table.contract.spec.stream.transitions, SECRETS)
    table.restore_plain(plain, "paid", b"1")
    assert table.send(change("u", 1, status="placed")) == "stream.transitions"
    assert table.send(change("u", 1, status="shipped")) is None


def test_a_replayed_letter_is_not_excused_by_itself(tmp_path):
    table, jump = Table(tmp_path, "transitions"), change("u", 1, status="delivered")
    table.send(change("c", 1, status="placed"))
    for replayed in (False, True):
        assert table.send(jump, replayed=replayed) == "stream.transitions"
        table.dead_letter(jump, replayed)
    assert table.send(jump, replayed=True) == "stream.transitions"


@pytest.mark.parametrize("replayed", [["paid", "shipped"], ["shipped"], ["paid"]])
def test_valid_letters_replay_and_the_row_goes_on(tmp_path, replayed):
    table = Table(tmp_path, "transitions")
    table.send(change("c", 1, status="placed"))
    for state in ("paid", "shipped"):
        table.dead_letter(change("u", 1, status=state))
    for state in replayed:
        assert table.send(change("u", 1, status=state), replayed=True) is None
    assert table.send(change("u", 1, status="placed")) == "stream.transitions"
    assert table.send(change("u", 1, status="delivered")) is None


def test_after_an_unreadable_letter_one_update_sets_the_state(tmp_path):
    table = Table(tmp_path, "transitions")
    table.send(change("c", 1, status="placed"))
    table.dead_letter(change("x", 1))
    assert table.send(change("u", 1, status="shipped")) is None
    assert table.send(change("u", 1, status="paid")) == "stream.transitions"


@pytest.mark.parametrize("name", STREAM)
def test_at_the_limit_a_new_row_is_unchecked_and_letters_add_nothing(tmp_path, monkeypatch, name):
    monkeypatch.setattr(stream_memory, "MAX_KEYS", 2)
    table = Table(tmp_path, name)
    rows = [change("c", id, ref=str(id), status="placed") for id in (1, 2, 3, 1)]
    assert list(map(table.send, rows)) == [None, None, "stream.unchecked", None]
    if name == "transitions":
        table.dead_letter(rows[2])
        assert len(table.memory) == 2


def test_unique_needs_the_mask_key_where_the_row_key_may_be_pii(tmp_path):
    fields = {"after.n": {"pii": True}}
    assert why_key_is_needed(Table(tmp_path / "a", "unique").contract) is None
    assert why_key_is_needed(Table(tmp_path / "b", "unique", fields=fields).contract)
    tied = Table(tmp_path / "c", "unique", fields=fields, key={"equals": "after.id"})
    assert why_key_is_needed(tied.contract) is None


@pytest.mark.parametrize(
    ("columns", "equals", "is_needed"),
    [
        (["id", "n"], "after.id", True),
        (["id", "n"], "after", True),
        (["id", "boss"], "after.id", False),
        (["number"], "after.id", False),
    ],
)
def test_transitions_needs_the_mask_key_where_any_part_of_the_key_is_pii(
    tmp_path, columns, equals, is_needed
):
    schema = record("Key", **dict.fromkeys(columns, "int"))
    (tmp_path / "rows").mkdir()
    (tmp_path / "rows" / "key.avsc").write_text(json.dumps(schema))
    key = {"format": "avro", "schema": "key.avsc", "equals": equals}
    table = Table(tmp_path, "transitions", fields={"after.n": {"pii": True}}, key=key)
    assert bool(why_key_is_needed(table.contract)) == is_needed
