"""The operator's `dlq replay` and `dlq dismiss`: the real code, each in a process that can die."""

from enforcer.errors import EnforcerError
from enforcer.ops.dlq.dismiss import dismiss
from enforcer.ops.dlq.letters import Choice
from enforcer.ops.dlq.replay.outcome import ReplayRequest
from enforcer.ops.dlq.replay.replay import Replay
from enforcer.settings import Settings
from tests.simulation.clients import FakeCluster
from tests.simulation.scheduler import FOREVER, Process


class Command(Process):
    def __init__(self, world, contract, run, options):
        super().__init__(f"dlq#{next(world.serials)}")
        self.outcome = None  # unless it ends well
        self._world = world
        shown = options | {"choice": options.get("choice", Choice()).flags()}
        world.note("COMMAND", self.name, run.__name__, contract.spec.version, shown)
        self._thread = world.scheduler.spawn(lambda: self._run(run, contract, options), self)

    @property
    def running(self):
        return not self._thread.dead and self.frozen_until != FOREVER

    def _run(self, run, contract, options):
        world = self._world
        try:
            self.outcome = run(FakeCluster(world, Settings()), world.registry, contract, **options)
        except EnforcerError as error:
            world.note("failed:", error)
        else:
            world.note("ended:", self.outcome)


def replay(cluster, registry, contract, **options):
    return Replay(cluster, registry, contract, ReplayRequest(**options)).run()


def dismissal(cluster, _registry, contract, choice, **options):
    return dismiss(cluster, contract, choice, "the seed says so", **options)
