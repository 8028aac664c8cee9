"""Each fault strikes, proves that it did, ends, and returns that proof in words.

`turn` counts a fault's own firings, so that five of them cover its variants.
"""

import signal
import time
from collections.abc import Callable
from functools import partial
from itertools import count

from benchmarks.chaos.key_order import waiting_rows
from benchmarks.chaos.markers import create_alone, skip_marker
from benchmarks.chaos.operator import CLIENT, DISMISS_MOVES, MEND_ALL
from benchmarks.chaos.wire import STEPS, Trap
from benchmarks.chaos.world import NAMESPACE, World
from enforcer.journal.names import Names
from tests.support import kafka
from tests.support.line import Line

PAST_TIMEOUTS_SECONDS = 13  # the session and the transaction both time out after 10
SLOW_LINK_SECONDS = 0.25


def kill(world: World, turn: int) -> str:
    name, step = world.pick_relay(), list(STEPS)[turn % len(STEPS)]
    relay = world.relays.pop(name)
    deliver = world.chance.random() < 0.5
    trap = world.wire.lay(Trap(name, step, deliver, relay.process.kill))
    world.wait(trap.sprung.is_set, f"{name} to reach {step}")
    status = relay.process.wait()
    world.relays[name] = relay.restart()
    return f"{name} ended with {status} at {step}, {'sent' if deliver else 'unsent'}"


def kill_replay(world: World, turn: int) -> str:
    step, operator = ("end", "produce", "add-partitions")[turn % 3], world.operator
    deliver, spared = world.chance.random() < 0.5, world.chance.randrange(4)
    requests = count()

    def is_time() -> bool:
        return operator.is_replaying() and next(requests) >= spared

    trap = world.wire.lay(Trap(CLIENT, step, deliver, operator.kill, is_time, role="replay"))
    operator.planned += (DISMISS_MOVES, MEND_ALL)  # a random command may have nothing to send
    world.wait(trap.sprung.is_set, f"a replay to reach {step}")
    return f"a replay was killed at {step} number {spared + 1}, {'sent' if deliver else 'unsent'}"


def cut_commit(world: World, turn: int) -> str:
    name, deliver = world.pick_relay(), turn % 2 == 0
    trap = world.wire.lay(Trap(name, "end", deliver))
    world.wait(trap.sprung.is_set, f"{name} to commit")
    return (
        f"{name} lost its connection {'after' if deliver else 'before'} the broker got the commit"
    )


def slow_link(world: World, _turn: int) -> str:
    world.wire.delay_seconds = SLOW_LINK_SECONDS
    time.sleep(PAST_TIMEOUTS_SECONDS)
    try:
        outcome = f"a record took {world.recover():.1f} s"
    except AssertionError as stalled:  # the run fails, but its records are still to be checked
        world.stalls["stalls on the slow link"] += 1
        outcome = str(stalled)
    world.wire.delay_seconds = 0
    return f"with {SLOW_LINK_SECONDS} s added to each request, {outcome}"


def freeze(world: World, turn: int) -> str:
    name, step = world.pick_relay(), list(STEPS)[turn % len(STEPS)]
    relay = world.relays[name]
    trap = world.wire.lay(Trap(name, step, True, partial(world.signal, name, signal.SIGSTOP)))
    world.wait(trap.sprung.is_set, f"{name} to reach {step}")
    time.sleep(PAST_TIMEOUTS_SECONDS)
    world.recover()
    told = len(relay.logs("lost our partitions"))
    world.signal(name, signal.SIGCONT)
    world.wait(lambda: len(relay.logs("lost our partitions")) > told, f"{name} to notice")
    return f"{name}, stopped at {step}, woke to find its partitions served by another"


def join_and_leave(world: World, turn: int) -> str:
    name = f"guest-{turn}"
    guest = world.relays[name] = world.start_relay(name)
    world.wait(lambda: world.is_working(guest), f"{name} to get partitions")
    judged = guest.metric("enforcer_records_total")
    status = world.relays.pop(name).terminate()
    assert status == 0, guest.output()
    return f"{name} judged {judged:.0f} records and left with status 0"


def twins(world: World, _turn: int) -> str:
    name = world.pick_relay()
    older, world.relays[name] = world.relays[name], world.start_relay(name)
    try:
        world.wait(lambda: not older.running, f"the older {name} to exit")
    finally:
        older.kill()
    assert "its own --instance-id" in older.output(), older.output()[-2000:]
    return f"the older {name} exited with {older.process.returncode}"


def lose_leader_of(topic: str, world: World, _turn: int) -> str:
    before = world.leaders(topic)[0]
    world.node(before).kill()
    after = world.wait(lambda: (n := world.leaders(topic)[0]) not in (before, -1) and n, "a leader")
    world.node(before).launch()
    return f"the lead of {topic} moved from killed broker {before} to {after}"


def lose_leader(world: World, turn: int) -> str:
    return lose_leader_of(["main", "main.in", f"{NAMESPACE}.events"][turn % 3], world, turn)


def lose_coordinator(world: World, turn: int) -> str:
    return lose_leader_of(["__transaction_state", "__consumer_offsets"][turn % 2], world, turn)


def rolling_restart(world: World, _turn: int) -> str:
    moves = []
    for node in world.kafka.nodes:
        world.await_replicas()
        old = node.daemon.process.pid
        node.stop()
        node.launch()
        node.wait_until_ready(brokers=3)
        moves.append(f"{old} to {node.daemon.process.pid}")
    return f"the brokers' process ids went from {', '.join(moves)}"


def all_brokers_down(world: World, _turn: int) -> str:
    for node in world.kafka.nodes:
        node.kill()
    for name, relay in world.relays.items():
        world.wait(lambda r=relay: r.metric("enforcer_paused", reason="broker"), f"{name} to hold")
        assert relay.get("/healthz").is_success, f"{name} failed its health check"
    for node in world.kafka.nodes:
        node.launch()
    for node in world.kafka.nodes:
        node.wait_until_ready(brokers=3)
    return "every relay held for `broker`, and stayed healthy"


class _UniqueLine(Line):
    distinct_orders = 300


def skipped_marker(commit: bool, world: World, turn: int) -> str:
    """Only a partition with a single replica can lose its leader while the coordinator runs.

    Those are the contract's two outputs, and one topic of ours: its stream rule's changelog.
    """
    coordinators = {*world.leaders("__transaction_state"), *world.leaders("__consumer_offsets")}
    node = next(one for one in world.kafka.nodes if one.node not in coordinators)
    name = f"lone-{'commit' if commit else 'abort'}-{turn}"
    stream = {"unique": {"fields": ["order_id"], "within": "1h"}}
    changelog = Names(NAMESPACE).own("state", f"{name}.in")
    create_alone(world.bootstrap, node, changelog, config={"cleanup.policy": "compact"})
    line = _UniqueLine(world.bootstrap, world.contracts, name, world.new_schema(), 0, stream=stream)
    create_alone(world.bootstrap, node, line.published, line.dead_letter)
    kafka.create_topics(world.bootstrap, line.ingress)
    line.send(*line.mixed(10))
    line.assert_exactly_once()
    owner = world.wait(
        lambda: next(
            (
                n
                for n, r in world.relays.items()
                if r.metric("enforcer_records_total", contract=name)
            ),
            None,
        ),
        f"the relay that serves {name}",
    )
    relay = world.relays[owner]
    offset = skip_marker(world.wire, relay, owner, NAMESPACE, node, line, commit=commit)
    # The state must have ended as the records did, so each of these is a duplicate.
    repeats = [line.bad(value=record.value) for record in line.expected_published]
    line.send(*repeats, *line.mixed(10))
    line.assert_exactly_once()
    line.file.unlink()  # or every later loss of that broker would hold it
    return f"{name} hung from offset {offset}, and {owner} healed it"


def registry(misbehave: Callable[..., None], world: World, _turn: int) -> str:
    stub, struck = world.registry, []

    def answer(request) -> None:
        misbehave(request)
        struck.append(request.path)

    stub.override = answer
    world.main.use_schema(world.new_schema())

    def held() -> float:
        return sum(r.metric("enforcer_paused", reason="registry") for r in world.relays.values())

    world.wait(lambda: struck and held(), "a relay to wait for the registry")
    mark = world.spare.sent
    world.wait(lambda: world.spare.caught_up_with(mark), "the other contract to flow meanwhile")
    partitions, stub.override = held(), None
    return f"{len(struck)} requests failed and {partitions:.0f} partitions waited"


def _hang_up(request) -> None:
    request.close_connection = True


def _dawdle(request) -> None:
    time.sleep(6)  # past the client's timeout
    _hang_up(request)


def _status(status: int) -> Callable[..., None]:
    body = {"error_code": status, "message": "on purpose"}
    return lambda request: request.reply(status, body, [("Retry-After", "1")])


def add_partition(world: World, turn: int) -> str:
    traffic, total = world.main, world.main.partitions + 1
    ingress_first = turn % 2 == 0
    topics = [traffic.outputs[1], *([] if ingress_first else [traffic.outputs[0]]), traffic.ingress]
    for topic in topics:
        kafka.add_partitions(world.bootstrap, topic, total)
    traffic.partitions = total
    if ingress_first:
        told = f"has no partition {total - 1}"
        world.wait(lambda: any(r.logs(told) for r in world.relays.values()), "it to wait")
        kafka.add_partitions(world.bootstrap, traffic.outputs[0], total)
    traffic.topics_changed()
    return f"partition {total - 1} {'waited for its output' if ingress_first else 'was added'}"


def move_keys(world: World, _turn: int) -> str:
    traffic, total = world.ordered, world.ordered.partitions + 1
    waiting = world.wait(lambda: waiting_rows(world.read(f"{NAMESPACE}.waiting")), "a key to wait")
    for topic in (*traffic.outputs, traffic.ingress):
        kafka.add_partitions(world.bootstrap, topic, total)
    traffic.partitions = total
    traffic.topics_changed()
    return f"{traffic.ingress} grew to {total} partitions, with {waiting} rows of waiting keys"


def delete_output(world: World, _turn: int) -> str:
    traffic, topic = world.spare, world.spare.outputs[0]
    world.drain(traffic)
    world.archive += world.read(topic)
    kafka.delete_topics(world.bootstrap, topic)
    traffic.flowing = True

    def held() -> float:
        return sum(r.metric("enforcer_paused", reason="output") for r in world.relays.values())

    partitions = world.wait(held, "the contract to wait")
    mark = world.main.sent
    world.wait(lambda: world.main.caught_up_with(mark), "the other contract to flow meanwhile")
    kafka.create_topics(world.bootstrap, topic, partitions=traffic.partitions)
    traffic.topics_changed(remade=True)
    return f"{partitions:.0f} partitions waited for {topic}, while the other contract flowed"


def reload(world: World, turn: int) -> str:
    version = f"1.0.{turn + 1}"
    world.write_contracts(version)
    for name, relay in world.relays.items():
        world.wait(lambda r=relay: r.logs(f'"version": "{version}"'), f"{name} to reload")
    return f"every relay took version {version}"


FAULTS: dict[str, Callable[[World, int], str]] = {
    "kill": kill,
    "kill-replay": kill_replay,
    "freeze": freeze,
    "join-and-leave": join_and_leave,
    "twins": twins,
    "lose-leader": lose_leader,
    "lose-coordinator": lose_coordinator,
    "rolling-restart": rolling_restart,
    "all-brokers-down": all_brokers_down,
    "cut-commit": cut_commit,
    "skipped-commit": partial(skipped_marker, True),
    "skipped-abort": partial(skipped_marker, False),
    "slow-link": slow_link,
    "registry-down": partial(registry, _hang_up),
    "registry-slow": partial(registry, _dawdle),
    "registry-401": partial(registry, _status(401)),
    "registry-429": partial(registry, _status(429)),
    "registry-500": partial(registry, _status(500)),
    "registry-html": partial(registry, lambda r: r.reply(404, b"<html>Not Found</html>")),
    "add-partition": add_partition,
    "move-keys": move_keys,
    "delete-output": delete_output,
    "reload": reload,
}
