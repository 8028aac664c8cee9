import gc
import os
import uuid
from pathlib import Path

import pytest

from tests.support import brokers, kafka, selection, services
from tests.support.requirements import NO_BROKER, Missing, skip_or_fail

PUBLIC = Path(__file__).resolve().parents[2] / "shared" / "public"
RUN_FOLDER = pytest.StashKey[Path]()
FAILED = pytest.StashKey[bool]()


def pytest_addoption(parser):
    parser.addoption("--no-broker", action="store_true", help="only tests that need no broker")
    parser.addoption("--broker-only", action="store_true", help="only the other tests")


def pytest_configure(config):
    if config.getoption("no_broker", False):
        os.environ[NO_BROKER] = "1"  # in the environment, so that child processes obey too
    # A developer's own settings would point the commands under test at their cluster.
    for name in [name for name in os.environ if name.startswith("ENFORCER_")]:
        del os.environ[name]
    if hasattr(config, "workerinput"):
        config.stash[RUN_FOLDER] = Path(config.workerinput["run_folder"])
    else:
        run = services.Run()
        config.add_cleanup(run.close)
        config.stash[RUN_FOLDER] = run.folder


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["run_folder"] = str(node.config.stash[RUN_FOLDER])


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    wanted = config.getoption("broker_only", False)
    if wanted or config.getoption("no_broker", False):
        config.hook.pytest_deselected(
            items=[item for item in items if selection.needs_broker(item) != wanted]
        )
        items[:] = [item for item in items if selection.needs_broker(item) == wanted]
    if hasattr(config, "workerinput"):
        items[:] = selection.longest_first(items)


def pytest_collection_finish():
    # Thousands of tests and their parameters live to the end, so the collector need not visit them.
    gc.freeze()


def _skipping_what_is_missing():
    try:
        return (yield)
    except Missing as missing:
        reason = str(missing)
    skip_or_fail(reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skipping_what_is_missing())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skipping_what_is_missing())


def pytest_runtest_makereport(item, call):
    if call.excinfo is not None:
        item.stash[FAILED] = True


@pytest.fixture(scope="session")
def bootstrap(pytestconfig) -> str:
    """A real Kafka that all tests share: never stop it, and use `unique` names."""
    # On the tests' light traffic, the optimising compiler would be a third of the broker's work.
    return services.kafka(pytestconfig.stash[RUN_FOLDER], (*brokers.LASTING, brokers.QUICK_START))


@pytest.fixture(scope="session")
def registry_url(pytestconfig) -> str:
    """A real schema registry that all tests share."""
    return services.registry(pytestconfig.stash[RUN_FOLDER])


@pytest.fixture
def unique(request):
    """A fresh name, valid for a topic, a namespace or a contract.

    Topics that bear it leave the shared broker after a test that passed. Clients list the whole
    cluster, so thousands of leftovers would slow every later test.
    """
    name = f"t{uuid.uuid4().hex[:12]}"
    shared = "bootstrap" in request.fixturenames and request.getfixturevalue("bootstrap")
    yield name
    if shared and not request.node.stash.get(FAILED, False):
        kafka.discard_topics(shared, name)


@pytest.fixture(scope="session")
def public() -> Path:
    """Other projects' sample data. It is not ours to ship, so CI may lack it too."""
    if not PUBLIC.is_dir():
        pytest.skip("../shared/public, the third-party sample data, is not beside this checkout")
    return PUBLIC


@pytest.fixture
def own_broker(tmp_path):
    """A broker that the test may `stop()`, `kill()` and `start()`."""
    broker = brokers.Broker(tmp_path / "broker")
    with broker:
        yield broker


@pytest.fixture
def stub_registry():
    from tests.support.stub_registry import StubRegistry

    with StubRegistry() as stub:
        yield stub


@pytest.fixture
def site(tmp_path, unique, bootstrap, registry_url):
    """The reference contract in a directory, and commands that run against the shared services."""
    from tests.support.site import Site

    return Site(tmp_path / "contracts", unique, bootstrap, registry_url)


@pytest.fixture
def start_relay(request, tmp_path, unique):
    """Starts `RelayProcess`es under the namespace `unique`, and kills them after the test."""
    from tests.support.processes import RelayProcess

    relays = []

    def start(*arguments, **options):
        options.setdefault("namespace", unique)
        relays.append(
            RelayProcess(*arguments, log=tmp_path / f"relay-{len(relays)}.log", **options)
        )
        return relays[-1]

    yield start
    for relay in relays:
        if request.node.stash.get(FAILED, False):
            print(f"--- {relay.autopsy()}")
        relay.kill()
