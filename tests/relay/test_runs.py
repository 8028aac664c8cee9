"""An unusual record in the middle of ordinary ones, through a real relay."""

import hmac
import io
import random
import time

import fastavro

from tests.support import orders

TRACE = ("trace", b"a")
UNSAMPLED = {"service": None}
MASK_KEY = "a key that is long enough for a mask"


def among_ordinary(line, *makers):
    """All have one timestamp, so only what each maker does sets its record apart."""
    stamp, records = int(time.time() * 1000) - 1000, []
    for make in (*makers, line.good):
        records += [line.good(headers=[TRACE], timestamp=stamp) for _ in range(20)]
        records.append(make()._replace(timestamp=stamp))
    line.send(*records)


def test_a_header_that_names_a_schema_or_is_ours_is_seen(new_line, run, either_path):
    line = new_line(**UNSAMPLED)
    hint = ("apicurio.value.globalId", bytes(8))
    among_ordinary(
        line,
        lambda: line.bad(
            value=line.expected_published[0].value, headers=[("__value_schema_id", b"?")]
        ),
        lambda: line.bad(value=b"unframed", headers=[TRACE, hint]),
        lambda: line.good(headers=[TRACE, ("enforcer.warnings", b"forged")]),
        lambda: line.good(headers=[("größe", b"1")]),
    )
    run()
    published, dead = line.assert_exactly_once()
    assert {name for record in published for name, _ in record.headers or ()} == {"trace", "größe"}
    assert [letter.header("enforcer.rules") for letter in dead] == ["wire.framing"] * 2
    assert "wire: apicurio" in dead[1].header("enforcer.report")


def test_a_rule_sees_every_records_headers(new_line, run, either_path):
    line = new_line(rules={"not_a_test": {"check": "header('origin') != 'test'"}}, **UNSAMPLED)
    flagged = [TRACE, ("origin", b"test")]
    among_ordinary(line, lambda: line.bad(value=line.expected_published[0].value, headers=flagged))
    run()
    _, [letter] = line.assert_exactly_once()
    assert letter.header("enforcer.rules") == "not_a_test"


def test_each_record_is_masked_and_measured_as_masked(new_line, run, either_path, monkeypatch):
    monkeypatch.setenv("ENFORCER_MASK_KEY", MASK_KEY)
    limit = {"published": {"max.message.bytes": "20000"}}
    line = new_line(fields={"tags.*": {"pii": True, "mask": "hash"}}, configs=limit, **UNSAMPLED)
    noise = random.Random(0)
    # Small as it was written, and far too large once each value is a hash.
    swelling = orders.order(tags={str(n): noise.randbytes(2).hex() for n in range(1000)})
    sent = [orders.order(tags={"n": f"secret{n}"}) for n in range(60)]
    values = [orders.framed(order, line.schema_id) for order in sent]
    stamp = int(time.time() * 1000) - 1000
    records = [line.good(value=value, timestamp=stamp) for value in values]
    records.insert(30, line.bad(value=orders.framed(swelling, line.schema_id), timestamp=stamp))
    line.send(*records)
    relay = run()
    published, [letter] = line.assert_exactly_once()

    read = [fastavro.schemaless_reader(io.BytesIO(r.value[5:]), orders.schema()) for r in published]
    hashes = [hmac.digest(MASK_KEY.encode(), b"secret%d" % n, "sha256").hex() for n in range(60)]
    assert [order["tags"]["n"] for order in read] == hashes
    assert letter.header("enforcer.rules") == "publish.refused"
    assert not relay.logs("a transaction failed; its records will be retried")
