"""What sampling costs a relay that runs flat out, as a share of one core.

    python -m benchmarks.drift_cost

It drives the real sampler and the judge's reader over reference orders, for as many records as
such a relay handles in a minute, and counts their CPU time and that of encoding the events.
"""

import tempfile
import time
from pathlib import Path

from enforcer.contract.loading import load_contract
from enforcer.journal.events import Event
from enforcer.judge.judge import ContractJudge
from enforcer.relay.telemetry.reporter import HEARTBEAT_SECONDS
from enforcer.relay.telemetry.sampler import sampler_for
from tests.support import orders

RECORDS_A_SECOND = 150_000
HEARTBEATS = 6
FRESHNESS = {"freshness": {"field": "placed_at", "within": "5m"}}
SHARES = FRESHNESS | {"null_rate": {"customer_id": "15%"}, "distribution": ["total", "currency"]}
SERVICES = {
    "freshness": FRESHNESS,
    "with a null rate and two distributions": SHARES,
    "with an invariant too": SHARES
    | {"invariants": {"takings": {"sum": "total", "window": "1h", "min": 0}}},
}


def core_shares(service: dict, contracts: int = 1) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        file = orders.write_contract(Path(folder), "orders", service=service, wire="bare")
        contract = load_contract(file)
    samplers = [sampler_for(contract, ContractJudge(contract)) for _ in range(contracts)]
    now = time.time_ns() // 1_000_000
    values = [orders.encode(order) for order in orders.orders(1000, now_ms=now)]
    shares = []
    for _ in range(HEARTBEATS):
        started = time.process_time()
        for sampler in samplers:
            position = sampler.stride
            while position <= RECORDS_A_SECOND * HEARTBEAT_SECONDS / contracts:
                sampler.take(values[position % len(values)], None, now)
                position += sampler.stride
            sampler.commit()
        for sampler in samplers:
            Event(at=now, instance="relay", figures=tuple(sampler.drain(now))).encode()
        now += int(HEARTBEAT_SECONDS * 1000)
        shares.append((time.process_time() - started) / HEARTBEAT_SECONDS)
    return shares


if __name__ == "__main__":
    for name, service in SERVICES.items():
        for count in (1, 20):
            first, _, *settled = core_shares(service, count)
            print(f"{name}, on {count}: {max(settled):.2%}; {first:.1%} in the first heartbeat")
