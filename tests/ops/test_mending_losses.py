"""A mend does all that it is asked to, changes nothing else, and counts what it removes."""

import json
import zlib
from uuid import UUID

import pytest

from enforcer.ops.dlq.decoding import Decoder
from enforcer.ops.dlq.mend.assignment import Unmendable
from enforcer.ops.dlq.mend.mender import Mender
from tests.ops.test_mending_formats import letter_of
from tests.ops.test_mending_unsound import mended
from tests.support.envelopes import column, enveloped, struct
from tests.support.formats import contract_of, obj, proto

PARTS = {"tags": {"type": "object", "additionalProperties": {"type": "string"}}, "free": {}}


@pytest.fixture(scope="module")
def contracts():
    return contract_of("json", obj(**PARTS)), contract_of("json", obj(**PARTS, new="string"))


def test_a_map_s_key_is_set_in_a_letter_that_is_re_encoded(contracts):
    old, new = contracts
    value = mended(old, b'{"tags":{"a":"1","b":"2"}}', "tags.a=tags.b", "tags.b=null", to=new)
    assert json.loads(value) == {"tags": {"a": "2"}}


@pytest.mark.parametrize("free", [b"1e-70", b'{"a":1e-70}'])
def test_a_number_with_too_many_places_never_becomes_text(contracts, free):
    old, new = contracts
    value = b'{"free":%b,"tags":{}}' % free
    with pytest.raises(Unmendable, match="free"):
        mended(old, value, to=new)
    assert mended(old, value, "tags.a='x'") == b'{"free":%b,"tags":{"a":"x"}}' % free


def test_a_removed_field_is_counted_although_its_writer_declares_it():
    contract, text = contract_of("json", obj(a="string"), wire="connect"), column("string", True)
    value = enveloped(struct("Row", {"a": text, "new": text}), {"a": "1", "new": "2", "x": 3})
    mender = Mender(None, None, contract, contract, ["*=null"])
    assert json.loads(mender.mend(letter_of(value)).value)["payload"] == {"a": "1"}
    assert mender.left_out == {"new": 1, "x": 1}


def test_an_empty_message_that_glue_compressed_is_mended(monkeypatch):
    contract = contract_of("protobuf", proto("message M { int32 n = 1; }"), wire="glue")
    monkeypatch.setattr(Decoder, "_schema", lambda self, ref: contract.schema.parsed)
    version = UUID(int=1).bytes
    value = b"\3\5" + version + zlib.compress(b"\0")
    assert mended(contract, value, "n=1") == b"\3\0" + version + b"\0\x08\1"
