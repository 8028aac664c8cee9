import pytest

from tests.simulation.world import simulating


@pytest.fixture
def simulated():
    with simulating():
        yield
