"""`init --sample` and `check --with-headers` read the same printouts of whole records."""

import json
import subprocess

import pytest

from enforcer.contract.loading import load_contract
from tests.support import kafka
from tests.support.processes import invoke
from tests.support.requirements import require_program

ORDER = {"orderId": 7, "city": "Köln"}
TEXT, PLACE = json.dumps(ORDER), {"topic": "t", "partition": 0, "offset": 0}
PRINTOUTS = {
    "kcat": PLACE | {"key": "7", "payload": TEXT, "headers": ["email", "a"]},
    "kcat, decoded": PLACE | {"key": 7, "payload": ORDER, "headers": {"email": "a"}},
    "rpk": PLACE | {"key": "7", "value": TEXT, "headers": [{"key": "email", "value": "a"}]},
    "pairs": {"key": None, "value": TEXT, "headers": [["email", "a"]]},
    "by hand": {"headers": {"email": ["a", 1]}, "value": ORDER},
}


def drafted_and_checked(file, folder):
    result = invoke("init", "--sample", file, "--name", "t", "-o", folder)
    assert result.exit_code == 0, result.output
    contract = load_contract(folder / "t/contract.yaml")
    assert [field.name for field in contract.schema.parsed.fields] == list(ORDER)
    assert contract.spec.headers["email"].pii
    result = invoke("check", contract.file, file, "--with-headers")
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("shape", PRINTOUTS)
def test_each_shape_is_drafted_and_checked(tmp_path, shape):
    (tmp_path / "t.jsonl").write_text(json.dumps(PRINTOUTS[shape]))
    drafted_and_checked(tmp_path / "t.jsonl", tmp_path)


def test_kcat_itself_with_binary_keys_and_a_tombstone(tmp_path, bootstrap, unique):
    headers, key = [("email", b"a"), ("trace", b"\xff\0"), ("empty", None)], b"\0\0\0\xf9"
    kafka.create_topics(bootstrap, unique)
    records = [kafka.Record(TEXT.encode(), key, headers), kafka.Record(None, key)]
    kafka.produce(bootstrap, unique, records)
    command = [require_program("kcat"), "-C", "-b", bootstrap, "-t", unique, "-J", "-c", "2"]
    printed = subprocess.run(command, capture_output=True, check=True, timeout=60).stdout
    (tmp_path / "t.jsonl").write_bytes(printed)
    assert "2 of 2 records conform" in drafted_and_checked(tmp_path / "t.jsonl", tmp_path)
