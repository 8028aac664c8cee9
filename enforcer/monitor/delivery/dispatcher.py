"""Carries notices to their channels, on threads of its own so that none holds up a transaction."""

from concurrent.futures import Future
from functools import partial

import structlog

from enforcer.clock import now_ms
from enforcer.executor import Executor
from enforcer.monitor.breaches.lifecycle import BreachChange, Breaches
from enforcer.monitor.delivery.channels import alertmanager, jira, slack, webhook
from enforcer.monitor.delivery.channels.http import Undelivered
from enforcer.monitor.delivery.message import compose
from enforcer.monitor.delivery.outbox import TICKET_PERMIT_MS, Outbox, PendingNotice, SendResult
from enforcer.monitor.delivery.routing import Destination, channels_of
from enforcer.monitor.metrics import MonitorMetrics
from enforcer.settings import Settings

log = structlog.get_logger()

MAX_IN_FLIGHT = 16
REPEAT_MS = 60_000

_SENDERS = {"alertmanager": alertmanager.send, "slack": slack.send, "webhook": webhook.send}
_ABOUT_THE_MESSAGE = (400, 413, 422)


class NoticeDispatcher:
    def __init__(
        self, outbox: Outbox, breaches: Breaches, settings: Settings, metrics: MonitorMetrics
    ) -> None:
        self._outbox = outbox
        self._breaches = breaches
        self._settings = settings
        self._metrics = metrics
        self._executor = Executor("dispatcher", MAX_IN_FLIGHT)
        self.in_flight: dict[Future[SendResult], PendingNotice] = {}
        self._repeated_at = 0

    def collect(self, now: int) -> None:
        for future in [future for future in self.in_flight if future.done()]:
            delivery, outcome = self.in_flight.pop(future), future.result()
            self._outbox.settle(delivery, outcome, self._breaches, now)
            notice = delivery.notice
            self._metrics.delivered(notice.channel, notice.team, outcome.error is None)
            if outcome.error is not None:
                log.warning(
                    "a notice was not delivered and will be retried",
                    breach=notice.breach.id,
                    team=notice.team,
                    channel=notice.channel,
                    why=outcome.error,
                )

    def dispatch(self, now: int) -> None:
        if len(self.in_flight) >= MAX_IN_FLIGHT:
            return
        for delivery in self._outbox.deliveries(self._breaches, now):
            notice = delivery.notice
            channels = channels_of(self._breaches.directory.teams.get(notice.team), notice.channel)
            if notice.nth < len(channels):
                work = partial(self._run, delivery, channels[notice.nth])
                self.in_flight[self._executor.submit(work)] = delivery
            else:
                self._outbox.withdraw(delivery)  # the channel has left teams.yaml
            if len(self.in_flight) >= MAX_IN_FLIGHT:
                break

    def repeat_alerts(self, now: int) -> None:
        """Alertmanager forgets its alerts when it restarts. Call this with nothing unsaved."""
        if now - self._repeated_at >= REPEAT_MS:
            self._repeated_at = now
            for breach in self._breaches.open():
                self._outbox.post(BreachChange("firing", breach.model_copy()), self._breaches, now)

    def close(self) -> None:
        self._executor.close()

    def _run(self, delivery: PendingNotice, channel: Destination) -> SendResult:
        try:
            return SendResult(ticket=deliver(delivery, channel, self._settings, now_ms()))
        except Undelivered as failure:
            return SendResult(
                error=str(failure),
                retry_after_ms=failure.retry_after_ms,
                maybe_arrived=failure.maybe_arrived,
                channel_works=failure.status in _ABOUT_THE_MESSAGE,
            )
        except Exception as fault:  # its channel would stay busy for ever; its text may be secret
            return SendResult(error=type(fault).__name__, maybe_arrived=True)


def deliver(
    delivery: PendingNotice, channel: Destination, settings: Settings, now: int
) -> str | None:
    """Returns the ticket that was opened or found."""
    notice = delivery.notice
    message = compose(notice, settings)
    if delivery.task == "find_ticket":
        return jira.find(channel, notice.breach)
    if delivery.task == "create_ticket":
        if now - delivery.asked_at > TICKET_PERMIT_MS:
            raise Undelivered("the monitor stalled before it could ask")
        return jira.create(channel, notice.breach, message)
    if delivery.ticket is not None:
        jira.comment(channel, delivery.ticket, message)
    else:
        _SENDERS[channel.kind](channel, notice, message, now)
    return None
