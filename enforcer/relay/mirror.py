"""Registers admitted writer schemas under the published subject, where Kafka Connect looks.

Whatever is registered becomes the subject's latest version. So a schema goes there only if it is
newer than the latest, was never deleted there, and takes no data rule out of force.

Another relay may be about to register an older schema, and no registry lets us lock a subject. So
each relay first registers the admitted versions that come before its own on ingress. The other's
write then finds its schema there already, and changes nothing.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeAlias

import structlog

from enforcer.backoff import Backoff
from enforcer.contract.contract import Contract
from enforcer.executor import Executor
from enforcer.registry.client import Registry
from enforcer.registry.data_rules import rules_of
from enforcer.registry.errors import RegistryRefused, RegistryUnavailable
from enforcer.registry.schemas import RegisteredSchema
from enforcer.registry.subjects import name_of, subject_of
from enforcer.schema.model import Schema
from enforcer.wire.base import Part

log = structlog.get_logger()

# A sink that sees a record before its schema is there fails, so the write gets this head start.
HEAD_START_SECONDS = 1.0
MOST_WAITING = 64
TRIES = 8
MOST_EARLIER = 16  # versions that one write registers before its own
_RETRIES = Backoff(first=1, most=60)

# Gives a schema as parsed, or None if the contract does not admit it.
Admit: TypeAlias = Callable[[RegisteredSchema], Schema | None]


class _Route(NamedTuple):
    contract: Contract
    part: Part
    ingress: str  # these two are subjects
    published: str
    admit: Admit


class Mirror:
    """Safe from any thread. It writes from one, so its own writes never race."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._executor = Executor("registry-writes", 1)
        self._room = threading.Semaphore(MOST_WAITING)
        self._warned: set[tuple[str, bool]] = set()

    def offer(
        self, contract: Contract, part: Part, schema: RegisteredSchema, read: Schema, admit: Admit
    ) -> None:
        """`read` is the schema as parsed. Returns within the head start, and never raises."""
        writes = [self._start(one, part, schema, read, admit) for one in contract.outputs]
        wait(filter(None, writes), HEAD_START_SECONDS)

    def _start(
        self, contract: Contract, part: Part, schema: RegisteredSchema, read: Schema, admit: Admit
    ) -> Future[None] | None:
        spec = contract.spec
        ingress, published = (
            subject_of(topic, part, spec.registry, name_of(read))
            for topic in (spec.topics.ingress, spec.topics.published)
        )
        if spec.wire != "confluent" or ingress == published:
            return None
        if not self._room.acquire(blocking=False):
            self._warn(contract, published, "too many writes wait for the registry", failed=True)
            return None
        route = _Route(contract, part, ingress, published, admit)
        write = partial(self._write, route, schema, read)
        return self._executor.submit(partial(self._try, write, 1))

    def _try(self, write: Callable[[], bool], number: int) -> None:
        """Waits for the next try off the thread, so that one subject's trouble delays no other."""
        again = False
        try:
            again = not write() and number < TRIES
        finally:
            if not again:
                self._room.release()
        if again:
            retry = partial(self._try, write, number + 1)
            timer = threading.Timer(_RETRIES.delay(number), self._executor.submit, [retry])
            timer.daemon = True
            timer.start()

    def _write(self, route: _Route, schema: RegisteredSchema, read: Schema) -> bool:
        """False if it is worth another try."""
        contract, published = route.contract, route.published
        try:
            if self._is_there(published, schema):
                return True
            why = self._objection(route, schema, read)
            if why is None and self._register_earlier(route, schema):
                why = self._objection(route, schema, read)
            if why is None:
                self._registry.register(published, schema)
            elif not self._is_there(published, schema):  # another relay may have been quicker
                self._warn(contract, published, f"schema {schema.id} {why}", failed=False)
        except (RegistryRefused, RegistryUnavailable) as error:
            self._warn(contract, published, str(error), failed=True)
            return isinstance(error, RegistryRefused)
        return True

    def _is_there(self, subject: str, schema: RegisteredSchema) -> bool:
        """This also finds a soft-deleted version, which registering would bring back."""
        return self._registry.lookup(subject, schema, deleted=True) is not None

    def _register_earlier(self, route: _Route, schema: RegisteredSchema) -> bool:
        """False if ingress has no version between the published subject's latest and this one."""
        registry = self._registry
        ours = registry.lookup(route.ingress, schema)
        latest = registry.latest(route.published)
        theirs = latest and registry.lookup(route.ingress, latest)
        between = range((theirs.version or 0) + 1 if theirs else 1, (ours and ours.version) or 0)
        if not between:
            return False
        earlier = [one for n, one in registry.versions(route.ingress).items() if n in between]
        for one in earlier[-MOST_EARLIER:]:
            read = route.admit(one)
            if read is None or self._is_there(route.published, one):
                continue
            if self._objection(route, one, read) is None:
                # A version that the registry refuses is one that no other relay can add either.
                with suppress(RegistryRefused):
                    registry.register(route.published, one)
        return True

    def _objection(self, route: _Route, schema: RegisteredSchema, read: Schema) -> str | None:
        registry, ingress, published = self._registry, route.ingress, route.published
        ours = registry.lookup(ingress, schema)
        # Some registries delete without a trace, and still serve the id.
        if ours is None and (
            registry.latest(ingress) or registry.lookup(ingress, schema, deleted=True)
        ):
            return f"was deleted from {ingress}, or never there"
        if (latest := registry.latest(published)) is None:
            return None
        if rules_of(latest).keys() - rules_of(schema).keys():
            return "lacks data rules that the latest version has"
        theirs = registry.lookup(ingress, latest)
        if ours and theirs and ours.version and theirs.version:
            newer = ours.version > theirs.version
        else:  # ids rise with time, though less surely than one subject's versions
            newer = (schema.id or 0) > (latest.id or 0)
        former = route.part == "value" and _is_former(route.contract, read)
        return None if newer and not former else "is older than the latest version"

    def _warn(self, contract: Contract, subject: str, why: str, *, failed: bool) -> None:
        if (subject, failed) not in self._warned:
            self._warned.add((subject, failed))
            verb = "cannot" if failed else "will not"
            log.warning(
                f"{verb} register a schema under the published subject",
                contract=contract.name,
                subject=subject,
                why=why,
                remedy="Kafka Connect sinks look for it there; list it in the contract and run "
                "`enforcer publish`, or register it yourself",
            )


def _is_former(contract: Contract, schema: Schema) -> bool:
    """An old producer may register an old schema late, so the contract's history decides first."""
    identity = contract.format.identity(schema)
    return identity != contract.schema.identity and any(
        file.identity == identity for file in contract.history
    )
