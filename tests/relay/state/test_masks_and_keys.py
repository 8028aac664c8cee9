"""The mask key of a namespace, and edits that would lift a mask."""

import hmac
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from enforcer.contract.loading import load_contract
from enforcer.errors import EnforcerError
from enforcer.journal.audit import read_audit
from enforcer.journal.mask_key import Fingerprint
from enforcer.journal.names import Names
from enforcer.journal.stream import shared_salt, stream_topics
from enforcer.kafka.cluster import Cluster
from enforcer.relay.reload import validation
from enforcer.relay.reload.mask_key import OTHER_KEY, NamespaceKey, require_mask_key
from enforcer.rules.stream.memory import Memory
from enforcer.rules.stream.rules import Secrets, remembering_rules
from enforcer.settings import Settings
from tests.support import kafka
from tests.support.kafka import Record
from tests.support.processes import invoke
from tests.support.site import messages
from tests.support.streams import TRANSITIONS, UNIQUE, step, write_contract

OLD, NEW = "the key that came first", "the key that replaces it"
PII = {"pii": True}
HASHED = {"parent": {"mask": "hash"}}


def keyed(key):
    return {"ENFORCER_MASK_KEY": key}


STRICT = {"format": "string", "order": "strict"}


def hashed(key):
    return hmac.digest(key.encode(), b"ann", "sha256").hex().encode()


@pytest.mark.parametrize(
    ("clauses", "needs"),
    [
        ({"stream": {"unique": UNIQUE}, "fields": {"id": PII}}, True),
        ({"stream": {"unique": UNIQUE}, "fields": {"parent": PII}}, False),
        ({"stream": {"transitions": TRANSITIONS}, "fields": {"parent": PII}}, True),
        ({"stream": {"transitions": TRANSITIONS}}, False),
        ({"fields": {"parent": {"references": "people.id"} | PII}}, False),  # it stores nothing
        ({"key": STRICT, "fields": {"parent": PII}}, True),
        ({"key": STRICT | {"equals": "id"}, "fields": {"id": PII}}, True),
        ({"key": STRICT | {"equals": "id"}, "fields": {"parent": PII}}, False),
        ({"key": STRICT, "fields": {"parent": PII}, "mode": "observe"}, False),
    ],
)
def test_state_that_hashes_pii_needs_the_key(tmp_path, clauses, needs):
    contract = load_contract(write_contract(tmp_path, "steps", **clauses))
    require_mask_key(contract, OLD.encode())
    if needs:
        with pytest.raises(EnforcerError, match="set ENFORCER_MASK_KEY"):
            require_mask_key(contract, None)
    else:
        require_mask_key(contract, None)


def test_a_key_needs_16_bytes(tmp_path):
    result = invoke("publish", "--rotate-mask-key", env=keyed("q" * 15))
    assert result.exit_code == 2
    assert "16 bytes" in result.output
    assert "qqq" not in result.output
    with pytest.raises(EnforcerError, match="16 bytes"):
        Settings(mask_key=b"q" + bytes(15))
    assert Settings(mask_key=b"q" * 16).mask_key


def test_a_stored_fingerprint_still_matches():
    stored = Fingerprint.decode(
        b'{"format":1,"salt":"5a17",'
        b'"scrypt":"6a0cf8b9dcc2a61c201767f379aa468f1b592ded7b544c15c01ee9a96e0ef7a1"}'
    )
    assert (stored.matches(OLD.encode()), stored.matches(NEW.encode())) == (True, False)


def test_of_replicas_that_start_at_once_one_key_wins(bootstrap, unique, tmp_path):
    contract = load_contract(write_contract(tmp_path, "steps", fields=HASHED))

    def start(name):
        settings = Settings(bootstrap, unique, name, mask_key=name.encode() * 16)
        with closing(NamespaceKey(Cluster(settings))) as key:
            return key.obstacle(contract)

    with ThreadPoolExecutor() as pool:
        first = list(pool.map(start, "abc"))
    assert sorted(first, key=bool) == [None, OTHER_KEY, OTHER_KEY]
    assert list(map(start, "abc")) == first


def test_another_key_serves_the_rest_until_it_is_rotated_in(bootstrap, unique, new_flow, run):
    masked, plain = new_flow("m", fields=HASHED), new_flow("p")
    old = run("--contract", masked.name, env=keyed(OLD))
    masked.send(step("1", parent="ann"))
    assert hashed(OLD) in masked.published(1)[0].value

    new = run(instance="relay-2", env=keyed(NEW))
    plain.send(step("1"))
    plain.published(1)
    assert new.metric("enforcer_reload_refused", contract=masked.name) == 1
    assert "--rotate-mask-key" in new.logs("records wait on ingress")[0]["why"]

    def rotate(*flags):
        where = ("--bootstrap", bootstrap, "--namespace", unique, "--format", "json")
        result = invoke("publish", "--rotate-mask-key", *where, *flags, env=keyed(NEW))
        return json.loads(result.stdout)["outcome"]

    assert [rotate("--dry-run"), rotate(), rotate()] == ["planned", "published", "unchanged"]
    old.wait_until(lambda: old.metric("enforcer_reload_refused") == 1, "the old key's refusal")
    new.wait_until(lambda: new.metric("enforcer_reload_refused") == 0, "the new key's turn")
    masked.send(step("2", parent="ann"))
    assert hashed(NEW) in masked.published(2)[1].value
    trail = read_audit(Cluster(Settings(bootstrap, unique)))
    assert [record.kind for record in trail].count("mask_key") == 1


def test_guessable_state_is_deleted_and_other_state_is_kept(bootstrap, unique, new_flow, run):
    stream = {"unique": {"fields": ["parent"], "within": "1h"}, "transitions": TRANSITIONS}
    flow = new_flow(stream=stream, fields={"parent": PII}, key={"format": "string", "equals": "id"})
    cluster, contract = Cluster(Settings(bootstrap, unique)), load_contract(flow.file)
    changelog, *others = stream_topics(Names(unique), contract, 1)
    cluster.create_topics([changelog, *others])
    # What a relay without the key used to store.
    rules = remembering_rules(contract, Secrets(shared_salt(cluster)))
    memory, stored = Memory({rule.tag: 2**50 for rule in rules}), []
    changes = [rules[0].check(memory, (f"ann{n}",), None, 0)[1] for n in range(40)]
    changes.append(rules[1].check(memory, ("SHIPPED",), b"1", 2**42)[1])
    memory.accept(changes, 0, lambda _t, value, key, _p: stored.append(Record(value, key)), "t", 0)
    kafka.produce(bootstrap, changelog.name, stored)

    without = run()
    assert without.wait() == 2
    assert "ENFORCER_MASK_KEY" in without.output()
    run(env=keyed(OLD))
    flow.send(step("1", "PLACED"))
    assert flow.letters(1)[0].header("enforcer.rules") == "stream.transitions"
    left = {
        record.key: record.value
        for record in kafka.read_all(bootstrap, changelog.name, at_least=81)
    }
    assert [key for key, value in left.items() if value] == [stored[-1].key]


def test_a_deleted_mask_stays_in_force_until_it_is_approved(new_flow, run):
    mart = {"team": "team-payments"}
    flow = new_flow(fields={"parent": {"mask": "redact"}}, consumers={"mart": mart})
    relay = run().wait_until_ready()
    flow.change(fields={})
    for count in (1, 2):
        relay.wait_until(lambda: relay.metric("enforcer_reload_refused") == 1, "the refusal")
        flow.send(step("1", parent="ann"))
        assert b"[redacted]" in flow.published(count)[-1].value
        if count == 1:
            relay.restart()
    assert "`accepts: 2.0.0` from mart" in relay.logs("last good version keeps")[-1]["why"]

    flow.change(fields={}, version="2.0.0", consumers={"mart": mart | {"accepts": "2.0.0"}})

    def in_clear():
        flow.send(step("1", parent="ann"))
        return b"ann" in flow.published()[-1].value

    relay.wait_until(in_clear, "the approved version")


def test_neither_force_nor_another_ingress_lifts_a_mask(site):
    site.edit(fields={"email": {"mask": "redact"}})
    site.accept()
    site.edit(fields={"email": PII})
    report = site.publish("--force", "In a hurry.", status=1)
    assert "Forced" not in messages(report, "mask.changed")
    assert "publishes more" in messages(report, "mask.changed")

    site.edit(topics={"ingress": f"{site.name}.other", "published": site.published})
    found = validation.review(site.cluster, [load_contract(site.file)], has_registry=True)
    assert "mask.changed" in found.refusals[site.name]
    assert found.last_accepted[site.name].mask_of("email") == "redact"


def test_neither_force_nor_other_topics_unmask_a_view(site):
    view = {"topic": f"{site.name}.support"}
    site.edit(fields={"email": {"mask": "redact"}}, views={"support": view})
    site.accept()
    site.edit(views={"support": view | {"unmask": ["email"]}})
    report = site.publish("--force", "In a hurry.", status=1)
    assert "Forced" not in messages(report, "mask.changed")
    assert "in the view support" in messages(report, "mask.changed")

    for name in (site.name, f"{site.name}.other"):
        site.edit(topics={"ingress": f"{name}.in", "published": name})
        found = validation.review(site.cluster, [load_contract(site.file)], has_registry=True)
        assert "in the view support" in found.refusals[site.name]
        assert found.last_accepted[site.name].views["support"].mask_of("email") == "redact"
