"""Everything that reads a record's RFC 3339 text reads it alike."""

import calendar
import itertools
import json

import pytest

import enforcer
from enforcer.engine.checks import Check
from enforcer.formats.json import inference
from enforcer.rules.formats import FORMATS
from enforcer.rules.regex.patterns import shortcut_of
from enforcer.text.rfc3339 import nanoseconds
from tests.support.debezium import ZONED
from tests.support.formats import files_of, obj, proto
from tests.support.judging import logical, record

SECOND = 10**9
NEW_YEAR = 1_483_228_800 * SECOND  # of 2017
TIMES = {
    "1970-01-01T00:00:00Z": 0,
    "1969-12-31T23:59:59.5Z": -SECOND // 2,
    "2017-01-01T00:00:00Z": NEW_YEAR,
    "2017-01-01t00:00:00z": NEW_YEAR,
    "2017-01-01T00:00:00-00:00": NEW_YEAR,
    "2017-01-01T05:30:00+05:30": NEW_YEAR,
    "2016-12-31T23:59:60Z": NEW_YEAR,
    "2016-12-31T15:59:60.25-08:00": NEW_YEAR + SECOND // 4,
    "2017-01-01T00:00:00.123456789Z": NEW_YEAR + 123_456_789,
    f"2017-01-01T00:00:00.{'9' * 40}Z": NEW_YEAR + SECOND - 1,
    "2000-02-29T00:00:00Z": 951_782_400 * SECOND,
}
NO_TIMES = [
    *("", "soon", "1900-02-29T00:00:00Z", "2017-04-31T00:00:00Z", "2017-13-01T00:00:00Z"),
    *("2017-01-01T24:00:00Z", "2017-01-01T00:60:00Z", "2017-01-01T00:00:61Z"),
    *("2017-01-01T00:00:00+24:00", "2017-1-1T00:00:00Z", "2017-01-01T00:00:00Z\n"),
    "2017-01-01T00:00:0\u0660Z",
]
# Not RFC 3339, but Debezium's types may hold them.
JAVA_TIMES = {
    "2017-01-01T00:00Z": NEW_YEAR,
    "2017-01-01T00:00:00": NEW_YEAR,
    "2017-01-01Z": NEW_YEAR,
    "+10000-01-01T00:00:00Z": 253_402_300_800 * SECOND,
    "-0001-12-31T00:00:00Z": -62_167_305_600 * SECOND,
}

TIMESTAMP = "google/protobuf/timestamp.proto"
# Each reader's format, schema, and expression for the time that it has read.
READERS = {
    "cel": ("avro", record(at="string"), "timestamp(at)"),
    "debezium": ("avro", record(at=ZONED), "at"),
    "avro": ("avro", record(at=logical("long", "timestamp-nanos")), "at"),
    "json": ("json", obj("at", at={"type": "string", "format": "date-time"}), "at"),
    "protobuf": (
        "protobuf",
        proto("message M { google.protobuf.Timestamp at = 1; }", TIMESTAMP),
        "at",
    ),
}


def judge_in(folder, format, schema, **clauses):
    for name, text in files_of(format, schema, **clauses).items():
        (folder / name).write_text(text)
    return enforcer.Judge.from_file(folder / "contract.yaml")


@pytest.mark.parametrize("reader", READERS)
def test_each_reader_finds_the_same_instant(tmp_path, reader):
    format, schema, read = READERS[reader]
    # No constant here is parsed as a time, so a fault in the parser can't cancel itself out.
    check = f"{read} - timestamp(int(header('s'))) == duration(header('ns'))"
    judge = judge_in(tmp_path, format, schema, rules={"same": {"check": check}})

    def is_read_as(text, nanos):
        headers = {"s": str(nanos // SECOND), "ns": f"{nanos % SECOND}ns"}
        return judge.check_record({"at": text}, headers=headers).conforms

    for text, nanos in (TIMES | (JAVA_TIMES if reader == "debezium" else {})).items():
        assert is_read_as(text, nanos), text
        assert not is_read_as(text, nanos + 1), text


@pytest.mark.parametrize("reader", READERS)
def test_each_reader_refuses_what_is_no_time(tmp_path, reader):
    format, schema, read = READERS[reader]
    judge = judge_in(tmp_path, format, schema, rules={"any": {"check": f"int({read}) != 1"}})
    assert all(judge.check_record({"at": text}) for text in TIMES)
    assert [text for text in NO_TIMES if judge.check_record({"at": text})] == []


def test_the_format_and_its_quick_test_agree_with_the_parser(tmp_path):
    judge = judge_in(tmp_path, "json", obj(at="string"), fields={"at": {"format": "date-time"}})
    quick = Check(shortcut_of(FORMATS["date-time"].certain)).passes_text
    for text in [*TIMES, *NO_TIMES, *JAVA_TIMES]:
        assert nanoseconds(text) == TIMES.get(text), text
        conforms = judge.check(json.dumps({"at": text}).encode()).conforms
        drafted = inference.inferred([text], "T").get("format") == "date-time"
        assert conforms == quick(text) == drafted == (text in TIMES), text


def test_dates_and_times_know_the_calendar():
    quick = Check(shortcut_of(FORMATS["date-time"].certain)).passes_text
    for year, month, day in itertools.product((1900, 2000, 2024, 2026), range(14), range(33)):
        exists = 1 <= month <= 12 and 1 <= day <= calendar.monthrange(year, month)[1]
        text = f"{year}-{month:02}-{day:02}T00:00:00Z"
        assert FORMATS["date"].holds(text[:10]) == quick(text) == exists
        meant = calendar.timegm((year, month, day, 0, 0, 0)) * SECOND if exists else None
        assert nanoseconds(text) == meant
