"""Mends a letter as a replay was asked to, and tells whether it may then be sent."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

from enforcer.contract.contract import Contract
from enforcer.kafka.cluster import Cluster
from enforcer.ops.dlq.letters import DeadLetter
from enforcer.ops.dlq.mend.assignment import Unmendable
from enforcer.ops.dlq.mend.headers import HeaderMender, refuse_leaks_into_fields
from enforcer.ops.dlq.mend.mender import Mender
from enforcer.ops.dlq.mend.preview import Preview, Previewer
from enforcer.ops.dlq.remedies import Adviser
from enforcer.ops.dlq.replay.marks import Marks
from enforcer.ops.dlq.replay.outcome import EXAMPLES, ReplayOutcome, ReplayRequest
from enforcer.ops.dlq.replay.review import Objection, Review
from enforcer.registry.client import Registry

Why: TypeAlias = tuple[Objection, tuple[str, ...]]
Note: TypeAlias = Callable[..., None]  # takes what `Adviser.note` does


class Prepared(NamedTuple):
    letter: DeadLetter  # as it would be sent
    objection: Why | None = None
    mended: bool = True  # by whatever mend the replay was given
    passes: bool = True  # if not, it is sent only so that the relay reports what it breaks


class Preparer:
    def __init__(
        self,
        cluster: Cluster,
        registry: Registry | None,
        contract: Contract,
        request: ReplayRequest,
        outcome: ReplayOutcome,
    ) -> None:
        target, ingress = request.successor or contract, contract.spec.topics.ingress
        # The successor's ingress, if the copies go there.
        self.to = None if target.spec.topics.ingress == ingress else target.spec.topics.ingress
        self._request, self._outcome = request, outcome
        self.mender = self._previewer = self._converter = None
        if request.settings or request.reencode or request.successor:
            self.mender = Mender(
                cluster, registry, contract, target, request.settings, reencodes=request.reencode
            )
            if request.dry_run:
                self._previewer = Previewer(contract, target, registry, self.mender.assignments)
        if self.to:
            self._converter = Mender(cluster, registry, contract, target, ())
        refuse_leaks_into_fields(contract, target, request.settings)
        self.headers = HeaderMender(registry, contract, target, request.header_settings)
        self.review = Review(cluster, registry, target, request.choice.rules)
        self._advisers = Adviser(cluster, registry, contract), Adviser(cluster, registry, target)
        self._repartitioned = self.review.partitions != len(cluster.partitions(ingress))

    def paths_set(self) -> list[str]:
        fields = [one.path for one in self.mender.assignments] if self.mender else []
        return [*fields, *(one.path for one in self.headers.settings)]

    def prepare(
        self, letter: DeadLetter, origin: int, marks: Marks, note: Note = Adviser.note
    ) -> Prepared:
        if self._repartitioned and letter.key is not None:
            return Prepared(letter, ("other_partitions", ()))
        value = letter.value
        if (self.mender or self.headers.settings) and not letter.truncated:
            # Run again after a kill, `total / 100` would divide a copy that failed a second time.
            done = (
                set()
                if self._request.mend_again
                else marks.mended_paths(letter.source.partition, origin)
            )
            self._outcome.mended_before += any(path in done for path in self.paths_set())
            try:
                # Headers go first, since one of them may name the type that the value is read as.
                headed = self.headers.mend(letter, done)
                mended = self.mender.mend(headed, done) if self.mender else headed
            except Unmendable as problem:
                note(self._advisers[0], letter, problem)
                return Prepared(letter, ("unmendable", (str(problem),)))
            if self._request.dry_run and len(self._outcome.previews) < EXAMPLES:
                self._preview(letter, headed, mended)
            letter = mended
        objection = self.review.objection(letter)
        if objection and objection[0] != "refused":
            note(self._advisers[1], letter, changed=letter.value != value)
        return Prepared(letter, objection)

    def prepare_in_turn(self, letter: DeadLetter, origin: int, marks: Marks) -> Prepared:
        """A held record has not been judged yet, so it is mended only if it would fail as it is.

        Otherwise `total / 100` would also divide every good record behind the bad one.
        """
        if not letter.is_held or self._repartitioned or letter.truncated:
            return self.prepare(letter, origin, marks)
        try:
            plain = self._converter.mend(letter) if self._converter else letter
        except Unmendable:
            return self.prepare(letter, origin, marks)
        objection = self.review.objection(plain)
        if objection is None or objection[0] != "still_failing":
            return Prepared(plain, objection, mended=False)
        report = letter.report.model_copy(update={"rules": objection[1]})
        judged = letter._replace(report=report)
        stays_held = self._request.dry_run or self.to or self.review.halts(letter)
        # Otherwise it gets a new letter, and the way out is that letter's.
        note: Note = partial(Adviser.note, held=True) if stays_held else lambda *_, **__: None
        prepared = Prepared(letter, objection)
        if self._request.choice.takes(judged):
            prepared = self.prepare(judged, origin, marks, note)
        else:
            note(self._advisers[1], judged, unchosen=True)
        if not prepared.objection or stays_held:
            return prepared
        # Only a letter of the relay's tells the record's owner, and names its rule for `dlq`.
        return Prepared(letter, mended=False, passes=False)

    def why_it_failed(self, letter: DeadLetter) -> Why:
        """For a copy that this replay has sent, and that the relay has rejected."""
        self._advisers[1].note(letter, unchosen=not self._request.choice.takes(letter))
        return self.review.objection(letter) or ("still_failing", letter.rules)

    def finish(self) -> None:
        outcome = self._outcome
        for mender in filter(None, (self.mender, self._converter)):
            outcome.left_out += mender.left_out
            outcome.dropped += [path for path in mender.dropped() if path not in outcome.dropped]
        outcome.remedies = [*(self._advisers[0].remedies | self._advisers[1].remedies)]

    def _preview(self, letter: DeadLetter, headed: DeadLetter, mended: DeadLetter) -> None:
        changes = list(self.headers.changes(letter, headed))
        if self._previewer and letter.value:
            changes += self._previewer.compare(headed, mended).changes
        elif not changes:
            return
        self._outcome.previews.append(Preview(letter.source, changes))
