import gc
from types import SimpleNamespace

import pytest

from tests.clauses.columns import Registry
from tests.support.aws import isolate_aws


@pytest.fixture(scope="module", autouse=True)
def _isolated_aws(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        isolate_aws(patch, tmp_path_factory.mktemp("aws"), "http://127.0.0.1:9")
        yield


@pytest.fixture(scope="module", autouse=True)
def _rarer_collections():
    """Each cell compiles several judges. The collector would take a third of the time."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(100_000)
    yield
    gc.set_threshold(*thresholds)
    gc.unfreeze()


@pytest.fixture
def registry(monkeypatch):
    """It stands for Glue's too, and for the topic in which a mend looks for a schema's id."""
    own = Registry()

    def recent_records(*_, limit):
        for value, headers in own.recent:
            yield SimpleNamespace(value=lambda value=value: value, headers=headers)

    monkeypatch.setattr("enforcer.registry.judging.glue", lambda: own)
    monkeypatch.setattr("enforcer.ops.dlq.mend.schema_ids.recent_records", recent_records)
    monkeypatch.setattr("enforcer.ops.dlq.mend.schema_ids.headers_of", lambda one: one.headers)
    return own
