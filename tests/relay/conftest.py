import pytest

from enforcer.kafka.clients import PLAIN_PATH
from tests.support import orders
from tests.support.line import Line


@pytest.fixture(params=["native", "plain"])
def either_path(request, monkeypatch):
    """Runs a test on each path. ENFORCER_PLAIN_PATH=1 puts every other test on the plain one."""
    monkeypatch.setenv(PLAIN_PATH, "1" * (request.param == "plain"))
    return request.param


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "contracts"


@pytest.fixture
def new_line(bootstrap, directory, unique, stub_registry):
    schema_id = stub_registry.add(orders.schema())

    def new(suffix="", **options):
        return Line(bootstrap, directory, unique + suffix, schema_id, **options)

    return new


@pytest.fixture
def run(start_relay, bootstrap, directory, stub_registry):
    """Starts a relay on the test's contracts, without the monitor."""

    def start(*flags, **options):
        options = {"bootstrap": bootstrap, "registry": stub_registry.url} | options
        return start_relay(directory, "--role", "relay", *flags, **options)

    return start
