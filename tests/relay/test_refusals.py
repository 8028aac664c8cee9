"""Records that an output topic will not take."""

import json
import random
import time

from tests.support import kafka, orders


def padded(line, text, **changes):
    return orders.framed(orders.order(tags={"pad": text}, **changes), line.schema_id)


def noise(size):
    chance = random.Random(size)
    return "".join(chr(chance.randrange(33, 127)) for _ in range(size))


def test_what_the_published_topic_never_takes_is_dead_lettered(new_line, run):
    published = {"max.message.bytes": "10000", "cleanup.policy": "compact"}
    ingress = {"message.timestamp.after.max.ms": str(2**40)}
    line = new_line(configs={"published": published, "ingress": ingress})
    tomorrow = int(time.time() * 1000) + 86_400_000
    line.send(
        *line.mixed(300),  # together far over the limit, which is on a batch
        line.bad(value=padded(line, noise(20_000))),
        line.good(value=padded(line, "a" * 50_000)),  # it fits once compressed
        line.bad(value=padded(line, ""), key=None),
        line.bad(value=padded(line, ""), timestamp=tomorrow),
        line.good(),
    )
    relay = run()
    _, dead = line.assert_exactly_once()
    assert [letter.header("enforcer.rules") for letter in dead[-3:]] == ["publish.refused"] * 3
    assert relay.metric("enforcer_transactions_total", outcome="aborted") == 0


def test_a_refusal_that_only_the_broker_knows_of_is_isolated(bootstrap, new_line, run):
    line, other = new_line("a"), new_line("b")
    relay = run().wait_until_ready()
    kafka.alter_config(bootstrap, line.published, {"message.timestamp.before.max.ms": "3600000"})
    kafka.alter_config(bootstrap, line.published, {"max.message.bytes": "20000"})
    # Within our estimate's doubt of the limit, so that only trying tells.
    borderline, filler = padded(line, ""), [("pad", random.Random(0).randbytes(19_850))]
    line.send(*line.mixed(40), line.bad(value=borderline, headers=filler), *line.mixed(40))
    other.send(*other.mixed(100))
    other.assert_exactly_once()
    _, dead = line.assert_exactly_once()
    [refused] = [letter for letter in dead if letter.value == borderline]
    [violation] = json.loads(refused.header("enforcer.report"))["violations"]
    assert violation["rule"] == "publish.refused"
    assert violation["observed"].startswith("Broker:")
    relay.wait_until(lambda: relay.metric("enforcer_records_total") == 181, "exact counts")


def test_a_dead_letter_loses_its_report_before_it_goes_in_parts(new_line, run):
    line = new_line(configs={"dead_letter": {"max.message.bytes": "9000"}})
    lines = [{"sku": noise(30 + n), "quantity": 0, "unit_cents": 1} for n in range(25)]
    wordy = line.bad(value=padded(line, noise(6500), lines=lines))
    huge = line.bad(value=padded(line, noise(30_000), currency="CHF"))
    line.send(wordy, huge, line.good())
    run()
    _, [shortened, parted] = line.assert_exactly_once()
    assert shortened.value == wordy.value
    assert len(json.loads(shortened.header("enforcer.report"))["violations"]) < 50
    assert (parted.value, parted.header("enforcer.source.offset")) == (huge.value, "1")
    assert int(parted.header("enforcer.parts")) > 3
