"""`dlq replay --set` inside an embedded record."""

import json

import pytest

from enforcer.errors import EnforcerError
from enforcer.ops.dlq.letters import DeadLetter, IngressPosition
from enforcer.ops.dlq.mend.assignment import Unmendable
from enforcer.ops.dlq.mend.mender import Mender
from enforcer.ops.dlq.mend.preview import Previewer
from tests.support import embeds
from tests.support.embeds import ORDER, OUTER, bus_judge, packed, read, unpacked, write

every_outer = pytest.mark.parametrize("outer", OUTER)
EMBEDS = {"embeds": "payload.json"}


def mend(contract, value, *settings):
    letter = DeadLetter(0, 0, 0, b"k", value, [], None, IngressPosition(0, 0, 1))
    mender = Mender(None, None, contract, contract, settings)
    mended = mender.mend(letter)
    preview = Previewer(contract, contract, None, mender.assignments).compare(letter, mended)
    return mended.value, [tuple(change) for change in preview.changes]


@every_outer
@pytest.mark.parametrize("expression", ["this / 100", "payload.total / 100"])
def test_a_value_inside_is_set_and_previewed(outer, expression):
    body = write(outer, ORDER | {"total": 1250})
    value, changes = mend(embeds.contract(outer), body, f"payload.total={expression}")
    event = read(outer, value)
    assert (json.loads(event["payload"]), event["tail"]) == (ORDER, "end")
    assert changes == [("payload.total", "1250", "12.5")]


@every_outer
def test_expressions_read_across_carriers_at_every_depth(outer):
    fields = {"more.*": EMBEDS, "payload.extra": {"embeds": "inner.json"}}
    contract = embeds.contract(outer, fields, embedded={"inner.json": embeds.PAYLOAD})
    body = write(outer, ORDER | {"extra": '{"id": "x"}'}, [{"id": "a"}, {"id": "b"}])
    settings = ["id=payload.extra.id", "more.*.id=this + tail", "payload.extra.id=more[1].id + id"]
    event = read(outer, mend(contract, body, *settings)[0])
    assert event["id"] == "x"
    assert [json.loads(one)["id"] for one in event["more"]] == ["aend", "bend"]
    assert json.loads(json.loads(event["payload"])["extra"]) == {"id": "be"}


@every_outer
def test_an_absent_record_stays_absent(outer):
    body = write(outer, None)
    assert read(outer, mend(embeds.contract(outer), body, "payload.total=1")[0])["tail"] == "end"


def test_text_that_does_not_parse_is_mended_as_text():
    contract, body = embeds.contract("avro"), write("avro", '{"id": "a"')
    with pytest.raises(Unmendable, match="in payload, "):
        mend(contract, body, "payload.total=1")
    assert mend(contract, body, "payload=this + '}'")[0] == write("avro", '{"id": "a"}')


@every_outer
@pytest.mark.parametrize(
    ("wrong", "setting", "right"),
    [
        ({"total": "12.5"}, "payload.total=double(this)", {}),
        ({"total": "12.5"}, "payload.total=double(payload.total)", {}),
        ({"at": "2026-01-01T00:00:00"}, "payload.at=this + 'Z'", {"at": "2026-01-01T00:00:00Z"}),
        ({"phone": "555"}, "payload.phone=null", {}),
        ({"total": 1, "own": [1]}, "payload.total=12.5", {"own": [1]}),
    ],
)
def test_a_record_that_breaks_its_embedded_schema_is_mended(outer, wrong, setting, right):
    value, _ = mend(embeds.contract(outer), write(outer, ORDER | wrong), setting)
    assert json.loads(read(outer, value)["payload"]) == ORDER | right


def test_a_value_that_is_itself_the_text():
    contract = embeds.contract("json-connect", {"": EMBEDS}, schema={"type": "string"})

    def routed(text):
        return json.dumps({"schema": {"type": "string"}, "payload": text}).encode()

    for text, setting in (('{"id": "a"}', "id=id + 'b'"), ('{"id": "ab"', "=this + '}'")):
        event = json.loads(mend(contract, routed(text), setting)[0])
        assert (event["schema"], json.loads(event["payload"])) == ({"type": "string"}, {"id": "ab"})


def test_a_message_in_an_any_is_set():
    contract = bus_judge({"body": {"embeds": ["Logout", "Login"]}}).contract
    value, changes = mend(contract, packed(device="d", tries=9), "body.tries=this - 6")
    assert (unpacked(value).device, unpacked(value).tries) == ("d", 3)
    assert changes == [("body.tries", 9, 3)]
    assert mend(contract, packed("Logout"), "body.tries=1")[0] == packed("Logout")
    with pytest.raises(Unmendable, match="holds another type"):
        mend(bus_judge().contract, packed("Logout"), "body.tries=1")


@pytest.mark.parametrize("setting", ["id=payload.email", "payload.id=payload.email"])
def test_a_masked_value_is_not_copied_into_the_clear(setting):
    contract = embeds.contract("avro", {"payload.email": {"mask": "hash"}})
    with pytest.raises(EnforcerError, match="which is masked, into a field that is not"):
        mend(contract, write("avro", ORDER), setting)


@every_outer
def test_an_undeclared_key_inside_is_shown_only_if_it_looks_like_a_name(outer):
    """Digits name a field in Protobuf, but in the JSON that it embeds they may be a phone's."""
    judge = embeds.judge(outer, {"payload.email": {"mask": "hash"}})
    body = write(outer, ORDER | {"total": "12.5", "nickname": 1, "555010012": 1})
    shown = judge.show(body, None, None)["value"]["payload"]
    assert ("nickname" in shown, "555010012" in json.dumps(shown)) == (True, False)
