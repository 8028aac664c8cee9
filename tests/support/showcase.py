"""A small shop with ten weeks of made-up history, told to the real monitor core.

python -m tests.support.showcase BOOTSTRAP shop.png
"""

import math
import random
import sys
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from enforcer.clock import now_ms
from enforcer.console.pages import pages_app
from enforcer.contract.catalog import load_catalog
from enforcer.journal.events import Event, Position, Tally, Violated, Written
from enforcer.journal.ledger import DAY_MS, HOUR_MS, MINUTE_MS, PROGRESS, LedgerProgress
from enforcer.journal.names import Names
from enforcer.kafka.cluster import Cluster
from enforcer.monitor.core import MonitorCore
from enforcer.runtime.http import Server, listen_on
from enforcer.settings import Settings
from tests.support import kafka
from tests.support.browser import Browser
from tests.support.orders import write_contract

# By name: the owner, layer, upstream, consumers' teams, records a second and purpose.
SHOP = {
    "customers": (
        "crm",
        "silver",
        [],
        {"support_desk": "crm"},
        40,
        "One event per profile change.",
    ),
    "clicks": ("ml", "bronze", [], {}, 900, "Page views from the web shop and the apps."),
    "orders": ("payments", "silver", ["customers"], None, 420, None),
    "shipments": (
        "logistics",
        "silver",
        ["orders"],
        {"tracking": "logistics"},
        130,
        "Parcel scans.",
    ),
    "revenue_daily": (
        "finance",
        "gold",
        ["orders"],
        {"board_report": "finance"},
        6,
        "Net revenue.",
    ),
    "sessions": ("ml", "silver", ["clicks", "customers"], {"ranking": "ml"}, 75, "Closed visits."),
}
SERVICE = {
    "freshness": {"max_silence": "2d"},
    "null_rate": {"customer_id": "15%"},
    "distribution": ["total"],
    "invariants": {"basket_size": {"mean": "total", "window": "1h", "min": 20, "max": 900}},
}
INCIDENT_MINUTES = 17


def write_shop(directory: Path):
    for name, (team, layer, upstream, consumers, _, purpose) in SHOP.items():
        clauses = {"owner": f"team-{team}", "layer": layer, "upstream": upstream}
        if name == "orders":
            clauses |= {"version": "2.1.0", "service": SERVICE}
        else:
            readers = {reader: {"team": f"team-{team}"} for reader, team in consumers.items()}
            clauses |= {"consumers": readers, "purpose": purpose, "service": None, "tier": 2}
        write_contract(directory, name, **clauses)
    teams = {f"team-{team}: {{}}\n" for team, *_ in SHOP.values()}
    (directory / "teams.yaml").write_text("".join(teams) + "team-platform: {platform: true}\n")
    return load_catalog([directory])


def history(catalog, now: int) -> dict[str, bytes]:
    core, rng = MonitorCore(catalog), random.Random(3)
    start = now - now % HOUR_MS - 70 * DAY_MS
    minutes = now - now % HOUR_MS - HOUR_MS
    saved, broken_until = {}, {}
    for at in [*range(start, minutes, HOUR_MS), *range(minutes, now, MINUTE_MS), now]:
        seconds = 3600 if at < minutes else min(60, (now - at) / 1000)
        tallies = []
        for name, contract in catalog.contracts.items():
            spec, rhythm = contract.spec, 1 + 0.4 * math.sin(at / DAY_MS * 2 * math.pi)
            swell = 1 + 0.12 * math.sin(at / MINUTE_MS / 7 + len(name))
            records = int(SHOP[name][4] * seconds * rhythm * swell * rng.uniform(0.93, 1.07))
            if now - at > 2 * DAY_MS and rng.random() < 0.001 + (now - at) / DAY_MS / 9000:
                broken_until[name] = at + rng.choice([1, 2, 3, 5, 9, 30]) * HOUR_MS
            found = []
            if at < broken_until.get(name, 0):
                found = [_violated("total:min", "at least 0", "-5.00", records // 50, at)]
            elif name == "orders" and now - at < INCIDENT_MINUTES * MINUTE_MS:
                allowed = "one of USD, EUR, GBP, INR"
                found = [_violated("currency:in", allowed, '"CHF"', records // 3, at)]
            elif name == "shipments" and now - at < 41 * MINUTE_MS:
                found = [
                    _violated("discount_pct:max", "at most 100", "120", records // 9, at, "warn")
                ]
            counts = {each.action: each.count for each in found}
            about = {"contract": name, "version": spec.version}
            tallies.append(
                Tally(
                    **about,
                    owner=spec.owner,
                    forwarded=records - counts.get("quarantine", 0),
                    quarantined=counts.get("quarantine", 0),
                    warned=counts.get("warn", 0),
                    minutes={at // MINUTE_MS: records},
                    violations=[each for each in found if each.count],
                    schemas=[Written(schema_id="41", listed=True, count=records)],
                )
            )
        core.feed(_event(catalog, at, tallies), at)
        core.tick(at)
        if at % DAY_MS == 0 or at == now:
            saved |= core.checkpoint()
    saved[PROGRESS] = LedgerProgress(offset=0, at=now + HOUR_MS, instance="relay").encode()
    return {key: value for key, value in saved.items() if value is not None}


def _event(catalog, at, tallies=()):
    positions = [
        Position(
            contract=name,
            version=contract.spec.version,
            topic=contract.spec.topics.ingress,
            partition=0,
            partitions=1,
            lag=SHOP[name][4] // 30,
            through=at,
        )
        for name, contract in catalog.contracts.items()
    ]
    return Event(at=at, instance="relay", tallies=tallies, positions=positions)


def _violated(rule, expected, observed, count, at, action="quarantine"):
    return Violated(
        rule=rule,
        action=action,
        count=count,
        path=rule.partition(":")[0],
        expected=expected,
        observed=observed,
        partition=0,
        offset=1041,
        timestamp=at,
    )


@contextmanager
def serving(application):
    server = Server(listen_on("127.0.0.1:0"), application)
    try:
        yield f"http://127.0.0.1:{server.effective_port}"
    finally:
        server.stop()


@contextmanager
def showcase(bootstrap: str, directory: Path):
    """Yields the console's address."""
    catalog = write_shop(directory)
    cluster = Cluster(Settings(bootstrap=bootstrap, namespace=f"shop-{uuid.uuid4().hex[:6]}"))
    names = Names.of(cluster)
    kafka.create_topics(bootstrap, names.ledger, names.events)
    entries = history(catalog, now_ms())
    kafka.produce(
        bootstrap, names.ledger, [kafka.Record(v, k.encode()) for k, v in entries.items()]
    )
    # Dated ahead, so that the shop's relay seems alive however long a test takes.
    kafka.produce(bootstrap, names.events, [_event(catalog, now_ms() + HOUR_MS).encode()])
    try:
        with serving(pages_app(cluster, lambda: catalog)) as url:
            yield url
    finally:
        kafka.delete_topics(bootstrap, names.ledger, names.events)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, showcase(sys.argv[1], Path(folder)) as address:
        Browser(Path(folder) / "profile").screenshot(address, Path(sys.argv[2]), size=(1200, 1135))
