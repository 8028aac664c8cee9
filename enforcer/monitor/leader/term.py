"""One spell as the active monitor: fence the last one, load the ledger, then fold and deliver.

Fencing comes before loading, so nothing can be written behind what was loaded. Any failure ends
the term, and the next one starts from the ledger: memory is never trusted after an abort.
"""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import wait
from contextlib import closing, suppress
from typing import Any

import structlog
from confluent_kafka import Message

from enforcer.clock import now_ms
from enforcer.contract.catalog import Catalog
from enforcer.journal.audit import AuditRecord
from enforcer.journal.entry import LaterFormat, UnreadableEntry, name_stray
from enforcer.journal.events import Event
from enforcer.journal.inventory import inventory_key
from enforcer.journal.ledger import (
    ACKNOWLEDGEMENTS,
    PROGRESS,
    PURGE,
    TAKEOVER,
    Acknowledgement,
    LedgerProgress,
    PurgeProgress,
)
from enforcer.journal.names import Names
from enforcer.journal.table import encoded
from enforcer.kafka.cluster import TIMEOUT_SECONDS, Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.follower import BATCH, Follower
from enforcer.kafka.reading import place_of
from enforcer.kafka.transactions import TransactionalProducer
from enforcer.monitor.core import MonitorCore
from enforcer.monitor.delivery.dispatcher import NoticeDispatcher
from enforcer.monitor.leader.letter_rounds import LetterRounds, Round
from enforcer.monitor.leader.remote_contracts import RemoteContracts
from enforcer.monitor.leader.throttle import Throttle
from enforcer.monitor.metrics import MonitorMetrics
from enforcer.monitor.purge.moving import settle_moves
from enforcer.monitor.purge.rounds import PurgeRounds
from enforcer.monitor.query.cache import LedgerCache

log = structlog.get_logger()

TICK_MS = (1000, 10_000)  # the shortest and the longest interval
# How long unsaved work may wait. Counts can: the events that gave them are still there.
SAVE_NOTICES_MS = 250
SAVE_BREACHES_MS = (5000, 30_000)
SAVE_COUNTS_MS = 30_000
FAREWELL_SECONDS = 3.0

_SMALL_QUEUE: dict[str, Any] = {"queued_max_messages_kbytes": 1024, "fetch_wait_max_ms": 250}


class LeaderTerm:
    def __init__(
        self,
        cluster: Cluster,
        catalog: Callable[[], Catalog],
        metrics: MonitorMetrics,
        fatal_offsets: deque[int],
        letter_round: Round = lambda _contracts: {},
    ) -> None:
        """`fatal_offsets` outlives the term: an event that ended one is skipped by the next."""
        self._fatal_offsets = fatal_offsets
        self._cluster, self._catalog, self._metrics = cluster, catalog, metrics
        self._names = names = Names.of(cluster)
        self._producer = TransactionalProducer(
            cluster, names.own("monitor"), timeout_seconds=3 * TIMEOUT_SECONDS
        )
        self._producer.connect()
        # A broker that is killed just after a commit can lose its marker, which hides the rest of
        # the ledger from every reader until this transactional id writes another.
        self._store({TAKEOVER: None}, TIMEOUT_SECONDS)
        settle_moves(cluster)
        self._in_use = catalog()
        self._remote = RemoteContracts(cluster)
        self._remote.read(self._in_use)
        with closing(LedgerCache(cluster)) as ledger:
            ledger.refresh(settled=True)
            others = self._remote.contracts
            self._core = MonitorCore(self._in_use, ledger, others=others, namespace=names.namespace)
            stored, ledger_end = ledger.get(PROGRESS), ledger.next_offset
            purged = ledger.get(PURGE)
        self._dispatcher = NoticeDispatcher(
            self._core.outbox, self._core.breaches, cluster.settings, metrics
        )
        self._caught_up = False
        self._ticks, self._saves = Throttle(*TICK_MS), Throttle(*SAVE_BREACHES_MS)
        self._retentions_at = 0
        self._events = self._follow_events(LedgerProgress.decode(stored) if stored else None)
        # Commands write acknowledgements to the ledger.
        self._ledger = Follower(cluster, names.ledger, {0: ledger_end}, **_SMALL_QUEUE)
        self._audit = Follower(cluster, names.audit, {0: 0}, **_SMALL_QUEUE)
        self._letter_rounds = LetterRounds(letter_round)
        self._purges = PurgeRounds(
            cluster, PurgeProgress.decode(purged) if purged else PurgeProgress()
        )
        self._audit_unread = False
        self._replays_seen = False  # in events, since the audit trail was last read to its end

    def step(self) -> None:
        core, dispatcher = self._core, self._dispatcher
        busy = dispatcher.in_flight or core.outbox.unsaved
        events = self._events.poll(0.05 if busy else 0.5)
        now = now_ms()
        if (catalog := self._catalog()) is not self._in_use:
            self._in_use = catalog
            self._remote.read(catalog)
            core.use(catalog, self._remote.contracts)
        self._caught_up = self._events.at_end or (self._caught_up and len(events) < BATCH)
        for message in events:
            self._fold(message, now)
        if core.ledger_needs_scrubbing:
            with closing(LedgerCache(self._cluster)) as ledger:
                ledger.refresh()
                core.scrub_ledger(ledger)
        for message in self._ledger.poll():
            self._acknowledge(message)
        cleared = self._follow_audit()
        self._follow_letters()
        purging = self._purges.poll(core.directory.contracts)
        core.purge_obstacles = self._purges.obstacles
        dispatcher.collect(now)
        # While events wait, the relays' silence would be only our own backlog.
        if self._caught_up and self._ticks.due(now):
            with self._ticks.turn(now):
                self._read_retentions(now)
                changes = core.tick(now)
            self._metrics.progressed()
        else:
            changes = core.announce(now)
        for change in changes:
            breach = change.breach
            log.info(
                f"breach {change.what}", id=breach.id, contract=breach.contract, rule=breach.rule
            )
        patience = SAVE_NOTICES_MS if core.outbox.unsaved else SAVE_COUNTS_MS
        if (
            changes
            or cleared
            or purging
            or self._saves.since(now) >= patience
            or (core.breaches.changed and self._saves.due(now))
        ):
            with self._saves.turn(now):
                self._save(now)
            dispatcher.repeat_alerts(now)
        dispatcher.dispatch(now_ms())

    def finish(self) -> None:
        """Records what was delivered, so that the next monitor does not send it again."""
        wait(self._dispatcher.in_flight, FAREWELL_SECONDS)
        self._dispatcher.collect(now_ms())
        self._save(now_ms(), FAREWELL_SECONDS)

    def close(self) -> None:
        self._producer.disconnect()
        self._dispatcher.close()
        self._events.close()
        self._ledger.close()
        self._audit.close()
        self._letter_rounds.close()
        self._purges.close()

    def _follow_events(self, progress: LedgerProgress | None) -> Follower:
        def replaced() -> None:
            self._core.miss("the events topic was deleted and made again", now_ms())

        topic = self._names.events
        first, end = self._cluster.watermarks(topic, committed=False)[0]
        topic_id = self._cluster.topic_ids([topic]).get(topic)
        start = first
        if progress is not None:
            if progress.offset > end or progress.events_id not in (None, topic_id):
                replaced()
            elif progress.offset < first:
                self._core.miss("events expired before a monitor read them", now_ms())
            else:
                start = progress.offset
        return Follower(
            self._cluster,
            topic,
            {0: start},
            topic_id=topic_id,
            on_replaced=replaced,
            **_SMALL_QUEUE,
        )

    def _fold(self, message: Message, now: int) -> None:
        offset = place_of(message)[1]
        try:
            if offset in self._fatal_offsets:
                raise UnreadableEntry("it makes the monitor fail; see its log")
            event = Event.decode(message.value() or b"")
        except UnreadableEntry as error:
            name_stray(message, str(error))
            self._core.miss(f"offset {offset} of {message.topic()} was skipped: {error}", now)
            return
        self._replays_seen |= any(tally.replayed for tally in event.tallies)
        if self._remote.lacks(event, self._in_use):
            self._remote.read(self._in_use)
            self._core.use(self._in_use, self._remote.contracts)
        try:
            self._core.feed(event, now)
        except Exception:
            self._fatal_offsets.append(offset)  # half of it may be counted, so the term must end
            raise

    def _acknowledge(self, message: Message) -> None:
        key = (message.key() or b"").decode(errors="replace")
        if key.startswith(ACKNOWLEDGEMENTS) and (entry := Acknowledgement.read(message)):
            self._core.breaches.acknowledge(key.removeprefix(ACKNOWLEDGEMENTS), entry)

    def _follow_audit(self) -> bool:
        """Returns whether more dead letters were replayed or dismissed."""
        replayed, self._replays_seen = self._replays_seen, False
        try:
            self._note_cleared(self._audit.poll())
            if replayed:
                # Replayed records can end a breach, whose recovery must not call them undelivered.
                _, stable_end = self._cluster.watermarks(self._names.audit)[0]
                self._note_cleared(self._audit.read_to({0: stable_end}))
        except KafkaTrouble as trouble:
            # Pending counts that stay too high are no reason to stop alerting.
            if not self._audit_unread:
                log.warning("cannot count replayed and dismissed letters", why=str(trouble))
            self._audit_unread, replayed = True, False
        return (replayed or self._audit.at_end) and self._core.cleared.add_up()

    def _note_cleared(self, messages: Iterable[Message]) -> None:
        for message in messages:
            with suppress(LaterFormat):
                if record := AuditRecord.read(message):
                    self._core.cleared.note(record)

    def _follow_letters(self) -> None:
        contracts = self._core.directory.contracts
        if not (reports := self._letter_rounds.poll(contracts.values())):
            return
        rows = [
            (self._names.replays, inventory_key(report.topics), report.inventory)
            for report in reports.values()
            if report.changed
        ]
        if rows:
            self._producer.write(encoded(rows), "store the dead letters' counts", TIMEOUT_SECONDS)
        known = self._core.letters | reports
        self._core.letters = {name: known[name] for name in known if name in contracts}
        self._metrics.show_letters(self._core.letters)

    def _read_retentions(self, now: int) -> None:
        if now - self._retentions_at < SAVE_COUNTS_MS:
            return
        held = (held.position for flow in self._core.flows for held in flow.positions.values())
        if halted := {position.topic for position in held if position.halted}:
            self._retentions_at = now
            configs = self._cluster.topic_configs(halted)
            self._core.retentions = {
                topic: int(config["retention.ms"])
                for topic, config in configs.items()
                if "retention.ms" in config
            }

    def _save(self, now: int, timeout: float = TIMEOUT_SECONDS) -> None:
        core = self._core
        instance = self._cluster.settings.instance_id
        rows = core.checkpoint()
        rows[PROGRESS] = LedgerProgress(
            offset=self._events.positions[0],
            at=now,
            instance=instance,
            events_id=self._events.topic_id,
        ).encode()
        rows |= self._purges.changes()
        self._store(rows, timeout)
        self._purges.note_counted(self._events.topic_id, self._events.positions[0])
        self._metrics.saved(now)
        self._metrics.pending.set(len(core.outbox))
        self._metrics.show(core.breaches.open())
        if core.outbox.dropped:
            log.error("notices were given up as undeliverable", count=core.outbox.dropped)
            self._metrics.dropped.inc(core.outbox.dropped)
            core.outbox.dropped = 0

    def _store(self, rows: Mapping[str, bytes | None], timeout: float) -> None:
        outputs = [(self._names.ledger, value, key.encode(), 0) for key, value in rows.items()]
        self._producer.write(outputs, "store the monitor's progress", timeout)
