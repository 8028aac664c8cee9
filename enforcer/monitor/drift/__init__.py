"""Quality and semantic drift, found from the relays' events. No I/O and no clock."""

from enforcer.monitor.drift.check import CheckStanding, Condition
from enforcer.monitor.drift.watch import Drift

__all__ = ["CheckStanding", "Condition", "Drift"]
