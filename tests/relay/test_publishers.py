"""Finding the accepted version that last published to a topic."""

from unittest import mock

from enforcer.journal.accepted import Accepted
from enforcer.relay.reload import exposure
from tests.support import judging

SCHEMA = judging.record(id="int")


def contract(ingress, published):
    return judging.contract(SCHEMA, topics={"ingress": ingress, "published": published})


def stored(one, at):
    row = Accepted(contract=one.name, version="1.0.0", digest=one.digest, at=at, bundle=one.bundle)
    return row.encode()


def test_each_row_is_decoded_and_loaded_once_however_many_contracts_ask():
    # The name of t1 is a part of t10 and t11, which are newer.
    accepted = {f"t{n}.in": stored(contract(f"t{n}.in", f"t{n}"), n) for n in range(12)}
    publishers = exposure.Publishers(accepted | {"broken.in": b"{"})
    with (
        mock.patch.object(Accepted, "decode", wraps=Accepted.decode) as decode,
        mock.patch.object(exposure, "load_bundle", wraps=exposure.load_bundle) as load,
    ):
        for n in range(12):
            assert publishers.last_under_another_ingress(contract(f"t{n}.in", f"t{n}")) == []
            [old] = publishers.last_under_another_ingress(contract("moved.in", f"t{n}"))
            assert old.spec.topics.ingress == f"t{n}.in"
    assert (decode.call_count, load.call_count) == (13, 12)


def test_the_newest_publisher_counts():
    old, new = contract("old.in", "orders"), contract("new.in", "orders")
    publishers = exposure.Publishers({"old.in": stored(old, 1), "new.in": stored(new, 2)})
    assert publishers.last_under_another_ingress(new) == []
    assert publishers.last_under_another_ingress(old)[0].digest == new.digest
