"""Follows the advice for every rule that a letter can have, by running the printed commands.

The producers are pydantic with Confluent's JSONSerializer, and Confluent's other two serializers.
"""

import json
import re
import shlex
from datetime import UTC, datetime
from decimal import Decimal
from itertools import pairwise
from types import SimpleNamespace

import pydantic
import pytest
import yaml
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from enforcer.cli.dlq.next_steps import NextSteps
from enforcer.contract.loading import load_contract
from enforcer.journal.ledger import Breach
from enforcer.judge.dead_letter import DeadLetters, parse_dead_letter
from enforcer.monitor.next_step import next_command
from enforcer.ops.dlq.letters import Choice, DeadLetter, IngressPosition
from enforcer.ops.dlq.remedies import Adviser
from enforcer.ops.offline import OfflineJudge
from enforcer.registry.client import Registry
from enforcer.registry.schemas import RegisteredSchema
from enforcer.schema.varint import encode_long, varint
from enforcer.settings import Settings
from tests.support import advice, formats, judging, kafka
from tests.support.incident import Incident
from tests.support.processes import invoke

# A command under such a heading is for after a step that the reader must take elsewhere.
CONDITIONAL = ("To keep", "Only the relay")


class Desk:
    """Someone who does what the messages say, and knows only the `expressions`, by path."""

    def __init__(self, site, format, schema, expressions, **clauses):
        self.site, self.format, self.expressions = site, format, expressions
        self.schema = site.file.parent / f"schema{formats.SUFFIXES[format]}"
        self.schema.write_text(schema)
        topics = {"ingress": site.ingress, "published": site.published}
        document = {"enforcer": 1, "contract": site.name, "version": "1.0.0", "format": format}
        document |= {"owner": "team-payments", "schema": self.schema.name, "topics": topics}
        site.file.write_text(yaml.safe_dump(document | clauses))
        self.incident = Incident(site, partitions=1, registers=False)
        self.client = SchemaRegistryClient({"url": site.registry})
        self.context = SerializationContext(site.ingress, MessageField.VALUE)
        self.said = ""

    def ship(self, **values):
        records = (kafka.Record(value, key.encode(), partition=0) for key, value in values.items())
        self.incident.settle(*records)

    def follow(self, result, chain=()):
        """Takes the first way out that is offered, to its end. False if there was none to take."""
        assert result.exit_code in (0, 1), result.output
        self.said += result.output
        lines = result.output.splitlines()
        for purpose, command in pairwise(lines):
            if not command.startswith("  enforcer "):
                continue
            if purpose.startswith(CONDITIONAL):
                continue
            assert command not in chain, f"the advice loops:\n{result.output}"
            assert "dismiss" not in command
            words = [self._filled(word) for word in shlex.split(command)[1:]]
            if None in words:
                continue
            answer = invoke(*words)
            assert not re.search(r"^(Sent|Would send) 0 |\d lose ", answer.output, re.M), (
                answer.output
            )
            if answer.stdout.startswith("Sent "):
                self.incident.settle()
                return True
            return self.follow(answer, (*chain, command))
        return False

    def _filled(self, word):
        path, blank, _ = word.partition("=YOUR EXPRESSION")
        if not blank:
            return word
        return f"{path}={self.expressions[path]}" if path in self.expressions else None

    def work(self):
        while self.follow(self.incident.dlq("list")):
            pass

    def pending(self):
        letters = self.incident.report("show", "--pending", "--quick", status=0)["dead_letters"]
        return sorted(rule for letter in letters for rule in letter["rules"])

    def answer_alerts(self):
        """Runs the command of each pending rule's breach, and returns what each said."""
        site, said = self.site, {}
        settings = Settings(
            bootstrap=site.bootstrap, registry=site.registry, namespace=site.namespace
        )
        site.accept()
        for rule in dict.fromkeys(self.pending()):
            known = {"contract": site.name, "rule": rule, "kind": "violation", "expected": ""}
            breach = Breach.model_construct(**known, quarantined=1, pending=1, resolved_at=1)
            answer = invoke(*shlex.split(next_command(breach, settings))[1:])
            assert (answer.exit_code, "held back" in answer.output) == (0, False), answer.output
            said[rule] = " ".join(answer.stderr.split())
        return said

    def published(self):
        """As the contract's viewer shows them, by key."""
        judge = OfflineJudge(load_contract(self.site.file), Registry(self.site.registry))
        found = {}
        for record in kafka.read_all(self.site.bootstrap, self.site.published):
            judge.rule(record.value, record.key, [], record.timestamp)
            found[record.key.decode()] = judge.judge.show(record.value, None, None)["value"]
        return found

    def redefine(self, schema):
        self.schema.write_text(schema)
        self.site.accept()
        formats.register(self.site.registry, f"{self.site.published}-value", self.format, schema)


class Payment(pydantic.BaseModel):
    id: str
    cents: int
    paid_at: datetime
    rate: float = 1.0
    email: str = ""


def test_json(site):
    schema = Payment.model_json_schema()
    fields = {"cents": {"max": 1000}, "email": {"mask": "redact"}}
    desk = Desk(site, "json", json.dumps(schema), {"cents": "this / 100"}, fields=fields)
    serialize = JSONSerializer(json.dumps(schema), desk.client)
    noon = datetime(2026, 1, 2, 12, tzinfo=UTC)

    def paid(**changes):
        payment = Payment(**{"id": "p", "cents": 5, "paid_at": noon, "email": "secret"} | changes)
        return serialize(payment.model_dump(mode="json"), desk.context)

    def edited(old, new):
        """As a producer that doesn't validate would send it."""
        text, count = re.subn(old, new, paid())
        assert count == 1
        return text

    naive = paid(paid_at=noon.replace(tzinfo=None))
    desk.ship(
        naive=naive,
        both=paid(paid_at=noon.replace(tzinfo=None), cents=5000),
        quoted=edited(rb'"cents": ?5', b'"cents":"5"'),
        case=edited(b'"cents"', b'"Cents"'),
        null=edited(rb'"rate": ?1.0', b'"rate":null'),
        undeclared=edited(b"}$", b',"tip":1.50}'),
        cut=paid()[:-1],
        deep=edited(b"}$", b',"x":' + b"[" * 101 + b"]" * 101 + b"}"),
        unframed=paid()[5:],
        unknown=b"\0\x7f\0\0\0" + paid()[5:],
    )
    desk.work()
    assert '"2026-01-02T12:00:00"' in desk.said
    assert {key: one["cents"] for key, one in desk.published().items()} == {
        **dict.fromkeys(["naive", "quoted", "case", "null"], 5),
        "both": 50,
    }
    assert naive.replace(b':00"', b':00Z"') in [one.value for one in desk.incident.replayed()]
    said = desk.answer_alerts()
    assert "To keep tip, declare it" in said.pop("schema.unlisted")
    assert set(said) == {"json.malformed", "json.limit", "wire.framing", "wire.unknown_schema"}
    assert all("producer send them again" in one and "--set" not in one for one in said.values())

    schema["properties"]["tip"] = {"type": "number"}
    desk.redefine(json.dumps(schema))
    desk.work()
    assert (desk.published()["undeclared"]["tip"], "secret" in desk.said) == ("1.5", False)

    # The way out for another framing: a copy of the file that has it.
    copy = site.file.with_name("copy.yml")
    copy.write_text(site.file.read_text() + "wire: bare\n")
    flags = ("--rule", "wire.framing", "--to", site.file, *desk.incident.flags)
    assert invoke("dlq", "replay", copy, *flags).stdout.startswith("Sent 1 ")


def test_protobuf(site):
    body = """message Order { string id = 1; Status status = 2; google.protobuf.Timestamp at = 3;
        Status next = 4; }
        enum Status { NEW = 0; PAID = 1; }"""
    schema = formats.proto(body, "google/protobuf/timestamp.proto")
    expressions = {"status": "'PAID'", "at": "timestamp(this.seconds / 1000)"}
    desk = Desk(site, "protobuf", schema, expressions)
    order = formats.message_class(schema)
    serialize = ProtobufSerializer(order, desk.client, {"use.deprecated.format": False})

    def ordered(message):
        return serialize(message, desk.context)

    desk.ship(
        enum=ordered(order(id="a", status=7)),
        millis=ordered(order(id="b", at={"seconds": 1_767_355_200_000})),
        newer=ordered(order(id="e", next=2)),
        relayed=ordered(order.FromString(b"\x0a\1c\x48\7")),  # from a service with a newer class
        cut=ordered(order(id="d"))[:-1],
    )
    desk.work()
    published = desk.published()
    assert (published["enum"]["status"], published["millis"]["at"][:13]) == (
        "PAID",
        "2026-01-02T12",
    )
    said = desk.answer_alerts()
    assert "--set 9=null" in said["protobuf.unknown_field"]
    assert "producer send them again" in said["protobuf.malformed"]

    [keeping] = re.findall(r"To keep 9, .*? (enforcer .*?) To send", said["protobuf.unknown_field"])
    wider = schema.replace("id = 1;", "id = 1; int32 tip = 9;")
    desk.redefine(wider.replace("PAID = 1;", "PAID = 1; SENT = 2;"))
    assert "Would send 2 " in invoke(*shlex.split(keeping)[1:]).stdout
    desk.work()
    assert desk.published()["newer"]["next"] == "SENT"
    assert (desk.published()["relayed"]["tip"], desk.pending()) == (7, ["protobuf.malformed"])


def test_avro_and_the_rules_of_every_format(site):
    def schema(scale=2, *more):
        amount = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale}
        fields = [("id", "string"), ("ref", {"type": "string", "logicalType": "uuid"})]
        fields = [{"name": name, "type": type} for name, type in (*fields, ("amount", amount))]
        return json.dumps({"type": "record", "name": "R", "fields": [*fields, *more]})

    uuid = "123e4567-e89b-12d3-a456-426614174000"
    clauses = {"key": {"format": "string", "equals": "id"}, "tombstones": "quarantine"}
    clauses |= {"unlisted_schemas": "quarantine", "rules": {"small": {"check": "amount < 100"}}}
    expressions = {"ref": "this.trim()", "amount": "this / 100", "id": "key()"}
    desk = Desk(site, "avro", schema(), expressions, **clauses)

    def written(id, text=None, **changes):
        context = SerializationContext(f"{site.name}-{len(text or '')}-{id}", MessageField.VALUE)
        record = {"id": id, "ref": uuid, "amount": Decimal(1), "note": "kept"} | changes
        return AvroSerializer(desk.client, text or schema())(
            record, context if text else desk.context
        )

    noted = schema(2, {"name": "note", "type": "string", "default": ""})
    desk.ship(
        spaced=written("spaced", ref=f" {uuid}"),
        large=written("large", amount=Decimal(500)),
        rescaled=written("rescaled", schema(4)),
        other=written("another"),
        trailing=written("trailing") + b"!",
        cut=written("cut")[:-1],
        noted=written("noted", noted),
        gone=None,
    )
    desk.incident.settle(kafka.Record(written("keyless"), None, partition=0))
    for rule in ("avro.logical_type", "small", "schema.meaning", "key.equals"):
        assert desk.follow(desk.incident.dlq("show", "--rule", rule)), desk.said
    assert {key: (one["id"], one["amount"]) for key, one in desk.published().items()} == {
        key: (key, "5.00" if key == "large" else "1.00")
        for key in ("spaced", "large", "rescaled", "other")
    }
    said = desk.answer_alerts()
    assert "producer send them again" in said["avro.trailing_bytes"] + said["avro.malformed"]

    # Writing it in the contract's schema would lose a field, so the advice is to pull.
    assert re.search(r"enforcer pull \S+ --schema-id \d+ --bump", said["schema.unlisted"])
    tried = desk.incident.dlq("replay", "--rule", "schema.unlisted", "--reencode", "--dry-run")
    assert "lacks note" in tried.stdout
    assert all(
        "--dry-run" in words for words in advice.printed_commands(tried) if words[0] == "dlq"
    )

    for rule in ("wire.tombstone", "key.missing"):
        [command] = re.findall(r"`enforcer (waive .*?)`", said[rule])
        assert invoke(*shlex.split(command.replace("FILE", str(site.file)))).exit_code == 0
        assert desk.follow(desk.incident.dlq("show", "--rule", rule))
    assert desk.pending() == ["avro.malformed", "avro.trailing_bytes", "schema.unlisted"]


def test_a_schema_that_breaks_with_the_past(site):
    def schema(**more):
        return judging.record(id="string", **more)

    optional = (["null", "string"], {"default": None})
    desk = Desk(site, "avro", json.dumps(schema(note=optional)), {}, retired=["fax"])

    def written(writer, **fields):
        subject = f"{site.name}-{'-'.join(fields)}"
        schema_id = formats.register(site.registry, subject, "avro", json.dumps(writer))
        return formats.prefix("avro", schema_id) + judging.encode(writer, {"id": "a", **fields})

    desk.redefine(desk.schema.read_text())
    desk.ship(
        strict=written(schema(note="string"), note="kept"),
        faxed=written(schema(note=optional, fax=optional), note="kept", fax="555"),
    )
    assert desk.pending() == ["schema.backward", "schema.retired"]
    assert desk.follow(desk.incident.dlq("show", "--rule", "schema.backward")), desk.said
    assert desk.published() == {"strict": {"id": "a", "note": "kept"}}

    # The gate would refuse to take the field back, and no printed command may give its value up.
    shown = desk.incident.dlq("show", "--rule", "schema.retired")
    tried = desk.incident.dlq("replay", "--rule", "schema.retired", "--reencode", "--dry-run")
    for said in (" ".join(one.output.split()) for one in (shown, tried)):
        assert ("has retired fax" in said, "pull" in said) == (True, False), said
    assert ("add --reencode" in shown.stderr, desk.follow(shown)) == (True, False)
    assert desk.incident.dlq("replay", "--reencode").stdout.startswith("Sent 1 ")
    desk.incident.settle()
    assert desk.published()["faxed"] == {"id": "a", "note": "kept"}


def test_json_in_an_avro_string(site):
    payload = formats.obj("id", id="integer", email="string", at=ROW["properties"]["at"])
    inner = site.file.with_name("payload.json")
    inner.write_text(json.dumps(payload))
    outbox = json.dumps(judging.record(payload="string"))
    fields = {"payload": {"embeds": inner.name}, "payload.email": {"mask": "redact"}}
    desk = Desk(site, "avro", outbox, {"payload": "this + '}'"}, fields=fields)
    serialize = AvroSerializer(desk.client, outbox)
    texts = {
        "naive": '{"id": 1, "at": "2026-01-02T12:00:00", "email": "secret"}',
        "quoted": '{"id": "1"}',
        "case": '{"ID": 1}',
        "cut": '{"id": 1',
        "undeclared": '{"id": 1, "tip": 2}',
    }
    desk.ship(**{key: serialize({"payload": text}, desk.context) for key, text in texts.items()})
    assert desk.pending() == ["payload:embeds"] * 4 + ["schema.unlisted"]
    desk.work()
    published = {key: one["payload"] for key, one in desk.published().items()}
    assert {key: one["id"] for key, one in published.items()} == dict.fromkeys([*texts][:4], 1)
    assert datetime.fromisoformat(published["naive"]["at"]) == datetime(2026, 1, 2, 12, tzinfo=UTC)
    said = desk.answer_alerts()["schema.unlisted"]
    assert ("To keep payload.tip, declare it" in said, "payload.tip=null" in said) == (True, True)

    payload["properties"]["tip"] = {"type": "integer"}
    inner.write_text(json.dumps(payload))
    desk.work()
    assert (desk.published()["undeclared"]["payload"]["tip"], "secret" in desk.said) == (2, False)


@pytest.mark.parametrize(
    ("rule", "said", "runs"),
    [
        ("stream.unique", "repeats the values", False),
        ("stream.transitions", "Only the relay can check", False),
        ("customer_id:references", "Only the relay can check customer_id:references", False),
        ("key.partition", "To send those that now pass", True),
        ("stream.unchecked", "To send those that now pass", True),
        ("publish.refused", "Change that setting", False),
        ("wire.headers", "from its offset on ingress", False),
    ],
)
def test_the_rules_that_only_a_relay_finds(site, rule, said, runs):
    stream = {"unique": {"fields": ["order_id"], "within": "1h"}}
    stream["transitions"] = {"field": "status", "within": "1h", "allow": {"PLACED": ["PAID"]}}
    fields = {"customer_id": {"references": "customers.customer_id"}}
    site.edit(stream=stream, key={"format": "string"}, fields=fields)
    incident = Incident(site, partitions=1)
    incident.settle(incident.record(b"k"), also_broken=rule)
    shown = incident.dlq("show", "--quick")
    assert (said in shown.stderr, "--set" in shown.stderr) == (True, False)
    assert ("To send" in shown.stderr) == runs
    for tried in advice.follow(shown):
        assert "Would send 1 " in tried.stdout


ROW = formats.obj("id", id="integer", email="string", at={"type": "string", "format": "date-time"})
TYPES = {"oneOf": [formats.obj(name, **{name: "integer"}) | {"title": name} for name in "AB"]}
MASKED = {"fields": {"email": {"mask": "redact"}}}


@pytest.mark.parametrize(
    ("ours", "theirs", "value", "clauses", "rule", "said"),
    [
        (ROW, None, '{"id":1}', {"key": {"format": "long"}}, "key.format", "waive FILE key.format"),
        (ROW, None, '{"id":1,"email":"a-key"}', MASKED, "key.exposes", "producer send them again"),
        (ROW, None, '{"id":1}', {"wire": "connect"}, "json.malformed", "--reencode --dry-run"),
        (ROW, None, '{"id":1,"Email":"a"}', MASKED, "json.schema", "--set email=this --dry-run"),
        (ROW, None, '{"id":1,"at":"x","At":"y"}', {}, "json.schema", "add --set At=null"),
        (ROW, None, '{"id":1,"a@b.c":1}', MASKED, "schema.unlisted", "add --set '*=null'"),
        (ROW, None, "{}", {}, "json.schema", "--set 'id=YOUR EXPRESSION'"),
        (ROW, '"Avro"', "{}", {}, "schema.invalid", "Their schema can't be found"),
        (ROW, formats.obj("id", id="string"), '{"id":"1"}', {}, "schema.forward", "id=YOUR EXP"),
        (TYPES, formats.obj(C="integer") | {"title": "C"}, "{}", {}, "schema.unlisted", "the type"),
    ],
)
def test_the_other_rules_get_one_way_out(ours, theirs, value, clauses, rule, said):
    value = (b"" if theirs is None else formats.prefix("json", 1)) + value.encode()
    clauses = clauses if theirs is None else {"wire": "confluent"}
    contract = formats.contract_of("json", ours, **clauses)
    registered = RegisteredSchema(json.dumps(theirs), kind="JSON")
    registry = SimpleNamespace(
        fetch=lambda *_: registered, lookup=lambda *_: SimpleNamespace(id=2), versions=lambda _: {}
    )
    assert said in first_advice(contract, registry, value, rule)


def nested(depth):
    """A Protobuf message that holds itself in field 1."""
    body = b""
    for _ in range(depth):
        body = b"\n" + varint(len(body)) + body
    return body


CHAIN = formats.proto("message Link { Link next = 1; }")


@pytest.mark.parametrize(
    ("format", "schema", "value"),
    [
        ("avro", judging.record(next=["null", "R"]), b"\2" * 300 + b"\0"),
        ("avro", judging.record(nulls=judging.array("null")), encode_long(20_000) + b"\0"),
        ("protobuf", CHAIN, nested(120)),
    ],
    ids=["avro-deep", "avro-long", "protobuf-deep"],
)
def test_a_record_beyond_a_limit_can_only_be_sent_again(format, schema, value):
    said = first_advice(formats.contract_of(format, schema), None, value, f"{format}.limit")
    assert said == "No mend can deliver them, so have the producer send them again."


def first_advice(contract, registry, value, rule):
    ruling = OfflineJudge(contract, registry).rule(value, b"a-key", [], 1)
    assert rule in [one.rule for one in ruling.violations]
    written = DeadLetters(contract).write(
        ruling, b"a-key", value, [], "c.in", 0, 0, 1, lambda *_: True
    )
    report = parse_dead_letter(written[2])[0]
    adviser = Adviser(None, registry, contract)
    adviser.note(DeadLetter(0, 0, 0, b"a-key", value, [], report, IngressPosition(0, 0, 1)))
    first, *_ = NextSteps(Settings(), "c", Choice(), cdc=False).for_rejected(adviser.remedies)
    return first
