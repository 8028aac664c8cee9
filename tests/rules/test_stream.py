import random
import struct
from hashlib import blake2b

import pytest

from enforcer.contract.keying import why_duplicates_scatter
from enforcer.contract.loading import load_contract
from enforcer.rules.stream import memory as stream_memory
from enforcer.rules.stream.memory import CLEARED, Memory, UnreadableState
from enforcer.rules.stream.rules import Secrets, remembering_rules
from enforcer.rules.stream.table import DigestTable
from tests.support.streams import TRANSITIONS, UNIQUE, write_contract

HOUR = 3_600_000
SECRETS = Secrets(b"salt")


class Partition:
    """One rule, its memory, and a changelog that is compacted at once."""

    def __init__(self, folder, secrets=SECRETS, changelog=(), **clauses):
        self.contract = load_contract(write_contract(folder, "steps", **clauses))
        (self.rule,) = remembering_rules(self.contract, secrets)
        self.memory = Memory({self.rule.tag: self.rule.window_ms})
        self.changelog = dict(changelog)
        for key, value in self.changelog.items():
            self.memory.restore(key, value)
        self.memory.commit()

    def send(self, *values, key=b"k", at=0):
        """Returns the finding. Only a warning or a clean record is remembered."""
        finding, change = self.rule.check(self.memory, values or None, key, at)
        if finding is None or finding.rule == "stream.unchecked":
            self.memory.accept([change] if change else [], at, self._produce, "changelog", 0)
        return finding

    def _produce(self, _topic, value, key, _partition):
        self.changelog[key] = value


@pytest.mark.parametrize("shards", [2, 256])
def test_the_table_behaves_like_a_dict_as_it_grows_and_shrinks(shards):
    chance, table, model = random.Random(1), DigestTable(3), {}
    digests = [bytes([chance.randrange(shards)]) + chance.randbytes(15) for _ in range(3000)]
    for share in [0.7] * 8000 + [0.05] * 8000 + [0.7] * 4000:
        digest = chance.choice(digests)
        value = chance.randbytes(3) if chance.random() < share else None
        assert table.put(digest, value) == model.get(digest)
        model[digest] = value
    live = {digest: value for digest, value in model.items() if value}
    assert {digest: table.get(digest) for digest in digests if digest in table} == live
    entries = b"".join(table.next_entries() for _ in digests)
    assert dict(struct.iter_unpack("16s3s", entries)) == live
    assert len(table) == len(live)


def test_the_table_compares_whole_digests_and_refuses_other_sizes():
    table = DigestTable(0)
    table.put(b"a" * 16, b"")
    table.put(b"b" * 16, b"")
    assert b"a" * 8 + b"b" * 8 not in table
    for digest, value in [(b"a" * 15, b""), (b"a" * 16, b"x")]:
        with pytest.raises(ValueError, match="wrong size"):
            table.put(digest, value)


@pytest.mark.parametrize("size", [0, 9, 10, 255, 256, 100_000])
def test_the_stored_key_is_the_keyed_hash_of_the_rule_and_the_key(tmp_path, size):
    def hashed(text):
        return blake2b(text, key=blake2b(b"salt").digest(), digest_size=16).digest()

    part, key = Partition(tmp_path, stream={"transitions": TRANSITIONS}), b"k" * size
    part.send("PAID", key=key)
    prefix = b"stream.transitions state "
    assert list(part.changelog) == [hashed(prefix)[:4] + hashed(prefix + b"%d:" % size + key)]


def test_times_too_far_apart_for_a_signed_number_are_outside_the_window(tmp_path):
    part = Partition(tmp_path, stream={"unique": UNIQUE})
    assert part.send("a", "PAID", at=-(2**63)) is None
    assert part.send("a", "PAID", at=2**63 - 1) is None


def test_unique_holds_within_its_window_of_record_time(tmp_path):
    part = Partition(tmp_path, stream={"unique": UNIQUE})
    assert part.send("a", "PAID", at=5 * HOUR) is None
    assert part.send("a", "SHIPPED", at=5 * HOUR) is None
    assert part.send("aP", "AID", at=5 * HOUR) is None
    finding = part.send("a", "PAID", at=5 * HOUR + 1500)
    assert finding.rule == "stream.unique"
    assert finding.observed == 'id="a", state="PAID" again, 1.5s apart'
    assert part.send("a", "PAID", at=4 * HOUR + 1)
    assert part.send("a", "PAID", at=4 * HOUR) is None
    assert part.send("a", "PAID", at=6 * HOUR - 1)
    assert part.send("a", "PAID", at=6 * HOUR) is None


def test_a_null_or_a_tombstone_is_no_duplicate(tmp_path):
    part = Partition(tmp_path, stream={"unique": UNIQUE})
    assert [part.send("a", None), part.send("a", None), part.send(), part.send()] == [None] * 4


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        (["PLACED", "PAID", "PAID", "SHIPPED", "SHIPPED"], None),
        (["SHIPPED"], None),
        (["SHIPPED", "tombstone", "PLACED"], None),
        (["PLACED", "SHIPPED"], "PAID or CANCELLED after PLACED"),
        (["PLACED", None, "SHIPPED"], "PAID or CANCELLED after PLACED"),
        (["CANCELLED", "PAID"], "no change after CANCELLED, which is terminal"),
        (
            ["LOST", "PLACED"],
            "no change: this key's last state is not in `allow`, so it is terminal",
        ),
    ],
)
def test_transitions(tmp_path, states, expected):
    part = Partition(tmp_path, stream={"transitions": TRANSITIONS})
    *before, last = [part.send() if s == "tombstone" else part.send(s) for s in states]
    assert not any(before)
    assert (last and last.expected) == expected


def test_a_state_belongs_to_its_key_and_lapses(tmp_path):
    part = Partition(tmp_path, stream={"transitions": TRANSITIONS})
    part.send("SHIPPED")
    assert part.send("PLACED", key=b"other") is None
    assert part.send("PLACED", key=None).rule == "key.missing"
    assert part.send("PLACED", at=7 * 24 * HOUR - 1)
    assert part.send("PLACED", at=7 * 24 * HOUR) is None


def test_a_rollback_undoes_additions_deletions_and_expiry(tmp_path):
    part = Partition(tmp_path, stream={"transitions": TRANSITIONS})
    keys = [b"%d" % number for number in range(2000)]
    for key in keys:
        part.send("SHIPPED", key=key)
    part.memory.commit()
    part.send(key=keys[0])
    for _ in range(500):
        part.send("SHIPPED", key=b"new", at=1000 * HOUR)
    assert len(part.memory) < 1500
    part.memory.rollback()
    assert all(part.send("PLACED", key=key) for key in keys)
    assert part.send("PLACED", key=b"new") is None


def test_memory_and_changelog_stay_near_one_window_and_lose_nothing_in_it(tmp_path):
    part = Partition(tmp_path, stream={"unique": UNIQUE})
    for second in range(20_000):
        assert part.send(str(second), "PAID", at=second * 1000) is None
    assert len(part.memory) < 2 * 3600
    assert sum(value is not None for value in part.changelog.values()) == len(part.memory)
    rebuilt = Partition(tmp_path, changelog=part.changelog, stream={"unique": UNIQUE})
    assert all(rebuilt.send(str(n), "PAID", at=19_999_000) for n in range(16_400, 20_000))


def test_a_backfill_of_old_records_is_remembered(tmp_path):
    part = Partition(tmp_path, stream={"unique": UNIQUE})
    part.send("today", "PAID", at=1000 * HOUR)
    assert not any(part.send(str(number), "PAID") for number in range(3000))
    assert all(part.send(str(number), "PAID") for number in range(3000))


def test_at_the_limit_new_keys_warn_and_old_ones_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(stream_memory, "MAX_KEYS", 3)
    part = Partition(tmp_path, stream={"unique": UNIQUE})
    findings = [part.send(name, "PAID") for name in "abcda"]
    assert [f and f.rule for f in findings] == [None] * 3 + ["stream.unchecked", "stream.unique"]


def test_pii_is_withheld_and_its_hash_needs_the_mask_key(tmp_path):
    def stored_keys(secrets, **fields):
        part = Partition(tmp_path, secrets, stream={"unique": UNIQUE}, fields=fields)
        part.send("ann@example.com", "PAID")
        return set(part.changelog), part.send("ann@example.com", "PAID")

    keyed = Secrets(b"salt", b"mask key")
    assert stored_keys(SECRETS)[0] == stored_keys(keyed)[0] != stored_keys(Secrets(b"other"))[0]
    keys, finding = stored_keys(keyed, id={"pii": True})
    assert keys != stored_keys(SECRETS, id={"pii": True})[0]
    assert "ann@" not in str(finding)


def test_state_of_a_changed_rule_is_counted_and_expires(tmp_path):
    old = Partition(tmp_path, stream={"unique": UNIQUE})
    old.send("a", "PAID")
    stream = {"unique": {"fields": ["id"], "within": "1h"}}
    new = Partition(tmp_path, changelog=old.changelog, stream=stream)
    assert new.memory.retired_keys == 1
    for number in range(8):
        new.send(str(number), at=2 * HOUR)
    assert new.memory.retired_keys == 0


FROZEN = {
    "unique": ("48af5e295fd1be6918cf2c8d1d894ea19a3340f5", "01000000000036ee80000000000036ee80"),
    "transitions": (
        "e61a46bba882505eea523075911d95995e3ad487",
        "01000000000036ee80000000000036ee8083f2f28466df6991",
    ),
}


def test_frozen_changelog_records_still_apply(tmp_path):
    def restored(name, clause):
        changelog = [tuple(map(bytes.fromhex, FROZEN[name]))]
        return Partition(tmp_path, changelog=changelog, stream={name: clause})

    assert restored("unique", UNIQUE).send("a", "PAID", at=HOUR + 1).rule == "stream.unique"
    assert restored("transitions", TRANSITIONS).send("PLACED").expected == "SHIPPED after PAID"


@pytest.mark.parametrize(
    ("key", "value"),
    [(None, b"x"), (b"short", b"x"), (bytes(20), b"{}"), (bytes(20), b"\x01")],
)
def test_foreign_changelog_records_are_skipped(key, value):
    memory = Memory({})
    assert not memory.restore(key, value)
    assert memory.restore(bytes(20), b"\x01" + bytes(16))
    assert len(memory) == 1


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(UnreadableState, match="upgrade"):
        Memory({}).restore(bytes(20), b"\x02" + bytes(16))


def test_advice_where_duplicates_could_land_on_different_partitions(tmp_path):
    loose = Partition(tmp_path, stream={"unique": UNIQUE}).contract
    keyed = Partition(tmp_path, stream={"unique": UNIQUE}, key={"equals": "id"}).contract
    assert "key.equals" in why_duplicates_scatter(loose)
    assert why_duplicates_scatter(keyed) is None


def test_a_memory_recalls_the_latest_that_any_partition_knew_of_a_key():
    tag, digests = b"rule", [blake2b(b"%d" % n, digest_size=16).digest() for n in range(100)]

    def remembering(at_ms, state, known):
        memory = Memory({tag: 1000})
        memory.accept([(tag, one, at_ms, state) for one in known], at_ms, None, None, 0)
        return memory

    merged = Memory({})
    merged.absorb(remembering(20, b"later!!!", digests[:50]))
    merged.absorb(remembering(10, b"earlier!", digests))
    own = remembering(15, b"our own!", [digests[0], digests[99]])
    own.inherited = merged
    own.accept([(tag, digests[1], 5, None)], 15, None, None, 0)
    states = [own.recall(tag, one)[1] for one in digests]
    assert states == [b"later!!!", CLEARED, *[b"later!!!"] * 48, *[b"earlier!"] * 49, b"our own!"]
