"""Every clause of a contract file. Attributes are named as the YAML keys.

The descriptions are what an editor shows, through the JSON Schema.
"""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema, model_validator

from enforcer import formats
from enforcer.contract.service import Service
from enforcer.contract.values import (
    TOPIC,
    Clause,
    Count,
    Day,
    Duration,
    HistoryEntry,
    Name,
    Number,
    Scalar,
    SchemaFiles,
    Share,
    State,
    Text,
    Topic,
    TypeNames,
    Version,
    Window,
    parse_duration,
    shown,
)

FORMAT = 1

Action: TypeAlias = Literal["quarantine", "warn", "halt"]
Layer: TypeAlias = Literal["bronze", "silver", "gold"]
Mask: TypeAlias = Literal["hash", "redact", "remove"]
Order: TypeAlias = Literal["latest", "any", "strict"]
Format: TypeAlias = Literal["email", "uuid", "uri", "hostname", "ipv4", "ipv6", "date", "date-time"]
Compatibility: TypeAlias = Literal[
    "full_transitive", "full", "backward_transitive", "backward", "forward_transitive", "forward"
]
Values = Annotated[list[Scalar], Field(min_length=1)]


def _format(value: object) -> int:
    if type(value) is not int or value != FORMAT:
        raise ValueError(f"this release reads file format {FORMAT}, not {shown(value)}")
    return value


class Topics(Clause):
    ingress: Topic = Field(description="Producers write here.")
    published: Topic = Field(description="Consumers read here.")
    dead_letter: Topic = Field(default="", description="<published>.dlq by default.")
    partitions: Annotated[int, Field(ge=1, le=100_000)] | None = Field(
        default=None, description="For new topics, where the published topic does not exist yet."
    )

    @model_validator(mode="before")
    @classmethod
    def _default_dead_letter(cls, given: Any) -> Any:
        published = given.get("published") if isinstance(given, dict) else None
        if isinstance(published, str) and TOPIC.fullmatch(published):
            return {"dead_letter": f"{published}.dlq", **given}
        return given


KEY_WIDTHS = {"long": 8, "int": 4}  # in bytes, as Kafka's own big-endian serializers write them


class Key(Clause):
    format: Literal["any", "string", "long", "int", "avro", "json", "protobuf"] = "any"
    schema_: SchemaFiles | None = Field(
        default=None, alias="schema", description="With format: avro, json or protobuf."
    )
    equals: Text | None = Field(default=None, description="The field that the key must equal.")
    partitioner: Literal["murmur2", "crc32", "fnv1a", "custom"] | None = Field(
        default=None, description="What gives a key its partition. By default the relay learns it."
    )
    order: Order | None = Field(
        default=None,
        description=(
            "A key's records are versions of one thing (latest), separate events (any), or events "
            "that wait behind a dead letter of their key (strict)."
        ),
    )

    @model_validator(mode="after")
    def _schema_goes_with_its_format(self) -> Self:
        if (self.format in formats.NAMES) != (self.schema_ is not None):
            name = self.format if self.format in formats.NAMES else formats.DEFAULT
            raise ValueError(f"format: {name} and schema go together; give both or neither")
        return self


class RegistryTerms(Clause):
    context: Annotated[str, Field(pattern=r"^\.?[A-Za-z0-9_-][A-Za-z0-9._-]{0,248}$")] | None = (
        Field(default=None, description="The registry context that holds the subjects and ids.")
    )
    subjects: Literal["topic", "record", "topic_record"] = Field(
        default="topic", description="The subject name strategy of the values' serializers."
    )
    compatibility: Literal["set", "keep"] | None = Field(
        default=None, description="Whether `publish` sets the subjects' level, or gives it back."
    )


class Constraints(Clause):
    """What can be promised of a value, and so what a consumer can expect of it."""

    required: bool = Field(
        default=False,
        description="Not null; in Protobuf, set. Every other constraint passes on null.",
    )
    min: Number | None = Field(default=None, description="At least this.")
    max: Number | None = Field(default=None, description="At most this.")
    greater_than: Number | None = None
    less_than: Number | None = None
    in_: Values | None = Field(default=None, alias="in", description="One of these.")
    not_in: Values | None = Field(default=None, description="None of these.")
    pattern: str | None = Field(
        default=None, description="An RE2 expression, searched for in the text."
    )
    format: Format | None = None
    min_length: Count | None = Field(
        default=None, description="Characters, bytes, items or entries."
    )
    max_length: Count | None = Field(
        default=None, description="Characters, bytes, items or entries."
    )
    max_age: Duration | None = Field(default=None, description="How long before the record's time.")
    max_future: Duration | None = Field(
        default=None, description="How long after the record's time."
    )

    def constraints(self) -> dict[str, Any]:
        """The constraints that are set, by the name that they have in a rule id."""
        return {
            key: value
            for name, key in CONSTRAINT_KEYS.items()
            if (value := getattr(self, name)) is not None and value is not False
        }


CONSTRAINT_KEYS = {name: info.alias or name for name, info in Constraints.model_fields.items()}


class ValueSpec(Constraints):
    """What a contract can say of a field and of a header alike."""

    means: Text | None = Field(
        default=None, description="Unit and meaning. Rewording needs approval."
    )
    pii: bool = Field(default=False, description="Keeps the value out of reports, logs and pages.")
    mask: Mask | None = Field(
        default=None, description="Rewrites the value in the published record."
    )
    action: Action | None = Field(
        default=None, description="Overrides on_violation for this value."
    )

    @property
    def is_personal(self) -> bool:
        """A mask implies `pii`."""
        return self.pii or self.mask is not None


class FieldSpec(ValueSpec):
    references: Text | None = Field(
        default=None, description="CONTRACT.PATH that holds this value."
    )
    embeds: SchemaFiles | None = Field(
        default=None,
        description="The JSON Schema of the text in a string, or the message type in an Any.",
    )

    @property
    def referenced(self) -> tuple[str, str] | None:
        """The contract and the path that `references` names."""
        if self.references is None:
            return None
        contract, _, path = self.references.partition(".")
        return contract, path


def header_path(name: str) -> str:
    """What a violation's path calls a header. Its rule ids start with this too."""
    return f"headers.{name}"


class TypeHeader(Clause):
    name: Text = Field(description="The header that names a record's event type.")
    types: dict[Text, Text] = Field(
        default={}, description="The event type of each value. Left out: the type's own name."
    )


class Rule(Clause):
    check: Text = Field(description="A CEL expression that every record must make true.")
    message: Text | None = Field(default=None, description="What a violation says was expected.")
    action: Action | None = Field(default=None, description="Overrides on_violation for this rule.")
    rollout: Share | None = Field(
        default=None, description="Enforced on this share of keys; warns others."
    )
    for_: TypeNames | None = Field(
        default=None, alias="for", description="The event types that it is for. Left out: all."
    )


class Unique(Clause):
    fields: Annotated[list[Text], Field(min_length=1)]
    within: Window


class Transitions(Clause):
    field: Text
    within: Window = Field(description="How long a key's state is remembered.")
    allow: dict[str, list[State]] = Field(description="A state with no entry is terminal.")


class Stream(Clause):
    unique: Unique | None = None
    transitions: Transitions | None = None
    reference_wait: Duration = Field(
        default_factory=lambda: timedelta(minutes=1),
        description="When a wait for a parent is reported as an outage. 1m by default.",
    )


class Expects(Clause):
    fields: dict[str, Constraints] = Field(default={})
    headers: dict[Text, Constraints] = Field(default={})
    freshness: Window | None = None


class View(Clause):
    """One more published topic, with the same records under masks of its own."""

    topic: Topic = Field(description="Only the consumers that name this view may read it.")
    unmask: list[Text] = Field(
        default=[], description="Masked paths that it has in clear. Adding one needs approval."
    )
    mask: dict[Text, Mask] = Field(
        default={}, description="By path: masks beside, or in place of, the published topic's."
    )
    retention: Window | None = Field(default=None, description="Left out: the published topic's.")


class Consumer(Clause):
    team: Name
    view: Name | None = Field(default=None, description="Left out: it reads the published topic.")
    reads: list[Text] | None = Field(default=None, description="Left out: every field.")
    group: Text | None = Field(default=None, description="Its Kafka consumer group.")
    principal: Text | None = Field(default=None, description="As its ACLs name it: User:helpdesk.")
    schema_: SchemaFiles | None = Field(
        default=None, alias="schema", description="Its reader schema."
    )
    expects: Expects = Field(default_factory=Expects, description="What `verify` must prove.")
    accepts: Version | None = Field(
        default=None, description="The newest version this team approved."
    )
    leaving: bool = Field(default=False, description="Once true, the entry may be deleted.")


class Waiver(Clause):
    rule: Text = Field(description="A rule id, such as currency:in.")
    until: Day = Field(description="The last day, in UTC.")
    by: Name = Field(description="The team that grants it.")
    why: Text


class Deprecated(Clause):
    sunset: Day
    successor: Name | None = None


class Breaking(Clause):
    version: Version = Field(description="The major version whose schema breaks with the last.")
    why: Text


RAW_PII_RETENTION = timedelta(days=7)  # unless `retention.ingress` says otherwise


class Retention(Clause):
    published: Window | None = None
    ingress: Window | None = None
    dead_letter: Window | None = Field(
        default=None, description="Without it, a pending dead letter never expires."
    )

    def under_pii(self) -> "Retention":
        """What the clause means in a contract that has `pii`."""
        return self


class OneDuration(Retention):
    def under_pii(self) -> Retention:
        return self.model_copy(
            update={"ingress": min(self.ingress or RAW_PII_RETENTION, RAW_PII_RETENTION)}
        )


def _by_topic(given: object) -> object:
    if isinstance(given, dict | Retention):
        return given
    if not (span := parse_duration(given)):
        raise ValueError("the duration must be more than zero")
    return OneDuration(published=span, ingress=span)


class ContractSpec(Clause):
    """A data contract for a Kafka topic."""

    enforcer: Annotated[int, PlainValidator(_format), WithJsonSchema({"const": FORMAT})] = Field(
        description="The file format."
    )
    # The loader merges the file in and takes this key out, so it is None in a loaded contract.
    extends: Text | None = Field(
        default=None, description="A file of shared clauses. This file wins, and mappings merge."
    )
    contract: Name
    version: Version
    owner: Name = Field(description="A team in teams.yaml, never a person.")
    purpose: Text | None = None
    grain: Text | None = Field(default=None, description="What one record stands for.")
    tier: Annotated[int, Field(ge=1, le=3)] | None = Field(
        default=None, description="Sets the time to fix a breach; 1 is the most urgent."
    )
    layer: Layer | None = None
    upstream: list[Name] = Field(default=[], description="Contracts that this one is derived from.")
    mode: Literal["enforce", "observe", "paused"] = "enforce"
    topics: Topics
    retention: Annotated[
        Retention, BeforeValidator(_by_topic, json_schema_input_type=Window | Retention)
    ] = Field(
        default_factory=Retention,
        description="By topic, or one duration for all but dead letters. With `pii`, ingress "
        "keeps at most 7 days of it.",
    )
    schema_: SchemaFiles = Field(alias="schema", description="A file, folder or glob, or a list.")
    root: TypeNames | None = Field(
        default=None, description="The top-level type, or the event types, among the schema's."
    )
    history: list[HistoryEntry] = Field(default=[], description="Earlier schemas, oldest first.")
    retired: list[Text] = Field(default=[], description="Paths never to be used again.")
    compatibility: Compatibility = "full_transitive"
    unlisted_schemas: Literal["allow", "warn", "quarantine"] = Field(
        default="allow", description="For a compatible writer schema that is not listed."
    )
    unlisted_fields: Literal["quarantine", "remove", "forward"] = Field(
        default="quarantine", description="Under a mask, for a field that the contract lacks."
    )
    cdc: Literal["debezium"] | None = Field(
        default=None, description="The records are a table's change events."
    )
    format: Literal["avro", "json", "protobuf"] = "avro"
    wire: Literal[
        "confluent", "apicurio", "apicurio3", "glue", "single_object", "bare", "connect"
    ] = "confluent"
    registry: RegistryTerms = Field(default_factory=RegistryTerms)
    key: Key = Field(default_factory=Key)
    tombstones: Literal["forward", "quarantine"] = "forward"
    on_violation: Action = "quarantine"
    fields: dict[str, FieldSpec] = Field(
        default={}, description="By path: address.country, lines.*.sku."
    )
    headers: dict[Text, ValueSpec] = Field(default={}, description="By name: ce_id.")
    type_header: TypeHeader | None = None
    rules: dict[Name, Rule] = Field(default={})
    stream: Stream = Field(default_factory=Stream)
    service: Service = Field(default_factory=Service)
    views: dict[Name, View] = Field(default={}, description="By name: support.")
    consumers: dict[Name, Consumer] = Field(default={})
    waivers: list[Waiver] = Field(default=[])
    deprecated: Deprecated | None = None
    breaking: Breaking | None = Field(
        default=None, description="The last agreed break. `enforcer bump --break` writes it."
    )

    def header_at(self, path: str) -> ValueSpec | None:
        name = path.removeprefix(header_path(""))
        return None if name == path else self.headers.get(name)

    @property
    def personal_headers(self) -> list[str]:
        return [name for name, clause in self.headers.items() if clause.is_personal]

    @property
    def header_masks(self) -> dict[str, Mask]:
        return {name: clause.mask for name, clause in self.headers.items() if clause.mask}

    @property
    def value_clauses(self) -> dict[str, ValueSpec]:
        """The entries of `fields` and of `headers`, by the path in their rule ids."""
        return {**self.fields, **{header_path(name): one for name, one in self.headers.items()}}

    @property
    def pii_paths(self) -> list[str]:
        """The keys of `value_clauses` that are marked `pii` or masked."""
        return [path for path, clause in self.value_clauses.items() if clause.is_personal]

    @property
    def own_masked_paths(self) -> list[str]:
        """The keys of `value_clauses` that the published topic masks."""
        return [path for path, clause in self.value_clauses.items() if clause.mask]

    @property
    def masked_paths(self) -> set[str]:
        """The keys of `value_clauses` that the published topic or any view masks."""
        return set(self.own_masked_paths).union(*(view.mask for view in self.views.values()))

    @property
    def named_topics(self) -> dict[str, str]:
        """Ingress, the published topic, dead letters and then each view's, by dotted clause."""
        roles = ("ingress", "published", "dead_letter")
        own = {f"topics.{role}": getattr(self.topics, role) for role in roles}
        return own | {f"views.{name}.topic": view.topic for name, view in self.views.items()}

    @property
    def key_order(self) -> Order | None:
        """As far as the contract tells. A compacted published topic also implies `latest`."""
        return self.key.order or ("latest" if self.cdc else None)

    @property
    def keeps_subject_level(self) -> bool:
        """Whether `publish` leaves the compatibility of the subjects alone."""
        # A schema that the registry refuses stops the whole connector, with all its tables.
        return (self.registry.compatibility or ("keep" if self.cdc else "set")) == "keep"

    @property
    def keeps_state_by_key(self) -> bool:
        """Whether the relay needs all of a key's records on one partition."""
        return self.has_changelog or self.key.order == "strict"

    @property
    def has_changelog(self) -> bool:
        """Whether a stream rule remembers earlier records."""
        return bool(self.stream.unique or self.stream.transitions)

    @property
    def on_refused_schema(self) -> Action:
        """Diverting every change that a table makes under one schema would cut a hole in it."""
        if self.cdc and "on_violation" not in self.model_fields_set:
            return "halt"
        return "halt" if self.on_violation == "halt" else "quarantine"
