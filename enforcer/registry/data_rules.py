"""The rules and metadata that Confluent's registry keeps beside a schema.

A serializer with `use.latest.version` runs the rules of its own subject's latest version, masking
and encryption among them. So whatever becomes a subject's latest version must carry them.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from enforcer.registry.schemas import RegisteredSchema

# A subject's settings that shape its versions, beside its compatibility level.
SUBJECT_SETTINGS = (
    *("defaultRuleSet", "overrideRuleSet", "defaultMetadata", "overrideMetadata"),
    *("compatibilityGroup", "normalize", "validateFields", "validateRules"),
)
# Both describe one version's place in its subject, and are wrong for any other.
_MIGRATIONS, _VERSION = "migrationRules", "confluent:version"


def rules_of(schema: RegisteredSchema | None) -> dict[str, dict[str, Any]]:
    """Those that a serializer runs, by name."""
    groups = (schema and schema.rule_set) or {}
    return {
        str(rule.get("name")): rule
        for group, rules in groups.items()
        if group != _MIGRATIONS and isinstance(rules, list)
        for rule in rules
        if isinstance(rule, dict)
    }


def lacks(schema: RegisteredSchema, model: RegisteredSchema) -> bool:
    """Whether `inheriting` would give it rules, or metadata, where it has none."""
    heir = inheriting(schema, model)
    return bool(rules_of(heir) and not rules_of(schema)) or bool(
        heir.metadata and not schema.metadata
    )


def inheriting(schema: RegisteredSchema, model: RegisteredSchema | None) -> RegisteredSchema:
    """`schema` with the rules and metadata of `model`, to be registered after it."""
    if model is None or not (model.rule_set or model.metadata):
        return schema
    rule_set = {k: v for k, v in (model.rule_set or {}).items() if k != _MIGRATIONS and v}
    metadata = dict(model.metadata or {})
    properties = metadata.get("properties") or {}
    metadata["properties"] = {k: v for k, v in properties.items() if k != _VERSION}
    # Rules find their fields by tag, and a contract's file may lack the tags that were inline.
    metadata["tags"] = tags = dict(metadata.get("tags") or {})
    for path, tag in sorted(set(_inline_tags(model)) - set(_inline_tags(schema))):
        tags[path] = list(dict.fromkeys([*tags.get(path, ()), tag]))
    metadata = {name: value for name, value in metadata.items() if value}
    return replace(schema, id=None, rule_set=rule_set or None, metadata=metadata or None)


def lost_tags(heir: RegisteredSchema, model: RegisteredSchema) -> list[str]:
    """Those that the rules act on, and that mark something in `model` and nothing in `heir`."""

    def mentions(schema: RegisteredSchema, tag: str) -> bool:
        return any(f'"{tag}"' in text for text in (*_texts(schema), json.dumps(schema.metadata)))

    wanted = {tag for rule in rules_of(model).values() for tag in rule.get("tags") or ()}
    return sorted(tag for tag in wanted if mentions(model, tag) and not mentions(heir, tag))


def _texts(schema: RegisteredSchema) -> list[str]:
    return [schema.text, *(dependency.text for dependency in schema.dependencies)]


def _inline_tags(schema: RegisteredSchema) -> Iterator[tuple[str, str]]:
    """Each of an Avro schema's tags, with its field's full name as `metadata.tags` spells it."""
    for text in _texts(schema) if schema.kind == "AVRO" else ():
        with suppress(ValueError, RecursionError):
            yield from _tags_within(json.loads(text), "")


def _tags_within(node: Any, namespace: str) -> Iterator[tuple[str, str]]:
    if isinstance(node, list):
        for branch in node:
            yield from _tags_within(branch, namespace)
    elif isinstance(node, dict) and "fields" in node:
        name = node.get("name", "")
        if "." not in name:
            name = f"{node.get('namespace', namespace) or ''}.{name}".lstrip(".")
        for field in node["fields"]:
            tags = field.get("confluent:tags", ())
            for tag in [tags] if isinstance(tags, str) else tags:
                yield f"{name}.{field['name']}", tag
            yield from _tags_within(field["type"], name.rpartition(".")[0])
    elif isinstance(node, dict):
        yield from _tags_within([node.get(key) for key in ("type", "items", "values")], namespace)
