import gzip
import io
import json
import random

import fastavro
import pytest

from enforcer.formats.avro import containers
from tests.support import generated
from tests.support.judging import contract_file, logical, record
from tests.support.processes import invoke

SCHEMA = record(n="int", note=(["null", "string"], {"default": None}))
RECORDS = [{"n": 1, "note": "é\u2028"}, {"n": 0, "note": None}, {"n": 2, "note": None}]
LINES = "".join(json.dumps(one, ensure_ascii=False) + "\n" for one in RECORDS)


@pytest.fixture
def check(tmp_path):
    def run(content: bytes, *flags, schema=SCHEMA, **clauses):
        contract = contract_file(tmp_path, schema, **(clauses or {"fields": {"n": {"min": 1}}}))
        (tmp_path / "records").write_bytes(content)
        return invoke("check", contract, tmp_path / "records", *flags)

    return run


def report(check, content, **more):
    found = json.loads(check(content, "--format", "json", **more).stdout)
    return found["records"], [(one["record"], one["rule"]) for one in found["violations"]]


def container(records, schema=SCHEMA, **options) -> bytes:
    stream = io.BytesIO()
    fastavro.writer(stream, schema, records, **options)
    return stream.getvalue()


def test_text_and_exit_status(check):
    assert check(b'{"n": 1}\n').exit_code == 0
    result = check(LINES.encode())
    assert result.exit_code == 1
    assert "records:2: n:min: expected at least 1; observed 0" in result.stdout
    assert "2 of 3 records conform to c 1.0.0, 1 would be quarantined" in result.stdout


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (LINES.rstrip().encode("utf-8-sig"), 2),
        (LINES.replace("\n", "\r\n\r\n").encode(), 3),
        (LINES.encode("utf-16"), 2),
        (LINES.replace(",", ".0,").encode(), 2),
        (gzip.compress(LINES.encode()), 2),
        (json.dumps(RECORDS).encode(), 1),
        (json.dumps(RECORDS, indent=2).encode(), 6),
        ("\n".join(json.dumps(one, indent=2) for one in RECORDS).encode(), 5),
    ],
    ids=["bom", "crlf", "utf16", "pointed", "gzip", "array", "indented-array", "indented-objects"],
)
def test_json_as_people_save_it(check, content, line):
    assert report(check, content) == (3, [(line, "n:min")])


@pytest.mark.parametrize(
    "line",
    [b'{"n": 1', b'{"n": 0, "n": 1}', b'{"n": 1, "note": "\xe9"}', b"[" * 100_000, b"9" * 5000],
    ids=["cut", "key-twice", "latin-1", "deep", "vast"],
)
def test_a_bad_line_costs_only_itself(check, line):
    assert report(check, b'{"n": 1}\n%b\n{"n": 0}' % line) == (
        3,
        [(2, "avro.malformed"), (3, "n:min")],
    )


def test_a_misspelt_field_is_pointed_out_without_showing_pii(check):
    assert "drops: ntoe" in check(b'{"n": 1, "ntoe": "x"}').stdout
    private = check(b'{"n": 1, "ntoe": "x"}', fields={"note": {"pii": True}}).stdout
    assert "did you mean note?" in private
    assert "ntoe" not in private


def test_all_violations_are_counted_but_few_listed(check):
    found = json.loads(check(b'{"n": 0}\n' * 9, "--limit", 2, "--format", "json").stdout)
    assert (len(found["violations"]), found["omitted"], found["rules"]) == (2, 7, {"n:min": 9})


@pytest.mark.parametrize("content", [b"", b"n,note\n1,x\n", b'[{"n": 1},', container(RECORDS)[:-3]])
def test_a_file_that_cannot_be_read(check, content):
    result = check(content)
    assert result.exit_code == 2
    assert "records can't be read" in result.stderr


@pytest.mark.parametrize(
    "content", [b"[]", b"[\n]\n", container([]), gzip.compress(b"[]", mtime=0)], ids=range(4)
)
def test_a_file_without_a_record_is_no_pass(check, content):
    result = check(content)
    assert (result.exit_code, "records holds no record" in result.stderr) == (2, True)


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2", "xz", "snappy"])
def test_containers(check, codec):
    content = container(RECORDS * 2, codec=codec, sync_interval=10)
    assert report(check, content) == (6, [(2, "n:min"), (5, "n:min")])


def test_a_container_brings_its_own_schema(check):
    assert report(check, container([{"n": "1"}] * 3, record(n="string")))[0] == 3
    assert report(check, container([{"n": 0}], record(n="int"))) == (1, [(1, "n:min")])


def test_records_after_a_bad_uuid_are_still_judged(check):
    schema = record(id=logical("string", "uuid"), n="int")
    good = "0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d"
    content = container([{"id": "x", "n": 1}, {"id": good, "n": 0}], schema)
    assert report(check, content, schema=schema) == (2, [(1, "avro.logical_type"), (2, "n:min")])


@pytest.mark.parametrize("codec", ["deflate", "bzip2", "xz", "snappy"])
def test_a_block_may_not_unpack_without_bound(check, monkeypatch, codec):
    monkeypatch.setattr(containers, "MAX_BLOCK_BYTES", 2**20)
    result = check(container([{"n": 1, "note": "x" * 2**21}], codec=codec))
    assert (result.exit_code, "over 1 MiB" in result.stderr) == (2, True)


def test_zstandard_blocks_grow_to_the_bound_and_no_further(monkeypatch):
    monkeypatch.setattr(containers, "MAX_BLOCK_BYTES", 2**20)
    unpack, pack = containers._CODECS["zstandard"], containers.cramjam.zstd.compress
    assert unpack(bytes(pack(bytes(2**20)))) == bytes(2**20)
    with pytest.raises(containers.DamagedContainer):
        unpack(bytes(pack(bytes(2**20 + 1))))


def test_damaged_containers_never_end_in_a_traceback(check):
    chance = random.Random(1)
    files = [container(RECORDS, codec=codec) for codec in ("null", "deflate", "snappy")]
    outcomes = {
        check(generated.damaged(chance, chance.choice(files))).exit_code for _ in range(150)
    }
    assert outcomes >= {1, 2}


@pytest.mark.parametrize("name", ["", "-deflate", "-snappy", "-zstd"])
def test_apaches_files(check, public, name):
    schema = json.loads((public / "avro/weather.avsc").read_text())
    clauses = {"schema": schema, "fields": {"temp": {"min": -11}}}
    for file in (f"weather{name}.avro", "weather.json"):
        assert report(check, (public / "avro" / file).read_bytes(), **clauses) == (5, [])


def test_a_union_wrapper_is_named_as_the_cause(check):
    result = check(b'{"n": 1, "note": {"string": "a"}}')
    assert (result.exit_code, "--encoding avro-json" in result.stderr) == (2, True)


def test_avro_json_is_judged_only_as_what_it_is(check):
    address = record("Addr", zip=(["null", "string"], {"default": None})) | {"namespace": "shop"}
    money = logical("bytes", "decimal", precision=6, scale=2)
    schema = record(addr=(["null", address], {"default": None}), total=["null", money])
    terms = {"schema": schema, "fields": {"addr.zip": {"min_length": 5}, "total": {"max": 20}}}
    text = io.StringIO()
    # As text, the bytes of 125.94 are "12".
    fastavro.json_writer(text, schema, [{"addr": {"zip": "bad"}, "total": b"12"}])
    assert check(text.getvalue().encode(), **terms).exit_code == 2
    result = check(text.getvalue().encode(), "--encoding", "avro-json", "--format", "json", **terms)
    assert set(json.loads(result.stdout)["rules"]) == {"addr.zip:min_length", "total:max"}
    plain = check(b'{"addr": {"zip": "12345"}}', "--encoding", "avro-json", **terms)
    assert (plain.exit_code, "in Avro's union wrapper" in plain.stdout) == (1, True)


def test_an_envelope_is_never_taken_for_a_record(check):
    schema = record(
        n=(["null", "int"], {"default": None}), ts=(["null", "long"], {"default": None})
    )
    kcat = {"topic": "t", "partition": 0, "offset": 1, "ts": 5, "key": None, "payload": {"n": 0}}
    result = check(json.dumps(kcat).encode(), schema=schema)
    assert (result.exit_code, "kcat -J" in result.stderr) == (2, True)
    other = check(b'{"value": {"n": 0}}', schema=schema)
    assert (other.exit_code, "expected some field of R (n, ts)" in other.stdout) == (1, True)
    assert "union wrapper" not in check(b'{"n": 1, "note": {"text": "a"}}').stdout


def test_rules_broken_equally_often_are_counted_in_name_order(check):
    broken = {name: {"check": "n > 1"} for name in "edcba"}
    found = json.loads(check(b'{"n": 1}', "--format", "json", rules=broken).stdout)
    assert list(found["rules"]) == list("abcde")


def test_a_repeated_key_is_named_with_its_line(check):
    first = check(b'{"n": 1}\n{"n": 1, "n": 2}').stdout.splitlines()[0]
    assert "records:2: avro.malformed" in first
    assert first.endswith('has the key "n" twice')
    indented = b'[\n{"n": 1},\n{"note": "\\"n\\": {",\n"n": 1,\n"n": 2}]'
    assert 'line 5: an object has the key "n" twice' in check(indented).stderr
    private = check(b'{"n": 1, "ada@x": 1, "ada@x": 2}', fields={"note": {"pii": True}})
    assert "twice" in private.stdout
    assert "ada" not in private.stdout


def test_a_rule_that_could_not_be_checked_says_why(check):
    rules = {"short": {"check": "size(note) < 9", "message": "A note is short."}}
    said = check(b'{"n": 1}', rules=rules).stdout
    assert "A note is short. The rule could not be checked, because a value that" in said
