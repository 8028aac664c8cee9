"""`key.order: strict` with a real relay on the real broker."""

import pytest

from tests.support.incident import WITH_CHF
from tests.support.strict import StrictLine


@pytest.fixture
def line(site, start_relay):
    line = StrictLine(site, start_relay)
    line.run()
    return line


def test_a_key_waits_while_others_flow_and_replay_releases_it(line):
    line.write("a1 a2! b1 a3 b2 a4")
    assert line.published() == "a1 b1 b2"
    line.reload(version="1.1.0", fields=WITH_CHF)
    line.report("replay", status=0)
    line.write("a5")
    assert line.published() == "a1 b1 b2 a2 a3 a4 a5"
