"""Tells a contract that was taken out of service from one whose relay has died.

Silence alone proves neither, and a contract in the monitor's own files is never retired.
"""

from enforcer.journal.ledger import DAY_MS, HOUR_MS, Flow
from enforcer.monitor.breaches.conditions import day_start
from enforcer.monitor.breaches.directory import Directory
from enforcer.monitor.flows import Flows, current_positions

SILENT_MS = 30_000  # three of a relay's heartbeats, and less than it takes to be unserved
ROLLOUT_MS = HOUR_MS  # a contract still served this long after its deletion has only moved


def note_deletions(flows: Flows, directory: Directory, now: int, *, same_files: bool) -> None:
    """Another replica's files are taken for the same set if the two share a contract."""
    served = directory.served
    same_files = same_files or any(flow.listed and flow.contract in served for flow in flows)
    for flow in flows:
        listed = flow.contract in served
        if listed != flow.listed:
            flow.listed, flow.deleted_at = listed, now if same_files and not listed else None
            flows.touch(flow)


def note_retirements(flows: Flows, directory: Directory, now: int) -> None:
    for flow in flows:
        retired = flow.contract not in directory.served and (
            flow.retired
            or (now - flow.heard_at >= SILENT_MS and _is_meant(flow, flows, directory, now))
        )
        if retired != flow.retired:
            flow.retired = retired
            flows.touch(flow)


def _is_meant(flow: Flow, flows: Flows, directory: Directory, now: int) -> bool:
    if flow.deleted_at is not None and flow.heard_at < flow.deleted_at + ROLLOUT_MS:
        return True
    contract = directory.contracts.get(flow.contract)
    deprecated = contract.spec.deprecated if contract else None
    if deprecated and now >= day_start(deprecated.sunset) + DAY_MS:
        return True
    # Its relays are alive, and report on other contracts only.
    relays = {held.instance for held in current_positions(flow)}
    since = flow.heard_at + SILENT_MS
    return bool(relays) and all(flows.last_report.get(relay, 0) >= since for relay in relays)
