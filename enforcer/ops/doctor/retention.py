"""Topics that keep unmasked `pii` for longer than the contract means them to."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.contract.values import format_duration
from enforcer.gate.findings import Finding, Severity
from enforcer.journal.ledger import DAY_MS, HOUR_MS
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import has_records
from enforcer.kafka.topics import (
    alter_command,
    clear_pii,
    is_trimmed_by_monitor,
    limit_ms,
    retention_ms,
    retention_settings,
)
from enforcer.monitor.breaches.conditions import RETENTION_WARNING_SHARE
from enforcer.monitor.next_step import command_line
from enforcer.ops.cluster.topics import TopicFacts, topic_roles
from enforcer.ops.findings import at_clause
from enforcer.text.phrases import listing

RULE = "pii.retention"
MOST_PATHS_NAMED = 3
TOLERATED_SEGMENT_MS = 4 * HOUR_MS  # some managed clusters allow no less


def retention_findings(
    cluster: Cluster, topics: TopicFacts, contract: Contract
) -> Iterator[Finding]:
    for output, role in topic_roles(contract):
        config = topics.configs.get(getattr(output.spec.topics, role))
        # `topic_findings` reports a topic that is missing, or whose settings are hidden.
        if config is not None and clear_pii(output, role):
            for severity, message in _Topic(cluster, topics, output, role, config).faults():
                yield at_clause(output, f"topics.{role}", RULE, severity, message)


class _Topic:
    def __init__(
        self,
        cluster: Cluster,
        topics: TopicFacts,
        output: Contract,
        role: str,
        config: Mapping[str, str],
    ) -> None:
        self._cluster, self._topics, self._output = cluster, topics, output
        self._role, self._config = role, config
        self._name: str = getattr(output.spec.topics, role)
        self._expires = "delete" in config.get("cleanup.policy", "delete")
        self._kept = retention_ms(config) if self._expires else None
        named = listing(clear_pii(output, role), MOST_PATHS_NAMED)
        self._keeps = f"{self._name} keeps {named} unmasked"

    def faults(self) -> Iterator[tuple[Severity, str]]:
        limit = limit_ms(self._output, self._role)
        if not self._expires:
            # A time limit would also delete the rows that are still current.
            until = "until a record's key is written again or erased, since it is compacted"
            yield "notice" if limit is None else "warning", f"{self._keeps} {until}."
        elif limit is not None:
            yield from self._past(limit)
        elif self._role == "dead_letter":
            yield from self._letters(limit_ms(self._output, "ingress") or 0)
        elif self._kept is None:
            yield "notice", f"{self._keeps} for ever. Give it a `retention` in the contract."

    def _past(self, limit: int) -> Iterator[tuple[Severity, str]]:
        settings = retention_settings(self._output, self._role)
        segment = int(self._config.get("segment.ms", 0))
        if self._kept is None or self._kept > limit:
            excess = f"{self._keeps} {self._how_long()}, and should for {_span(limit)}."
            yield "warning", f"{excess} {self._shortening(limit, settings)}"
        elif segment > max(int(settings["segment.ms"]), TOLERATED_SEGMENT_MS) and (
            self._kept + segment > limit
        ):
            command = self._command({"segment.ms": settings["segment.ms"]})
            message = (
                f"{self._keeps} for up to {_span(self._kept + segment)}, since Kafka deletes only "
                f"whole segments. Close them sooner with `{command}`."
            )
            yield "notice", message

    def _shortening(self, limit: int, settings: Mapping[str, str]) -> str:
        run = f"Run `{self._command(settings)}`."
        if self._role == "published":
            return f"{run} It deletes older records whether or not consumers have read them."
        if self._role == "dead_letter":
            return f"Replay the older letters that are pending, or they are lost. {run}"
        # The share leaves the relay time to catch up between this check and the command.
        age = int(limit * RETENTION_WARNING_SHARE)
        group = self._topics.names.relay_group
        if self._holds_older(age, self._cluster.committed(group, self._name)):
            status = command_line(self._cluster.settings, "status", self._output.name)
            return (
                f"Don't shorten it yet: it has records over {_span(age)} old that no relay has "
                f"judged, and they would be lost. `{status}` says why. Once they are judged, "
                "`doctor` prints the command."
            )
        return (
            f"Cleared dead letters last as long. No unjudged record is near that age. {run} "
            "To keep more, state it in `retention.ingress`."
        )

    def _letters(self, limit: int) -> Iterator[tuple[Severity, str]]:
        """Without `retention.dead_letter`, cleared letters should last as long as ingress."""
        if is_trimmed_by_monitor(self._config):
            if self._holds_older(limit + DAY_MS, {}):
                command = command_line(self._cluster.settings, "dlq", "list", self._output.name)
                message = (
                    f"{self._keeps} in letters over {_span(limit)} old. A pending letter never "
                    f"expires, and keeps those after it. Replay or dismiss what `{command}` shows. "
                    "If it shows none, check the retention of ingress, and that the monitor runs "
                    "and has DELETE on this topic."
                )
                yield "warning", message
        elif self._kept is None or self._kept > limit:
            command = self._command(retention_settings(self._output, self._role))
            message = (
                f"{self._keeps} {self._how_long()}, even in cleared letters. Run `{command}`. The "
                "monitor then deletes those after the retention of ingress, and no pending one."
            )
            yield "warning", message

    def _holds_older(self, age_ms: int, start: Mapping[int, int]) -> bool:
        end = self._cluster.offsets_at(self._name, now_ms() - age_ms)
        start = {partition: start.get(partition, 0) for partition in end}
        return has_records(self._cluster, self._name, start, end)

    def _how_long(self) -> str:
        return "for ever" if self._kept is None else f"for {_span(self._kept)}"

    def _command(self, settings: Mapping[str, str]) -> str:
        return alter_command(self._cluster.settings.bootstrap, self._name, settings)


def _span(ms: int) -> str:
    # Some topics say "for ever" with the largest number, which no timedelta holds.
    return format_duration(timedelta(milliseconds=min(ms, timedelta.max.days * DAY_MS)))
