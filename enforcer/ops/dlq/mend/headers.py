"""`--set-header NAME=CEL`. It leaves the value's bytes alone, and so it mends a tombstone too."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import product

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.contract.headers.values import header_bytes
from enforcer.contract.model import header_path
from enforcer.errors import EnforcerError
from enforcer.judge.header_clauses.privacy import HeaderPrivacy
from enforcer.judge.verdict import Headers
from enforcer.kafka.record import record_time
from enforcer.ops.dlq.decoding import Decoder
from enforcer.ops.dlq.letters import DeadLetter
from enforcer.ops.dlq.mend.assignment import Unmendable, clause_path, paired_outputs
from enforcer.ops.dlq.mend.preview import ABSENT, FieldChange
from enforcer.registry.client import Registry
from enforcer.rules.cel import CompiledRule, EvaluationError, RuleError
from enforcer.rules.cel.calls import call
from enforcer.rules.cel.compiler import Compiler
from enforcer.rules.cel.context import context_calls, headers_read
from enforcer.rules.cel.syntax import SyntaxNode, parse
from enforcer.rules.cel.values import Kind
from enforcer.rules.values import WITHHELD
from enforcer.schema.kinds import untag
from enforcer.schema.model import Field, Primitive, Record, Union
from enforcer.schema.paths import find
from enforcer.wire.headers import OUR_PREFIX

THIS = Field("this", Union((Primitive("null"), Primitive("string"))))
MOST_COMPILED = 256

_QUOTES = """text needs quotes, as in --set-header 'ce_source="/shop"'"""
_NO_FIELDS = Record("the record")


class HeaderSetting:
    def __init__(self, given: str, source: Contract, target: Contract) -> None:
        name, equals, self._text = (part.strip() for part in given.partition("="))
        if not (name and equals and self._text):
            raise EnforcerError(f"--set-header takes NAME=EXPRESSION; {_QUOTES}")
        self.name, self.path = name, header_path(name)
        self._source, self._target = source, target
        if name.startswith(OUR_PREFIX):
            raise self._refusal(f"the relay drops every header that starts with {OUR_PREFIX}")
        try:
            self._tree = parse(self._text)
        except RuleError as error:
            raise self._refusal(f"{error}; {_QUOTES}") from None
        for read in _headers_reached(source, self._tree):
            if read.lower() != name.lower():
                self._refuse_leak(f"the header {read}", partial(_header_protection, name=read))
        # Whether its result or its literals may be personal. This can still turn true as the
        # writers' schemas are met, which is before anything is shown or sent.
        types = target.spec.type_header
        is_type = types is not None and name.lower() == types.name.lower()
        self.private = (
            bool(_header_protection(target, name) or _header_protection(source, name))
            or (source.is_pii(self.path) and not is_type)
            or (source.has_pii and bool(context_calls(self._tree)))
        )
        self._compiled = lru_cache(MOST_COMPILED)(self._compile)
        self.reads_fields = True
        with suppress(RuleError):
            self._compiled(_NO_FIELDS)
            self.reads_fields = False

    def __str__(self) -> str:
        """For the audit trail, which lasts for ever and so must not learn a personal value."""
        return f"{self.path}={WITHHELD if self.private else self._text}"

    def content_for(
        self, letter: DeadLetter, writer: Record, stored: dict[str, object]
    ) -> bytes | None:
        """None removes the header."""
        try:
            rule = self._compiled(writer if self.reads_fields else _NO_FIELDS)
        except RuleError as error:
            raise self._refusal(f"{error}; {_QUOTES}") from None
        contents = [data for name, data in letter.headers if name.lower() == self.name.lower()]
        this = contents[-1] if contents else None
        values = {THIS.name: None if this is None else this.decode(errors="surrogateescape")}
        context = record_time(letter.source.timestamp, now_ms()), letter.key, letter.headers
        try:
            result = rule.evaluate(*map((values | stored).get, rule.inputs), context)
        except EvaluationError as error:
            raise Unmendable(f"--set-header {self.name} fails: {error}") from None
        if not isinstance(result, str | bytes | None):
            raise Unmendable(f"--set-header {self.name} gives no text; put it in string(...)")
        return None if result is None else header_bytes(result)

    def _compile(self, writer: Record) -> CompiledRule:
        has_this = all(field.name != THIS.name for field in writer.fields)
        compiler = Compiler(Record(writer.full_name, fields=[*writer.fields, *[THIS] * has_this]))
        term = compiler.term(self._tree)
        if not term.type.may_be(Kind.STRING, Kind.BYTES) and term.type.kind is not Kind.NULL:
            term = call(compiler.build, "string", [term], term.position)
        rule = CompiledRule(compiler, compiler.build.converted(term).code)
        for path in rule.reads:
            if not (has_this and path == THIS.name) and self._source.holds_pii(path):
                self.private = True
                self._refuse_leak(path, partial(_field_protection, path=path))
        return rule

    def _refuse_leak(self, read: str, protection_in: Callable[[Contract], str | None]) -> None:
        for theirs, ours, where in paired_outputs(self._source, self._target):
            protection = protection_in(theirs)
            if protection and _header_protection(ours, self.name) not in (protection, "masked"):
                raise self._refusal(
                    f"it reads {read}, which is {protection}{where}, into a header that is not"
                )

    def _refusal(self, why: object) -> EnforcerError:
        return EnforcerError(f"--set-header {self.name}: {why}")


class HeaderMender:
    def __init__(
        self, registry: Registry | None, source: Contract, target: Contract, given: Sequence[str]
    ) -> None:
        """Each of `given` is NAME=CEL. All read the record as it was, not each other."""
        self.settings = [HeaderSetting(one, source, target) for one in given]
        names = [one.name.lower() for one in self.settings]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise EnforcerError(f"--set-header {twice} is given twice; give one")
        self._decoder = Decoder(source, registry, "value")
        self._privacy = HeaderPrivacy(source), HeaderPrivacy(target)

    def mend(self, letter: DeadLetter, done: Container[str] = ()) -> DeadLetter:
        """Raises `Unmendable`. The headers whose paths are `done` stay as they are."""
        settings = [one for one in self.settings if one.path not in done]
        writer, stored = _NO_FIELDS, {}
        if any(one.reads_fields for one in settings):
            found = self._decoder.decode(letter.value, letter.headers) if letter.value else None
            node, stored = untag(found.schema, found.stored) if found else (None, {})
            if not isinstance(node, Record):
                why = "--set-header names a field, and the letter has none that can be read"
                raise Unmendable(f"{why}; {_QUOTES}")
            writer = node
        headers = letter.headers
        for one in settings:
            headers = _with_header(headers, one.name, one.content_for(letter, writer, stored))
        return letter._replace(headers=headers)

    def changes(self, letter: DeadLetter, mended: DeadLetter) -> Iterator[FieldChange]:
        for one in self.settings:
            was, now = (self._shown(one, each.headers) for each in (letter, mended))
            yield FieldChange(one.path, was, now)

    def _shown(self, setting: HeaderSetting, headers: Headers) -> str | None:
        contents = [data for name, data in headers if name == setting.name]
        if not contents or (content := contents[-1]) is None:
            return None if contents else ABSENT
        is_open = all(one.shows_value(setting.name, content, headers) for one in self._privacy)
        return content.decode(errors="replace") if is_open and not setting.private else WITHHELD


def refuse_leaks_into_fields(source: Contract, target: Contract, settings: Sequence[str]) -> None:
    """For each `--set PATH=CEL`, once it is known to parse."""
    for given in settings if source.spec.personal_headers else ():
        path, _, text = (part.strip() for part in given.partition("="))
        reads, at = _headers_reached(source, parse(text)), clause_path(target, path)
        for (theirs, ours, where), read in product(paired_outputs(source, target), reads):
            protection = _header_protection(theirs, read)
            is_kept = ours.mask_of(at) if protection == "masked" else ours.is_pii(at)
            if protection and not is_kept:
                raise EnforcerError(
                    f"--set {path}: it reads the header {read}, which is {protection}{where}, "
                    "into a field that is not"
                )


def _field_protection(contract: Contract, path: str) -> str:
    """A writer's field that the contract lacks may be a masked one under another name."""
    is_unknown = find(contract.schema.parsed, path) is None
    return "masked" if contract.holds_mask(path) or (is_unknown and contract.masks) else "pii"


def _headers_reached(contract: Contract, tree: SyntaxNode) -> list[str]:
    """A name that the expression works out could be that of any personal header."""
    names = headers_read(tree)
    return [*filter(None, names), *(contract.spec.personal_headers if None in names else ())]


def _header_protection(contract: Contract, name: str) -> str | None:
    for own, clause in contract.spec.headers.items():
        if own.lower() == name.lower() and clause.is_personal:
            return "masked" if clause.mask else "pii"
    return None


def _with_header(headers: Headers, name: str, content: bytes | None) -> Headers:
    """One header takes the place of every occurrence, in any case, where the first one was."""
    others = [header for header in headers if header[0].lower() != name.lower()]
    places = (at for at, (own, _) in enumerate(headers) if own.lower() == name.lower())
    if content is not None:
        others.insert(next(places, len(others)), (name, content))
    return others
