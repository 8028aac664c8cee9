"""Entries as format 1 stores them. Every later release must open these very bytes."""

import pytest

from enforcer.contract.loading import load_bundle
from enforcer.journal.accepted import Accepted
from enforcer.journal.audit import AuditRecord
from enforcer.journal.entry import UnreadableEntry
from enforcer.journal.events import Event
from enforcer.journal.halts import Halt, Resume
from enforcer.journal.queues import Cleared, Queue

HALTED = b'{"rule":"r","offset":7,"timestamp":1,"since":2,"path":"p","expected":"e","observed":"o"}'
FROZEN = {
    Event: b'{"format":1,"at":5,"instance":"a","tallies":[{"contract":"c","version":"1.0.0",'
    b'"owner":"t","observed":false,"forwarded":3,"quarantined":1,"warned":0,"replayed":0,'
    b'"minutes":{"9":4},"violations":[{"rule":"r","action":"quarantine","count":1,"path":"p",'
    b'"expected":"e","observed":"o","partition":0,"offset":2,"timestamp":1}],'
    b'"schemas":[{"schema_id":"42","listed":true,"count":4}]}],"positions":[{"contract":"c",'
    b'"version":"1.0.0","topic":"c.in","partition":0,"partitions":1,"lag":2,"through":4,'
    b'"hold":"halt","why":"w","halted":' + HALTED + b'}],"figures":[],'
    b'"troubles":[{"kind":"retention_loss","contract":"c","detail":"d"}]}',
    Halt: b'{"format":1,"contract":"c","digest":"d","topic":"c.in","partition":0,"halted":'
    + HALTED
    + b"}",
    Queue: b'{"format":1,"id":"0-7-5","key":"ab","secret":"cd","rank":4,"since":5,"offset":7,'
    b'"next":1,"end":3,"first":[0,7],"rules":["r"],"failed":1}',
    Cleared: b'{"format":1,"turns":[[1,2]]}',
    Resume: b'{"format":1,"halt_offset":7,"until_offset":8,"at":3}',
    AuditRecord: b'{"format":1,"kind":"resume","contract":"c","summary":"s","version":"1.0.0",'
    b'"by":"b","at":1,"id":"i","details":{"from":7}}',
    Accepted: b'{"format":1,"contract":"c","version":"1.0.0","digest":"d","at":1,"bundle":'
    b'{"c.yaml":"{enforcer: 1, contract: c, version: 1.0.0, owner: t, schema: c.avsc, '
    b'topics: {ingress: c.in, published: c}}","c.avsc":"\\"long\\""}}',
}


@pytest.mark.parametrize("kind", FROZEN)
def test_it_opens_whole(kind):
    assert kind.decode(FROZEN[kind]).encode() == FROZEN[kind]


def test_an_accepted_contract_loads_from_its_entry():
    assert load_bundle(Accepted.decode(FROZEN[Accepted]).bundle).spec.topics.dead_letter == "c.dlq"


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(UnreadableEntry, match="upgrade enforcer"):
        Resume.decode(FROZEN[Resume].replace(b'"format":1', b'"format":2'))
