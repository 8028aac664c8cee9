"""A Confluent-compatible schema registry.

Only the registry's own "no such schema" counts as absence. Anything else that goes wrong,
a 404 from a wrong URL included, is RegistryUnavailable: our outage, not the producer's breach.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import quote
from uuid import UUID

from pydantic import TypeAdapter, ValidationError

from enforcer.errors import EnforcerError
from enforcer.registry.access import Access
from enforcer.registry.apicurio import CONFLUENT_API, ApicurioSource
from enforcer.registry.errors import RegistryRefused, RegistryUnavailable
from enforcer.registry.http import Reply
from enforcer.registry.resolver import Resolver
from enforcer.registry.schemas import LATEST, Reference, RegisteredSchema, Registration, Stored
from enforcer.registry.subjects import context_of
from enforcer.registry.transport import Transport
from enforcer.settings import Settings

Shape = TypeVar("Shape")

TIMEOUT_SECONDS = 10.0
MAX_ID = 2**31 - 1

NO_SUBJECT, NO_VERSION, NO_SCHEMA, NO_SUBJECT_SETTING = 40401, 40402, 40403, 40408
INVALID_SCHEMA = 42201
REFUSALS = (401, 403, 404, 405, 409, 422)
SERIALIZED = "format=serialized"
LEVEL = "compatibility"  # the key of a subject's settings
NO_LEVEL = "NONE"  # the level that checks nothing

_STORED = TypeAdapter(Stored)
_RECEIPT = TypeAdapter(Registration)
_NUMBERS = TypeAdapter(list[int])
_SETTINGS = TypeAdapter(dict[str, Any])


class _Forbidden(RegistryUnavailable):
    """HTTP 403."""


class Opinion(NamedTuple):
    """What a registry says of a schema that it is not asked to store."""

    accepts: bool
    reason: str = ""
    is_invalid: bool = False  # it would refuse the schema under any level


class Registry:
    """A SchemaSource that also manages subjects. Each request ends within `timeout_seconds`."""

    def __init__(
        self, url: str, *, access: Access | None = None, timeout_seconds: float = TIMEOUT_SECONDS
    ) -> None:
        self._transport = Transport(url, access or Access(), timeout_seconds)
        self._resolver = Resolver(self)
        self._serialized = Resolver(_Serialized(self))
        self._own_api = ApicurioSource(self._transport)
        self._apicurio = Resolver(self._own_api)

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        if not settings.registry:
            raise EnforcerError(
                "a contract with `wire: confluent` or `apicurio` needs a schema registry: "
                "pass --registry URL or set ENFORCER_REGISTRY"
            )
        access = Access(
            auth=settings.registry_auth,
            token=settings.registry_token,
            ca=settings.registry_ca,
            cert=settings.registry_cert,
            key=settings.registry_key,
            oauth_url=settings.registry_oauth_url,
            oauth=settings.registry_oauth,
            oauth_scope=settings.registry_oauth_scope,
            headers=settings.registry_headers,
        )
        return cls(settings.registry, access=access)

    @classmethod
    def if_configured(cls, settings: Settings) -> Self | None:
        return cls.from_settings(settings) if settings.registry else None

    @property
    def url(self) -> str:
        """Without credentials, so it is fit for messages."""
        return self._transport.url

    @property
    def checks_references(self) -> bool:
        """Under a level, Apicurio 2.3 refuses all that follows a version with references."""
        api = CONFLUENT_API.search(self.url)
        return api is None or api[1] != "6"

    def close(self) -> None:
        self._transport.close()

    def fetch(
        self, ref: int | str, subject: str | None = None, witnesses: Sequence[str] = ()
    ) -> RegisteredSchema | None:
        """By id or GUID, with all that it refers to.

        Under ACLs, Redpanda answers 403 for an id that nobody has, and Karapace 404 for one that
        we may not read. So either answer stands only if we can read one of `witnesses`, the
        subjects that would hold the schema; by default, `subject`. That proof is never kept, or
        the moments after a right is withdrawn would blame producers.
        """
        if not witnesses and subject and subject != context_of(subject):
            witnesses = [subject]
        try:
            found = self._resolver.fetch(ref, subject)
        except _Forbidden:
            if not witnesses:
                raise
            self._prove_readable(ref, witnesses, denials_are_plain=True)
        else:
            if found or not (witnesses and self._transport.identified):
                return self._compilable(found, ref, subject)
            self._prove_readable(ref, witnesses, denials_are_plain=False)
        try:
            found = self._resolver.fetch(ref, subject)  # the right may have come in between
        except _Forbidden:
            return None
        return self._compilable(found, ref, subject)

    def _compilable(
        self, found: RegisteredSchema | None, ref: int | str, subject: str | None
    ) -> RegisteredSchema | None:
        """Confluent takes and prints Protobuf that protoc refuses, but can give it compiled.

        Text comes first, since the compiled form lacks comments and may lack options.
        """
        if found is None or not found.has_unreadable_source:
            return found
        try:
            compiled = self._serialized.fetch(ref, subject)
        except RegistryUnavailable:
            # It may fail on this schema for good, and one record must not hold a partition for
            # ever. So only a plain request that fails too, and raises, shows an outage.
            self.schema_by_id(ref, subject)
            compiled = None
            with suppress(RegistryUnavailable):
                compiled = self._serialized.fetch(ref, subject)
        if compiled is None or compiled == found or compiled.problem:
            return found
        return found if compiled.has_unreadable_source else replace(compiled, printed=found.text)

    def fetch_apicurio(self, ref: int | str) -> RegisteredSchema | None:
        """By a ref of `wire: apicurio`."""
        return self._apicurio.fetch(ref)

    def apicurio_kind(self, ref: int | str) -> str | None:
        """The type of the schema that has this ref of `wire: apicurio`."""
        return self._own_api.kind_of(ref)

    def schema_by_id(self, ref: int | str, subject: str | None, query: str = "") -> Stored | None:
        if isinstance(ref, int):
            return self._by_id(ref, subject, query)
        return self._by_guid(ref, query)

    def referenced_schema(self, reference: Reference, query: str = "") -> Stored | None:
        version = "latest" if reference.version == LATEST else reference.version
        path = f"/subjects/{_segment(reference.subject)}/versions/{version}"
        path = _with_query(path, "deleted=true", query)
        try:
            found = self._get(path, _STORED, NO_SUBJECT, NO_VERSION)
            # A registry keeps what is referred to, so under ACLs a gap is a denial in disguise.
            if found is not None or not self._transport.identified:
                return found
        except _Forbidden:
            pass
        raise RegistryUnavailable(
            f"the schema registry at {self.url} does not show version {version} of "
            f"{reference.subject[:200]!r}, which another schema refers to. Grant read on it"
        )

    def versions(self, subject: str) -> dict[int, RegisteredSchema]:
        """Oldest first; empty if the subject does not exist."""
        path = f"/subjects/{_segment(subject)}/versions"
        versions = {}
        for number in sorted(self._get(path, _NUMBERS, NO_SUBJECT) or ()):
            if stored := self._get(f"{path}/{number}", _STORED, NO_SUBJECT, NO_VERSION):
                versions[number] = self._resolver.resolve(stored, stored.id, context_of(subject))
        return versions

    def latest(self, subject: str) -> RegisteredSchema | None:
        path = f"/subjects/{_segment(subject)}/versions/latest"
        stored = self._get(path, _STORED, NO_SUBJECT, NO_VERSION)
        return self._resolver.resolve(stored, stored.id, context_of(subject)) if stored else None

    def lookup(
        self, subject: str, schema: RegisteredSchema, *, deleted: bool = False
    ) -> Stored | None:
        """What a serializer that may not register would find; `deleted` adds the soft-deleted."""
        path = f"/subjects/{_segment(subject)}{'?deleted=true' * deleted}"
        reply = self._transport.request("POST", path, schema.request())
        if reply.status == 404 and reply.error_code in (NO_SUBJECT, NO_SCHEMA):
            return None
        return self._shaped(reply, _STORED)

    def register(self, subject: str, schema: RegisteredSchema) -> int:
        """Returns its id. Registering it again changes nothing."""
        path = f"/subjects/{_segment(subject)}/versions"
        reply = self._write("POST", path, schema.request(), f"register a schema under {subject}")
        return self._shaped(reply, _RECEIPT).id

    def can_check(self, subject: str, schema: RegisteredSchema) -> bool:
        """False where the registry fails on the subject's own versions, whatever it is given."""
        path = f"/compatibility/subjects/{_segment(subject)}/versions/latest"
        bare = replace(schema, metadata=None, rule_set=None)
        return self._transport.request("POST", path, bare.request()).status != 422

    def opinion(self, subject: str, schema: RegisteredSchema) -> Opinion | None:
        """Whether the subject would take this under its present level. None if it won't say."""
        path = f"/compatibility/subjects/{_segment(subject)}/versions"
        whole = self._opinion(path, schema)
        if whole is not None:
            return whole
        # Older registries compare only with the one version that is named.
        numbers = self._get(path.removeprefix("/compatibility"), _NUMBERS, NO_SUBJECT) or []
        level = self.compatibility(subject) or self.default_compatibility()
        for number in sorted(numbers, reverse=True)[: None if "TRANSITIVE" in level else 1]:
            one = self._opinion(f"{path}/{number}", schema)
            if one is None or not one.accepts:
                return one
        return Opinion(accepts=True)

    def config(self, subject: str) -> dict[str, Any]:
        """The subject's own settings, as `configure` takes them."""
        found = self._get(f"/config/{_segment(subject)}", _SETTINGS, NO_SUBJECT, NO_SUBJECT_SETTING)
        named = ((LEVEL if k == "compatibilityLevel" else k, v) for k, v in (found or {}).items())
        config = {name: value for name, value in named if value is not None}
        unruled = config.get(LEVEL) == NO_LEVEL and self._hides_global_rule()
        if unruled and self._own_api.lacks_rule(subject):
            del config[LEVEL]
        return config

    def configure(self, subject: str, settings: Mapping[str, Any]) -> None:
        """Those that are not named stay as they are."""
        if settings.get(LEVEL) == NO_LEVEL and self._hides_global_rule():
            self._own_api.exempt(subject)
            settings = {name: value for name, value in settings.items() if name != LEVEL}
        if settings:
            self._put_config(subject, settings)

    def unconfigure(self, subject: str) -> None:
        """The subject follows the registry's defaults again."""
        path = f"/config/{_segment(subject)}"
        reply = self._transport.request("DELETE", path)
        if reply.status == 405:  # Apicurio lacks this call, and drops the subject's rule for NONE
            if self.compatibility(subject) is not None and not self._own_api.lacks_rule(subject):
                self._put_config(subject, {LEVEL: NO_LEVEL})
        elif reply.status not in (200, 204, 404):
            raise self._refusal(reply, f"remove the settings of {subject}")

    def compatibility(self, subject: str) -> str | None:
        """The subject's own level, such as FULL_TRANSITIVE; None if it follows the default."""
        level = self.config(subject).get(LEVEL)
        return level if isinstance(level, str) else None

    def default_compatibility(self) -> str:
        """Of a subject that has no level. Where we may not read it, Confluent's own default."""
        level = self._transport.request("GET", "/config").get("compatibilityLevel")
        return level if isinstance(level, str) else "BACKWARD"

    def _hides_global_rule(self) -> bool:
        """In Apicurio's Confluent API, NONE means "no rule of its own", and so the global rule."""
        return bool(CONFLUENT_API.search(self.url)) and self.default_compatibility() != NO_LEVEL

    def _put_config(self, subject: str, settings: Mapping[str, Any]) -> None:
        doing = f"set the {', '.join(settings)} of {subject}"
        self._write("PUT", f"/config/{_segment(subject)}", dict(settings), doing)

    def _opinion(self, path: str, schema: RegisteredSchema) -> Opinion | None:
        reply = self._transport.request("POST", f"{path}?verbose=true", schema.request())
        if reply.status == 422:
            # Apicurio 2.3 has no code for that, and its checker also fails on sound schemas.
            plain = schema.kind == "AVRO" and not schema.references
            invalid = reply.error_code == INVALID_SCHEMA if self.checks_references else plain
            return Opinion(False, self._transport.describe(reply), invalid)
        accepts, messages = reply.get("is_compatible"), reply.get("messages")
        if reply.status != 200 or not isinstance(accepts, bool):
            return None
        said = "; ".join(map(str, messages)) if isinstance(messages, list) else ""
        return Opinion(accepts, self._transport.quote(said))

    def _prove_readable(
        self, ref: int | str, witnesses: Sequence[str], *, denials_are_plain: bool
    ) -> None:
        """Where a denial is a plain 403, "no such subject" also shows that we may read it."""
        for subject in witnesses:
            reply = self._transport.request("GET", f"/subjects/{_segment(subject)}/versions/latest")
            absent = reply.status == 404 and reply.error_code in (NO_SUBJECT, NO_VERSION)
            if reply.status == 200 or (absent and denials_are_plain):
                return
        raise RegistryUnavailable(
            f"cannot tell whether schema {ref if isinstance(ref, int) else 'GUID'} exists: the "
            f"schema registry at {self.url} shows us neither it nor {witnesses[-1]} "
            f"({self._transport.describe(reply)}). Grant read on that subject; if it is missing, "
            "run `enforcer publish`"
        )

    def _by_id(self, schema_id: int, subject: str | None, query: str = "") -> Stored | None:
        if not 0 <= schema_id <= MAX_ID:
            return None  # ids are int32, and asking for another looks like a wrong URL
        path = f"/schemas/ids/{schema_id}"
        # The subject picks the context and the permission. Some registries also filter by it,
        # and a producer may have registered under another.
        context = context_of(subject)
        if subject is not None and subject != context:
            narrowed = _with_query(path, f"subject={quote(subject, safe='')}", query)
            if found := self._get(narrowed, _STORED, NO_SCHEMA, NO_SUBJECT):
                return found
        # Without its context, the id would name another schema.
        widened = _with_query(path, context and f"subject={quote(context, safe='')}", query)
        return self._get(widened, _STORED, NO_SCHEMA)

    def _by_guid(self, guid: str, query: str) -> Stored | None:
        reply = self._transport.request("GET", _with_query(f"/schemas/guids/{UUID(guid)}", query))
        if reply.status != 404:
            return self._shaped(reply, _STORED)
        if reply.error_code != NO_SCHEMA:
            # Either the URL is wrong, and this raises, or the registry predates GUIDs. Then it
            # issued none, and waiting for it would let one record hold a partition for ever.
            self._by_id(MAX_ID, None)
        return None

    def _get(self, path: str, shape: TypeAdapter[Shape], *absent: int) -> Shape | None:
        reply = self._transport.request("GET", path)
        if reply.status == 404 and reply.error_code in absent:
            return None
        return self._shaped(reply, shape)

    def _write(self, method: str, path: str, body: dict[str, Any], doing: str) -> Reply:
        reply = self._transport.request(method, path, body)
        if reply.status in REFUSALS and (reply.status != 404 or reply.error_code == NO_SUBJECT):
            raise self._refusal(reply, doing)
        self._shaped(reply, _SETTINGS)
        return reply

    def _refusal(self, reply: Reply, doing: str) -> RegistryRefused:
        # A write needs no subject to exist, so "no such subject" is Karapace's denial.
        advice = ". Grant write on that subject" if reply.status in (403, 404) else ""
        said = self._transport.describe(reply)
        message = f"the schema registry refused to {doing} ({said}){advice}"
        return RegistryRefused(message, reply.status)

    def _shaped(self, reply: Reply, shape: TypeAdapter[Shape]) -> Shape:
        said = self._transport.describe(reply)
        if reply.status in (401, 403):
            raise (_Forbidden if reply.status == 403 else RegistryUnavailable)(
                f"the schema registry at {self.url} denied access ({said}). Check its ACLs, and "
                "ENFORCER_REGISTRY_AUTH (user:password), ENFORCER_REGISTRY_TOKEN or "
                "ENFORCER_REGISTRY_OAUTH"
            )
        if reply.status == 200:
            try:
                return shape.validate_python(reply.body)
            except ValidationError:
                said += ", with a body of another shape"
        raise RegistryUnavailable(
            f"{self.url} does not answer as a Confluent-compatible schema registry ({said}). "
            "Check --registry; Apicurio's URL ends in /apis/ccompat/v6 or /apis/ccompat/v7"
        )


class _Serialized:
    """The same schemas as descriptors in base64. A registry that can't do that gives text again."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def schema_by_id(self, ref: int | str, subject: str | None) -> Stored | None:
        return self._registry.schema_by_id(ref, subject, SERIALIZED)

    def referenced_schema(self, reference: Reference) -> Stored | None:
        return self._registry.referenced_schema(reference, SERIALIZED)


def _with_query(path: str, *parameters: str) -> str:
    return f"{path}?{query}" if (query := "&".join(filter(None, parameters))) else path


def _segment(subject: str) -> str:
    # Bare dots would be read as a relative path.
    return quote(subject, safe="") if subject.strip(".") else subject.replace(".", "%2E")
