"""Decodes a letter, converts it, and frames it again, through the contract's `Format` alone."""

from collections import Counter
from collections.abc import Container, Sequence
from functools import lru_cache

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.engine.faults import starred_path
from enforcer.errors import EnforcerError
from enforcer.formats.base import MISSING, Misfit
from enforcer.formats.loose import Editor, Location, Typed, undeclared_in
from enforcer.judge.fault_wording import undeclared_path
from enforcer.judge.judge import ContractJudge
from enforcer.judge.verdict import Headers
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.record import record_time
from enforcer.ops.dlq.decoding import MOST_SCHEMAS, Decoded, Decoder
from enforcer.ops.dlq.letters import DeadLetter
from enforcer.ops.dlq.mend.assignment import Assignment, Unfitting, Unmendable
from enforcer.ops.dlq.mend.conversion import Conversion, branch_for
from enforcer.ops.dlq.mend.embedded import CarrierMends
from enforcer.ops.dlq.mend.patching import Patch
from enforcer.ops.dlq.mend.schema_ids import Naming, SchemaIds
from enforcer.ops.offline import REJECTING
from enforcer.registry.client import Registry
from enforcer.rules.cel import Context
from enforcer.schema.events import event_types
from enforcer.schema.kinds import untag
from enforcer.schema.model import Schema, Union
from enforcer.schema.paths import find, join, overlaps, typed_paths

MOST_NAMES = 100
_WOULD_BE_LOST = "it holds fields that its own schema lacks, which would be lost"


class Mender:
    def __init__(
        self,
        cluster: Cluster,
        registry: Registry | None,
        source: Contract,
        target: Contract,
        settings: Sequence[str],
        *,
        reencodes: bool = False,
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
        self._unasked: set[str] = set()  # those of them that no `--set` removes
        self._source, self._target, self._reencodes = source, target, reencodes
        self._may_stay = lru_cache(MOST_SCHEMAS)(self._keeps_its_schema)
        self._decoder = Decoder(source, registry, "value")
        self._ids = SchemaIds(cluster, registry, target)
        inner = lru_cache(MOST_NAMES)(lambda one: Mender(cluster, None, one, one, ()))
        self._carriers = CarrierMends(target, lambda one, *rest: inner(one).mend_by(*rest))
        spaces = {(one.format, one.spec.registry.context) for one in (source, target)}
        self._shares_ids = len(spaces) == 1

    def mend(self, letter: DeadLetter, done: Container[str] = ()) -> DeadLetter:
        """Raises `Unmendable`. The paths that are `done` stay as they are, as does a tombstone."""
        if letter.value is None:
            return letter
        if (parsed := self._decoder.as_it_stands(letter.value, letter.headers)) is None:
            raise Unmendable("its bytes don't parse, or its schema can't be found")
        found, written = parsed
        context = record_time(letter.source.timestamp, now_ms()), letter.key, letter.headers
        assignments = [one for one in self.assignments if one.path not in done]
        assignments = self._carriers.assignments(assignments, letter)
        editor = self._source.format.editor(found.schema, found.body)
        try:
            if editor:
                patch = Patch(editor, self._target.schema.parsed, written, context)
                if renamed := [one for one in assignments if patch.rename(one)]:
                    written = self._edited(found, editor) or written
                    assignments = [one for one in assignments if not (one.keeps and one in renamed)]
            return self._rewritten(letter, found, written, editor, assignments, context)
        except Misfit as misfit:
            path = starred_path(misfit.trail) or None
            what = f"does not fit {misfit.expected}; change it"
            if misfit.value is MISSING:
                what = "is missing; give it a value"
            raise Unmendable(f"{path or 'the record'} {what} with --set", path) from None
        except RecursionError:
            raise Unmendable("it is nested too deeply") from None
        except EnforcerError as error:
            # Where each record has its own types, the expression may suit the other letters.
            if isinstance(error, Unfitting) and (editor or written[0] is not found.schema):
                raise Unmendable(str(error)) from None
            if found.schema_id is None:
                raise
            raise EnforcerError(
                f"{error} (for the letters of --schema-id {found.schema_id})"
            ) from None

    def dropped(self) -> list[str]:
        """What is left out although no `--set` removes it, and the contract never had it."""
        known = [file.parsed for file in (self._source.schema, *self._source.history)]
        return sorted(path for path in self._unasked if not any(find(one, path) for one in known))

    def _rewritten(
        self,
        letter: DeadLetter,
        found: Decoded,
        written: Typed,
        editor: Editor | None,
        assignments: list[Assignment],
        context: Context,
    ) -> DeadLetter:
        assert letter.value is not None
        format, whole = self._target.format, self._target.schema.parsed
        undeclared = dict(undeclared_in(written))
        patch = editor and Patch(editor, whole, written, context)
        stays = patch and self._may_stay(found.schema) and all(map(patch.reaches, assignments))
        stays = stays and not whole.embedded  # an editor can't replace all of a record
        for one in assignments:
            if patch and (stays or one.key):
                patch.apply(one)
        removed = (
            {at: undeclared.get(at, path) for at, path in patch.removed.items()} if patch else {}
        )
        if stays and editor:
            self._count(set(), removed)
            if not found.was_compressed:
                prefix = letter.value[: len(letter.value) - len(found.body)]
                return letter._replace(value=prefix + editor.body())
            return letter._replace(value=format.frame(found.schema, found.schema_id, editor.body()))
        conversion = Conversion([one for one in assignments if not one.key], written, context)
        schema, naming = self._destination(found, written, letter.headers)
        edited = None
        if editor and any(one.key for one in assignments):  # the patch has set those already
            edited = self._edited(found, editor)
        datum = format.reencode(schema, conversion.to(schema, edited), found.body)
        kept = [
            location
            for location, holder in undeclared.items()
            if location not in removed and not _is_set(assignments, holder, location)
        ]
        if editor and format.name == self._source.format.name:
            datum = self._carried(editor, schema, datum, kept)
        elif kept:
            raise Unmendable(_WOULD_BE_LOST)
        self._count(conversion.left_out, removed)
        # A header that names the old schema would overrule the new value's own id.
        stale = {*self._source.format.wire.id_headers("value"), *format.wire.id_headers("value")}
        headers = [header for header in letter.headers if header[0] not in stale]
        if naming.headers:
            value = format.headed(naming.schema or schema, datum)
        else:
            value = format.frame(naming.schema or schema, naming.schema_id, datum)
        return letter._replace(value=value, headers=headers + naming.headers)

    def _edited(self, found: Decoded, editor: Editor) -> Typed | None:
        return self._source.format.as_it_stands(found.schema, editor.body())

    def mend_by(self, assignments: list[Assignment], letter: DeadLetter) -> DeadLetter:
        """For an embedded record, whose assignments depend on the letter that holds it."""
        self.assignments = assignments
        return self.mend(letter)

    def _keeps_its_schema(self, writer: Schema) -> bool:
        """Whether a letter can go on naming its writer's schema, and so keep all that it holds."""
        target = self._target
        if self._source is not target:
            return False
        if target.format.identity(writer) == target.schema.identity:
            return True
        if self._reencodes:
            return False
        return ContractJudge(target).writers.plan(writer, None).ruling.action not in REJECTING

    @staticmethod
    def _carried(editor: Editor, schema: Schema, datum: bytes, kept: list[Location]) -> bytes:
        try:
            return editor.carry_into(schema, datum, kept)
        except Misfit:
            raise Unmendable(_WOULD_BE_LOST) from None

    def _count(self, left_out: set[str], removed: dict[Location, str]) -> None:
        """A removed value is not lost if an expression has moved it to another field."""
        read = [path for one in self.assignments for path in one.reads]
        gone = {
            undeclared_path(self._source, holder, str(location[-1]))
            for location, holder in removed.items()
            if not any(overlaps(join(holder, str(location[-1])), p) for p in read)
        }
        if len(self.left_out) < MOST_NAMES:
            self.left_out.update(left_out | gone)
            self._unasked |= left_out

    def _destination(
        self, found: Decoded, written: Typed, headers: Headers
    ) -> tuple[Schema, Naming]:
        """The contract's schema, or one event type's own where producers write them so."""
        whole = self._target.schema.parsed
        options = [whole]
        if event_types(whole) and self._target.format.wire.name != "bare":
            own = branch_for(whole, untag(*written)[0], "")
            options = [whole, own] if isinstance(found.schema, Union) else [own, whole]
        elif self._target.type_header and self._target.type_header.is_sole_sign:
            options = [branch_for(whole, untag(*written)[0], "")]
        for schema in options:
            naming = self._ids.borrowed(schema, found, headers) if self._shares_ids else None
            if naming := naming or self._ids.naming(schema):
                return schema, naming
        raise self._ids.missing()


def _is_set(assignments: Sequence[Assignment], holder: str, location: Location) -> bool:
    """Whether one of the contract's fields that is set is, or holds, that undeclared value."""
    path = join(holder, str(location[-1]))
    return any(overlaps(one.path_in_record, path) for one in assignments if not one.key)
