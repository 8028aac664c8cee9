"""Each view gets exactly the published topic's records, under its own masks."""

import hmac

import pytest

from tests.support import formats, kafka, orders
from tests.support.incident import WITH_CHF
from tests.support.line import Line
from tests.support.processes import invoke
from tests.support.strict import StrictLine

MASK_KEY = "0123456789abcdef" * 2
ADDRESS = b"ann@example.com"
HASHED = hmac.digest(MASK_KEY.encode(), ADDRESS, "sha256").hex().encode()
CUSTOMER = b"customer-4711"


class Audiences(Line):
    """The published topic hashes the email. Support has it in clear, and partners lack the id."""

    def __init__(self, site, start_relay, format="avro", partitions=2, configs=None, **clauses):
        self.site, self.format, self._start_relay = site, format, start_relay
        self.support, self.partners = f"{site.name}.support", f"{site.name}.partners"
        self.prefix = formats.prefix(
            format, formats.register(site.registry, f"{site.ingress}-value", format)
        )
        self._clauses = clauses
        super().__init__(site.bootstrap, site.directory, site.name, 1, partitions, configs)

    def write(self, **clauses):
        views = {
            "support": {"topic": self.support, "unmask": ["email"]},
            "partners": {"topic": self.partners, "mask": {"customer_id": "redact"}},
        }
        file = formats.write_order_contract(self.directory, self.name, self.format, views=views)
        self.site.edit(fields={"email": {"mask": "hash"}}, **self._clauses)
        return file

    def run(self):
        site = self.site
        where = {"bootstrap": site.bootstrap, "registry": site.registry}
        where |= {"namespace": site.namespace, "env": {"ENFORCER_MASK_KEY": MASK_KEY}}
        relay = self._start_relay(site.directory, "--role", "relay", "--create-topics", **where)
        return relay.wait_until_ready()

    def value(self, **changes):
        order = orders.order(
            **{"email": ADDRESS.decode(), "customer_id": CUSTOMER.decode()} | changes
        )
        return self.prefix + formats.order_body(self.format, order)

    def outputs(self):
        """The published topic's records, support's and the partners'."""
        published, _ = self.assert_exactly_once()
        copies = [self.read(topic, len(published)) for topic in (self.support, self.partners)]
        ordered = [sorted(each, key=lambda one: one.partition) for each in (published, *copies)]
        for each in ordered[1:]:
            assert [(r.partition, r.key, r.timestamp) for r in each] == [
                (r.partition, r.key, r.timestamp) for r in ordered[0]
            ]
        return ordered


@pytest.mark.parametrize("format", ["avro", "json", "protobuf"])
def test_each_audience_gets_its_own_masks(site, start_relay, format):
    line = Audiences(site, start_relay, format)
    value, headers = line.value(), [("to", ADDRESS), ("trace", b"1")]
    line.send(line.good(value=value, headers=headers), line.bad(value=line.value(currency="CHF")))
    line.run()
    [published], [support], [partners] = line.outputs()
    assert (support.value, support.headers) == (value, headers)
    assert published.headers == partners.headers == [("to", HASHED), ("trace", b"1")]
    holds = [
        [text in one.value for text in (ADDRESS, HASHED, CUSTOMER)] for one in (published, partners)
    ]
    assert holds == [[False, True, True], [False, True, False]]


@pytest.mark.usefixtures("either_path")
def test_views_agree_through_kills_with_tombstones_and_a_replay(site, start_relay):
    line = Audiences(site, start_relay, configs={"published": {"cleanup.policy": "compact"}})
    relay, value, traced = line.run(), line.value(), [("trace", b"1")]
    assert kafka.topic_config(site.bootstrap, line.support)["cleanup.policy"] == "compact"
    for _ in range(2):
        line.send(*(line.good(value=value, headers=traced) for _ in range(2000)))
        relay.restart().wait_until_ready()
    franc = line.bad(value=line.value(currency="CHF"))
    line.send(line.good(value=value)._replace(value=None), franc)
    for records in line.outputs():
        assert sum(one.value is None for one in records) == 1
        assert sum(one.headers == traced for one in records) == 4000
    site.edit(version="1.1.0", fields=WITH_CHF)
    relay.wait_until(lambda: relay.metric("enforcer_contract_info", version="1.1.0"), "the reload")
    flags = ("--bootstrap", site.bootstrap, "--registry", site.registry)
    assert invoke("dlq", "replay", site.file, *flags, "--namespace", site.namespace).exit_code == 0
    line.expected_published.append(franc)
    assert franc.value in [one.value for one in line.outputs()[1]]


def test_held_records_reach_each_view_in_their_order(site, start_relay):
    views = {"masked": {"topic": f"{site.name}.masked", "mask": {"email": "redact"}}}
    consumers = {"partner": {"team": "team-ml", "view": "masked"}}
    line = StrictLine(site, start_relay, views=views, consumers=consumers)
    line.run("--role", "relay", "--create-topics")
    line.write("a1 a2! a3 b1 a4")
    letters = kafka.read_all(site.bootstrap, site.dead_letter, at_least=3)
    assert letters[0].header("enforcer.consumers") == "partner"
    line.reload(version="1.1.0", fields=WITH_CHF)
    line.report("replay", status=0)
    copies = kafka.read_all(site.bootstrap, f"{site.name}.masked", at_least=5)
    assert [one.header("name") for one in copies] == ["a1", "b1", "a2", "a3", "a4"]
    assert not any(orders.order()["email"].encode() in one.value for one in copies)


def test_what_one_view_cannot_take_is_published_nowhere(site, start_relay):
    line = Audiences(site, start_relay, partitions=1)
    kafka.create_topics(site.bootstrap, line.support, config={"cleanup.policy": "compact"})
    value = line.value()
    line.send(line.bad(value=value, key=CUSTOMER), line.bad(value=value, key=None))
    line.send(line.good(value=value))
    line.run()
    line.outputs()
    rules = [one.header("enforcer.rules") for one in line.read(line.dead_letter)]
    assert rules == ["key.exposes", "publish.refused"]


def test_a_view_that_lacks_a_partition_holds_it(site, start_relay):
    line = Audiences(site, start_relay)
    kafka.create_topics(site.bootstrap, line.partners, partitions=1)
    line.send(line.good(value=line.value()), line.good(value=line.value()))
    relay = line.run()
    relay.wait_until(lambda: relay.logs(f"{line.partners} has no partition 1"), "the reason")
    assert [one.partition for one in line.read(line.published, 1)] == [0]
    kafka.add_partitions(site.bootstrap, line.partners, 2)
    line.outputs()


def test_an_observer_judges_the_masks_of_views_and_writes_none(site, start_relay):
    line = Audiences(site, start_relay, partitions=1, mode="observe")
    relay = line.run()

    def reported():
        kafka.produce(site.bootstrap, line.published, [kafka.Record(line.value(), CUSTOMER)])
        return relay.logs("key.exposes")

    relay.wait_until(reported, "the violation")
    assert line.read(line.support) == line.read(line.partners) == []
