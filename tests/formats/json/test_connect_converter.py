"""Connect's real JsonConverter reads what enforcer writes into an envelope."""

import json
import subprocess
from decimal import Decimal
from pathlib import Path

from enforcer.formats.json.connect import from_connect
from tests.support import maven
from tests.support.brokers import QUICK_START
from tests.support.envelopes import (
    TABLE,
    altered,
    column,
    decimal,
    enveloped,
    event,
    payload_of,
    schema_of,
    struct,
)
from tests.support.formats import judge_of, obj
from tests.support.requirements import require_program

CONVERTER = [f"org.apache.kafka:connect-{part}:{maven.KAFKA_VERSION}" for part in ("json", "api")]
REDACTED_BYTES = "W3JlZGFjdGVkXQ=="


def converted(values):
    classpath = maven.compiled([Path(__file__).with_name("Convert.java")], *CONVERTER)
    java = [require_program("java"), QUICK_START, "-cp", classpath, "Convert"]
    lines = subprocess.check_output(java, input=b"\n".join(values), timeout=240).splitlines()
    return list(map(json.loads, lines))


def masked(judge, value):
    """Also shows that the contract accepts what it publishes, as `audit` of that topic needs."""
    ruling = judge.judge(value, b"k", None, 0)
    assert ruling.action == "forward", ruling
    again = judge.judge(ruling.value, b"k", None, 0)
    assert again.action == "forward", again
    return ruling.value


def test_a_sink_reads_masked_and_mended_records():
    table = altered(
        country=(column("string", True, default="DE"), "FR"), photo=(column("bytes"), "c2VjcmV0")
    )
    masks = {"country": "remove", "channel": "remove", "photo": "redact", "total": "redact"}
    judge = judge_of(
        "json",
        from_connect(schema_of(table)),
        wire="connect",
        cdc="debezium",
        unlisted_fields="remove",
        fields={f"after.{name}": {"mask": mask} for name, mask in masks.items()},
    )
    added = altered(table, ssn=(column("string", default="none"), "secret"))
    events = [event(table), event(table, schema_first=False), event(table, total=9.5)]
    events += [event(table, country=None), event(added)]

    # A schema that is written by hand knows neither that `email` is required nor what `photo` is.
    own = obj(email=["string", "null"], photo="string")
    fields = {"email": {"mask": "remove"}, "photo": {"mask": "redact"}}
    flat = struct("Row", {"email": column("string"), "photo": column("bytes")})
    row = enveloped(flat, {"email": "ada@example.com", "photo": "c2VjcmV0"})
    by_hand = masked(judge_of("json", own, wire="connect", fields=fields), row)

    rescaled = from_connect(schema_of(altered(total=(decimal(4), ""))))
    contract = judge_of("json", rescaled, wire="connect").contract
    payload = payload_of(TABLE, total=Decimal("9.5"))
    mended = contract.format.reencode(contract.schema.parsed, payload, event())

    unreadable = enveloped(flat, {"photo": "c2VjcmV0"})
    read = converted([unreadable, by_hand, mended, *(masked(judge, one) for one in events)])
    assert read[:2] == ["DataException", {"email": None, "photo": REDACTED_BYTES}]
    assert read[2] == payload_of(TABLE, total=9.5)
    hidden = {"country": None, "channel": None, "photo": REDACTED_BYTES, "total": 0}
    assert read[3:] == [payload_of(table, **hidden)] * 4 + [payload_of(table, **hidden, ssn=None)]
