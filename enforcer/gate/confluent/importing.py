"""The contract for a subject's latest version, and a list of what it could not take along."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from enforcer import formats
from enforcer.contract import model as ours
from enforcer.contract.files.yaml_writer import write_yaml
from enforcer.contract.loading import load_bundle
from enforcer.contract.problems import Problem
from enforcer.contract.values import TOPIC
from enforcer.errors import EnforcerError
from enforcer.gate.confluent.encryption import FIELDS, ciphertext_read, encrypting, is_encrypted
from enforcer.gate.confluent.field_rules import check_for
from enforcer.gate.confluent.model import ConfluentRule, RuleSet, SubjectMetadata
from enforcer.gate.confluent.personal import is_spelled, personal_paths
from enforcer.gate.confluent.tags import strays, tags_of
from enforcer.gate.draft.names import CONTRACT_FILE, NO_OWNER, slug
from enforcer.gate.odcs.importing import Import
from enforcer.judge.typed_rules import typed_rules
from enforcer.judge.validation import compile_problems
from enforcer.registry.client import Registry
from enforcer.registry.schemas import RegisteredSchema
from enforcer.registry.subjects import subject_of
from enforcer.rules.cel import RuleError
from enforcer.schema.events import type_steps
from enforcer.schema.model import PERSONAL_TAGS
from enforcer.schema.paths import Target, resolve, split_type, walk
from enforcer.text.phrases import listing

_HEAD = "# A draft from a Confluent data contract. Check it, then run `enforcer lint`.\n"
_CONTEXT = re.compile(r"(?::\.([^:]+):)?(.*)", re.DOTALL)


def from_subject(registry: Registry, subject: str, topic: str | None = None) -> Import:
    versions = registry.versions(subject)
    if not versions:
        raise EnforcerError(f"{registry.url} has no subject {subject}; a topic's ends in -value")
    try:
        return _Importer(registry, subject, versions[max(versions)], topic).run()
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise EnforcerError(
            f"the metadata or rules of {subject} are misshapen at {where}"
        ) from None


class _Importer:
    def __init__(
        self, registry: Registry, subject: str, schema: RegisteredSchema, topic: str | None
    ) -> None:
        self._registry, self._subject, self._schema = registry, subject, schema
        self._metadata = SubjectMetadata.model_validate(schema.metadata or {})
        self._rules = RuleSet.model_validate(schema.rule_set or {})
        self._left_out: list[str] = []
        self._files: dict[str, str] = {}
        self._document = self._head(topic)
        self._parsed = load_bundle(self._bundle()).schema.parsed
        self._tags = {one: tags_of(self._metadata, one) for one in walk(self._parsed) if one.fields}
        self._encrypting = [rule for rule in encrypting(self._rules.domain) if rule.type == FIELDS]
        self._encrypted = [
            target.path
            for target in self._tags
            if any(is_encrypted(rule, self._metadata, target) for rule in self._encrypting)
        ]

    def run(self) -> Import:
        personal = {path: {"pii": True} for path in self._personal()}
        rules: dict[str, Any] = {}
        for rule in self._rules.domain:
            for name, clause in self._carried(rule):
                rules[name if name not in rules else f"{name}_{len(rules)}"] = clause
        self._document |= {k: v for k, v in {"fields": personal, "rules": rules}.items() if v}
        self._note_the_rest()
        bundle = self._bundle()
        load_bundle(bundle, check=compile_problems)
        notes = [Problem(Path(self._subject), None, note) for note in dict.fromkeys(self._left_out)]
        return Import({self._document["contract"]: bundle}, notes)

    def _personal(self) -> list[str]:
        secret = {tag for rule in self._encrypting for tag in rule.tags}

        def is_personal(tags: list[str]) -> bool:
            return any(tag in secret or tag.upper() in PERSONAL_TAGS for tag in tags)

        marked = [
            t for t, tags in self._tags.items() if is_personal(tags) or t.path in self._encrypted
        ]
        texts = [self._schema.text, *(one.text for one in self._schema.dependencies)]
        unplaced = strays(self._metadata, list(self._tags), texts)
        paths, notes = personal_paths(self._parsed, marked, unplaced, is_personal)
        self._left_out += notes
        return paths

    def _bundle(self) -> dict[str, str]:
        return {CONTRACT_FILE: _HEAD + write_yaml(self._document), **self._files}

    def _head(self, topic: str | None) -> dict[str, Any]:
        match = _CONTEXT.fullmatch(self._subject)
        assert match is not None
        context, bare = match.groups()
        by_topic = bare.endswith("-value")
        topic = topic or (bare.removesuffix("-value") if by_topic else "")
        if not TOPIC.fullmatch(f"{topic}.dlq") or not topic:
            raise EnforcerError(f"{self._subject} doesn't name its topic; pass --topic")
        name, kind = slug(topic, "contract"), self._schema.kind.lower()
        owner = self._property("owner")
        strategy = "topic_record" if bare.startswith(f"{topic}-") else "record"
        registry = {"context": context, "subjects": None if by_topic else strategy}
        document = {
            "enforcer": ours.FORMAT,
            "contract": name,
            "version": "1.0.0",
            "owner": slug(owner.partition("@")[0], NO_OWNER),
            "purpose": self._property("description"),
            "mode": "observe",
            "topics": {"ingress": f"{topic}.in", "published": topic},
            "format": kind != formats.DEFAULT and kind,
            "schema": self._keep(self._schema, name),
            "compatibility": self._compatibility(),
            "registry": {key: value for key, value in registry.items() if value},
            "key": self._key(self._subject.removesuffix(bare) + subject_of(topic, "key"), name),
        }
        return {key: value for key, value in document.items() if value}

    def _property(self, name: str) -> str:
        return "" if name in self._metadata.sensitive else self._metadata.properties.get(name, "")

    def _keep(self, schema: RegisteredSchema, stem: str) -> str:
        """Adds its file, and gives that file's name."""
        kind = schema.kind.lower()
        format = formats.format_named(kind if kind in formats.NAMES else formats.DEFAULT)
        if isinstance(why := schema.answer_in(format), str):
            raise EnforcerError(f"{self._subject} can't be imported: the registry has {why}")
        text = format.file_text(schema.text, schema.dependencies)
        self._files[stem + format.suffix_of(text)] = text
        return stem + format.suffix_of(text)

    def _compatibility(self) -> str | None:
        level = (self._registry.compatibility(self._subject) or "").lower()
        if level in get_args(ours.Compatibility):
            return level
        had = f"is {level.upper()}" if level else "is the registry's default"
        self._left_out.append(f"its compatibility {had}; the contract's is full_transitive")
        return None

    def _key(self, subject: str, name: str) -> dict[str, Any] | None:
        versions = self._registry.versions(subject)
        if not versions:
            return None
        key = versions[max(versions)]
        if (key.metadata or {}).get("tags"):
            self._left_out.append(f"the tags of {subject}: mark the field that the key holds `pii`")
        if key.rule_set or key.kind.lower() != formats.DEFAULT:
            what = "rules" if key.kind.lower() == formats.DEFAULT else f"{key.kind[:20]} schema"
            self._left_out.append(f"the {what} of {subject}: add a `key` clause or a rule by hand")
        if key.kind.lower() != formats.DEFAULT:
            return None
        return {"format": formats.DEFAULT, "schema": self._keep(key, f"{name}.key")}

    def _tagged(self, rule: ConfluentRule) -> list[Target]:
        """A rule without tags is for every field."""
        return [t for t, tags in self._tags.items() if not rule.tags or set(tags) & set(rule.tags)]

    def _carried(self, rule: ConfluentRule) -> Iterator[tuple[str, dict[str, Any]]]:
        if why := _why_not(rule):
            self._left_out.append(f"the rule {rule.name} {why}")
            return
        warns = rule.on_failure.partition(",")[0].strip() == "NONE"
        terms = {"message": rule.doc} if rule.doc else {}
        terms |= {"action": "warn"} if warns else {}
        found = False
        for target in self._tagged(rule) if rule.type == "CEL_FIELD" else [None]:
            label = f"the rule {rule.name}" + (f" for {target.path}" if target else "")
            if target and not is_spelled(self._parsed, target):
                self._left_out.append(f"{label} is on a field whose name no path can spell")
                found = True
                continue
            try:
                clause = self._clause(rule, target)
                if clause is None:
                    continue
                typed = typed_rules(ours.Rule.model_validate(clause), self._parsed)
            except RuleError as error:
                self._left_out.append(f"{label} doesn't compile: {error.message}")
            else:
                reads = [path for one in typed for path in one.reads]
                if hidden := ciphertext_read(self._parsed, reads, self._encrypted):
                    self._left_out.append(f"{label} reads {hidden}, which arrives encrypted")
                else:
                    name = f"{rule.name}_{target.path}" if target else rule.name
                    yield slug(name, "rule"), clause | terms
            found = True
        if not found:
            self._left_out.append(f"the rule {rule.name} applies to no field")

    def _clause(self, rule: ConfluentRule, target: Target | None) -> dict[str, Any] | None:
        if target is None:
            return {"check": rule.expr}
        record, path = split_type(self._parsed, target.path)
        check = check_for(rule.expr, resolve(record or self._parsed, path), self._tags[target])
        scope = {"for": type_steps(self._parsed)[record].strip("[]")} if record else {}
        return None if check is None else {**scope, "check": check}

    def _note_the_rest(self) -> None:
        note = self._left_out.append
        for rule in self._rules.migration:
            note(f"the rule {rule.name} migrates records between versions, as readers still will")
        for rule in self._rules.encoding:
            note(f"the rule {rule.name} encodes the whole payload, so no record can be judged")
        if any("confluent:rules" in text for text in self._files.values()):
            note("`confluent:rules` inside the schema; write each one under `rules`")
        used = {tag for rule in self._rules.domain for tag in rule.tags}
        every = {tag for tags in self._tags.values() for tag in tags}
        if tags := sorted(tag for tag in every - used if tag.upper() not in PERSONAL_TAGS):
            note(f"no clause takes these tags: {listing(tags)}")
        carried = {name for name in ("owner", "description") if self._property(name)}
        if names := sorted(self._metadata.properties.keys() - carried):
            note(f"no clause takes these properties: {listing(names)}")


def _why_not(rule: ConfluentRule) -> str | None:
    if rule.disabled:
        return "is disabled"
    if rule.kind != "CONDITION":
        return f"is a transform ({rule.type}), which stays the serializers' job"
    if not rule.mode.startswith("WRITE"):
        return "runs only when a record is read"
    if rule.type not in ("CEL", "CEL_FIELD") or not rule.expr.strip():
        return f"is of the type {rule.type}; write it as a CEL rule"
    return None
