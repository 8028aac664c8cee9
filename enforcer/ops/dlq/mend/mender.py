"""Decodes a letter, converts it, and frames it again, through the contract's `Format` alone."""

from collections import Counter
from collections.abc import Container, Sequence

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.engine.faults import starred_path
from enforcer.errors import EnforcerError
from enforcer.formats.base import MISSING, Misfit
from enforcer.judge.verdict import Headers
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.record import record_time
from enforcer.ops.dlq.decoding import Decoded, Decoder
from enforcer.ops.dlq.letters import DeadLetter
from enforcer.ops.dlq.mend.assignment import Assignment
from enforcer.ops.dlq.mend.conversion import Conversion, Unmendable, branch_for
from enforcer.ops.dlq.mend.schema_ids import Naming, SchemaIds
from enforcer.registry.client import Registry
from enforcer.schema.events import event_types
from enforcer.schema.kinds import untag
from enforcer.schema.model import Schema, Union
from enforcer.schema.paths import overlaps, typed_paths

MOST_NAMES = 100


class Mender:
    def __init__(
        self,
        cluster: Cluster,
        registry: Registry | None,
        source: Contract,
        target: Contract,
        settings: Sequence[str],
    ) -> None:
        """Each of the `settings` is PATH=CEL. All read the record as it was, not each other."""
        self.assignments = [Assignment(given, source, target) for given in settings]
        for index, one in enumerate(self.assignments):
            for other in self.assignments[:index]:
                ours, theirs = (
                    typed_paths(target.schema.parsed, each.path) for each in (one, other)
                )
                if any(overlaps(a, b) for a in ours for b in theirs):
                    raise EnforcerError(f"--set {other.path} and {one.path} overlap; give one")
        self.left_out: Counter[str] = Counter()  # letters, by a field that the new schema lacks
        self._source, self._target = source, target
        self._decoder = Decoder(source, registry, "value")
        self._ids = SchemaIds(cluster, registry, target)
        spaces = {(one.format, one.spec.registry.context) for one in (source, target)}
        self._shares_ids = len(spaces) == 1

    def mend(self, letter: DeadLetter, done: Container[str] = ()) -> DeadLetter:
        """Raises `Unmendable`. The paths that are `done` stay as they are, as does a tombstone."""
        if letter.value is None:
            return letter
        source, format = self._source.format, self._target.format
        found = self._decoder.decode(letter.value, letter.headers)
        if found is None:
            raise Unmendable("it breaks its own schema, or that schema can't be found")
        if source.undeclared(found.schema, found.body):
            raise Unmendable("it holds fields that its own schema lacks, which would be lost")
        context = record_time(letter.source.timestamp, now_ms()), letter.key, letter.headers
        assignments = [one for one in self.assignments if one.path not in done]
        conversion = Conversion(assignments, (found.schema, found.stored), context)
        schema, naming = self._destination(found, letter.headers)
        try:
            datum = format.reencode(schema, conversion.to(schema), found.body)
        except Misfit as misfit:
            path = starred_path(misfit.trail) or "the record"
            if misfit.value is MISSING:
                raise Unmendable(f"{path} is missing; give it a value with --set") from None
            raise Unmendable(
                f"{path} does not fit {misfit.expected}; change it with --set"
            ) from None
        except RecursionError:
            raise Unmendable("it is nested too deeply") from None
        except EnforcerError as error:
            if found.schema_id is None:
                raise
            raise EnforcerError(
                f"{error} (for the letters of --schema-id {found.schema_id})"
            ) from None
        if len(self.left_out) < MOST_NAMES:
            self.left_out.update(conversion.left_out)
        # A header that names the old schema would overrule the new value's own id.
        stale = {*source.wire.id_headers("value"), *format.wire.id_headers("value")}
        headers = [header for header in letter.headers if header[0] not in stale]
        if naming.headers:
            value = format.headed(naming.schema or schema, datum)
        else:
            value = format.frame(naming.schema or schema, naming.schema_id, datum)
        return letter._replace(value=value, headers=headers + naming.headers)

    def _destination(self, found: Decoded, headers: Headers) -> tuple[Schema, Naming]:
        """The contract's schema, or one event type's own where producers write them so."""
        whole = self._target.schema.parsed
        options = [whole]
        if event_types(whole) and self._target.format.wire.uses_registry:
            own = branch_for(whole, untag(found.schema, found.stored)[0], "")
            options = [whole, own] if isinstance(found.schema, Union) else [own, whole]
        for schema in options:
            naming = self._ids.borrowed(schema, found, headers) if self._shares_ids else None
            if naming := naming or self._ids.naming(schema):
                return schema, naming
        raise self._ids.missing()
