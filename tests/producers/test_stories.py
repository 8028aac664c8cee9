"""Stock producers from `init` through a cut-over, an added field, an incident and its mend.

After the cut-over, which follows docs/how-to/adopt-a-topic.md, each story runs only the commands
that enforcer prints, and the release of a contract that they have changed.
"""

import json
import re
import shlex
from functools import partial

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from google.protobuf.json_format import MessageToDict

from enforcer.contract.loading import load_contract
from tests.producers import programs
from tests.support import kafka
from tests.support.connect import INGRESS_ROUTE, Connect, Postgres
from tests.support.formats import message_class
from tests.support.shop import Shop

SAMPLE = 25
TIME = "2027-01-02T10:00:00"
COMMAND = re.compile(r"(?m)(?:^ +|Run next +|`)enforcer (\w+ [^`\n]+)")


class Story(Shop):
    def adopt(self, start_relay, move_producers, fields):
        """Drafts the contract from the topic, and cuts over."""
        self.consume(SAMPLE)
        said = self.run("init", "--topic", self.topic, "--owner", "shop")
        assert "then run enforcer lint contracts" in said
        assert f"{SAMPLE} judged, {SAMPLE} conforming" in self.run("audit", self.folder)
        drafted = load_contract(self.file).document.get("fields", {})
        self.edit(
            purpose="Every order.",
            layer="bronze",
            tier=2,
            mode="paused",
            fields=drafted | {path: drafted.get(path, {}) | one for path, one in fields.items()},
            service={"freshness": {"max_silence": "1d"}},
            consumers={"mart": {"team": "shop"}},
        )
        self.run("publish", self.folder)
        self.commit()
        self.relay = self.start(start_relay)
        move_producers()
        self.edit(mode="enforce")
        self.release()

    def release(self):
        self.run("publish", self.folder, "--dry-run")
        self.merge()
        self.run("publish", self.folder)

    def breach(self, rule) -> str:
        """What `breaches show` says of that rule's breach, once there is one."""
        row = partial(re.search, rf"(?m)^(\w+) +\S+ +{re.escape(rule)} ")
        found = self.relay.wait_until(lambda: row(self.run("breaches", status=None)), rule)
        return self.run("breaches", "show", found[1], status=None)

    def follow(self, said, start, *, status=None, expression="") -> str:
        """Runs the first printed command that starts so."""
        lines = [line for line in COMMAND.findall(said) if line.startswith(start)]
        assert lines, said
        words = [word.replace("YOUR EXPRESSION", expression) for word in shlex.split(lines[0])]
        return self.run(*words, status=status)

    def replay(self, said, **blanks):
        """The printed replay is a dry run, which prints the real one."""
        self.follow(self.follow(said, "dlq replay", status=0, **blanks), "dlq replay", status=0)

    def value(self):
        [(warnings, value)] = self.consume()
        assert warnings is None
        return value

    def has_no_pending_letter(self):
        return " 0 pending" in self.run("dlq", "list", self.name)


@pytest.fixture
def story(tmp_path, unique, bootstrap, registry_url, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Story(None, tmp_path / "contracts", unique, bootstrap, registry_url)


def json_consumer(registry):
    """It validates each record against the schema that its producer registered."""
    return JSONDeserializer(None, schema_registry_client=SchemaRegistryClient({"url": registry}))


def protobuf_consumer(_registry):
    order = message_class(programs.add_coupon((programs.HERE / "go" / "order.proto").read_text()))
    deserialize = ProtobufDeserializer(order)
    return lambda *record: MessageToDict(deserialize(*record), preserving_proto_field_name=True)


@pytest.mark.timeout(1500)  # on a fresh machine it downloads and builds the producer
@pytest.mark.parametrize(
    ("send", "consumer", "order", "refusal", "incident", "rule", "mended"),
    [
        pytest.param(
            *(programs.send_with_pydantic, json_consumer, {"total": "19.90"}, "schema.unlisted"),
            *({"placed_at": TIME}, "json.schema", {"placed_at": f"{TIME}Z"}),
            id="pydantic",
        ),
        pytest.param(
            *(programs.send_with_zod, json_consumer),
            *({"cents": 1990, "shop": "shop.example", "deliver_within": "P2D"}, "schema.forward"),
            *({"cents": -1990}, "cents:min", {"cents": 1990}),
            id="kafkajs-and-zod",
        ),
        pytest.param(
            *(programs.send_with_go, protobuf_consumer),
            *({"cents": "1990", "tags": {"gift": "yes"}}, "schema.unlisted"),
            *({"cents": "-1990"}, "cents:min", {"cents": "1990"}),
            id="go",
        ),
    ],
)
def test_an_application(story, start_relay, send, consumer, order, refusal, incident, rule, mended):
    order = {"email": "ada@example.com", "placed_at": f"{TIME}Z", **order}
    story.deserialize = consumer(story.registry)

    def write(topic, *orders, with_coupon=False):
        whole = [order | one for one in orders]
        send(story.bootstrap, story.registry, topic, whole, with_coupon=with_coupon)

    def assert_published(**changes):
        value = story.value()
        assert re.fullmatch(r"[0-9a-f]{64}(@masked\.invalid)?", value.pop("email"))
        wanted = {name: one for name, one in (order | changes).items() if name != "email"}
        assert {name: one for name, one in value.items() if one is not None} == wanted

    ingress = f"{story.topic}.in"
    kafka.create_topics(story.bootstrap, story.topic)
    write(story.topic, *({"id": f"o{n}"} for n in range(SAMPLE)))
    move = partial(write, ingress, {"id": "moved"})
    story.adopt(start_relay, move, {"email": {"mask": "hash"}})
    assert_published(id="moved")

    # The new field may be personal too, so it waits for the contract to list it.
    write(ingress, {"id": "early", "coupon": "SPRING"}, with_coupon=True)
    advice = story.follow(story.breach(refusal), "dlq")
    # zod's schema is closed, so a consumer that validates by the old one has to agree.
    is_closed = refusal == "schema.forward"
    pulled = story.follow(advice, "pull", status=int(is_closed))
    if is_closed:
        assert "`accepts: 2.0.0` from mart" in pulled
        story.accept()
    story.release()
    story.replay(advice)
    assert_published(id="early", coupon="SPRING")
    write(ingress, {"id": "later", "coupon": "FALL"}, with_coupon=True)
    assert_published(id="later", coupon="FALL")
    write(ingress, {"id": "old"})
    assert_published(id="old")

    write(ingress, {"id": "wrong", **incident}, with_coupon=True)
    advice = story.follow(story.breach(rule), "dlq show")
    assert str(*incident.values()) in advice
    assert order["email"] not in advice
    story.replay(advice, expression="-this")
    assert_published(id="wrong", **mended)
    assert story.has_no_pending_letter()


@pytest.mark.timeout(1500)
def test_debezium_with_its_default_converter(story, start_relay, tmp_path, unique):
    story.deserialize = lambda value, _context: value and json.loads(value)["payload"]
    with (
        Connect(tmp_path / "connect", story.bootstrap, story.registry) as connect,
        Postgres(tmp_path / "postgres.log") as database,
    ):
        rows = f"generate_series(1, {SAMPLE})"
        database.run(
            "create table orders (id int primary key, email text not null, total numeric(10, 2))",
            f"insert into orders select n, n || '@a.example', 9.5 from {rows} n",
        )
        connect.capture(database, unique, avro=False)

        def move():
            connect.capture(database, unique, avro=False, **INGRESS_ROUTE)
            database.run("update orders set total = 12 where id = 1")

        fields = {"after.email": {"mask": "hash"}, "after.total": {"min": 0}}
        story.adopt(start_relay, move, fields)
        assert re.fullmatch("[0-9a-f]{64}", story.value()["after"]["email"])

        database.run(
            "alter table orders add note text", "update orders set note = 'a' where id = 2"
        )
        story.follow(story.follow(story.breach("schema.unlisted"), "pull"), "bump", status=0)
        story.release()
        assert story.value()["after"]["note"] == "a"

        database.run("update orders set total = -5 where id = 3")
        said = story.breach("after.total:min")
        assert "Correct each row in the database" in story.follow(said, "dlq show")
        database.run("update orders set total = 5 where id = 3", "delete from orders where id = 4")
        corrected, deleted, tombstone = (event for _, event in story.consume(3))
        assert (corrected["after"]["id"], deleted["op"], tombstone) == (3, "d", None)
        story.follow(story.follow(said, "dlq show"), "dlq dismiss", status=0)
        assert story.has_no_pending_letter()
