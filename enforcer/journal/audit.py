"""Who changed what, on `<namespace>.audit`. Every record has its own key, so all of them last."""

import getpass
import os
import socket
import uuid
from typing import Any

from pydantic import Field

from enforcer.clock import now_ms
from enforcer.journal.entry import Entry
from enforcer.journal.names import Names
from enforcer.journal.table import Row, read_entries
from enforcer.kafka.cluster import Cluster


def actor() -> str:
    """Who runs this command, as far as the environment tells."""
    for variable in ("ENFORCER_ACTOR", "GITHUB_ACTOR", "GITLAB_USER_LOGIN"):
        if name := os.environ.get(variable):
            return name
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"


class AuditRecord(Entry):
    kind: str  # release | accepted | waiver | resume | replay | ...
    contract: str
    summary: str
    version: str | None = None
    by: str = Field(default_factory=actor)
    at: int = Field(default_factory=now_ms)
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    details: dict[str, Any] = Field(default_factory=dict)

    def row(self, names: Names) -> Row:
        return names.audit, self.id, self


def read_audit(cluster: Cluster) -> list[AuditRecord]:
    """Oldest first."""
    records = read_entries(cluster, Names.of(cluster).audit, AuditRecord)
    return sorted(records.values(), key=lambda record: record.at)
