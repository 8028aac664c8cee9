"""A masked value leaves the relay in no header and in no tombstone's key."""

from tests.support import orders
from tests.support.kafka import Record

ADDRESS = b"zq7marker@example.com"


def test_headers_are_masked_among_ordinary_records(new_line, run, either_path):
    fields = {"email": {"mask": "redact"}, "currency": {"in": ["USD"], "action": "warn"}}
    line = new_line(fields=fields | {"total": {"min": 0}})

    def value(**changes):
        order = orders.order(**{"email": ADDRESS.decode(), "currency": "USD"} | changes)
        return orders.framed(order, line.schema_id)

    def headers(text):
        return [("to", text), ("trace", b"1"), ("to", b"<" + text + b">")]

    # Runs of ordinary records put the relay on its fastest path before each repeat.
    sent = [ADDRESS if n % 10 == 9 else b"nobody" for n in range(60)]
    line.send(
        *(line.good(value=value(), headers=headers(text)) for text in sent),
        line.good(value=value(currency="CHF"), headers=headers(ADDRESS)),
        line.good(value=None, headers=headers(ADDRESS)),
        line.bad(value=value(**orders.MISTAKES["total:min"]), headers=headers(ADDRESS)),
    )
    run()
    [*published, warned, tombstone], [letter] = line.assert_exactly_once()
    masked = headers(b"[redacted]")
    assert [one.headers for one in published] == [
        masked if text == ADDRESS else headers(text) for text in sent
    ]
    assert warned.headers == [*masked, ("enforcer.warnings", b"currency:in")]
    assert (tombstone.value, tombstone.headers) == (None, masked)
    assert letter.headers[:3] == headers(ADDRESS)


def test_a_tombstone_never_publishes_a_refused_key(new_line, run):
    line = new_line(fields={"address.street": {"mask": "redact"}})
    address = {"street": "1 Zq Lane", "city": "Bath", "country": "GB"}
    value = orders.framed(orders.order(address=address), line.schema_id)
    line.send(Record(value, b"1 Zq Lane"), Record(None, b"1 Zq Lane"), Record(None, b"order-1"))
    first = run()
    line.read(line.published, 1)
    assert first.terminate() == 0

    # Nothing in this key shows a masked value, and the next relay has never seen its record.
    line.send(Record(None, b"1 Zq Lane"), Record(None, b"order-2"))
    run()
    assert [one.key for one in line.read(line.published, 2)] == [b"order-1", b"order-2"]
    letters = line.read(line.dead_letter, 3)
    assert [one.header("enforcer.rules") for one in letters] == ["key.exposes"] * 3
