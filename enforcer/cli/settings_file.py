"""Reads the settings file (YAML) and the Kafka properties file."""

import difflib
from collections.abc import Collection
from json import detect_encoding
from pathlib import Path

import yaml

from enforcer.errors import EnforcerError

MAX_BYTES = 256 * 1024
_SLIPS = {
    "```": "remove the Markdown fence",
    "\xa0": "replace its no-break spaces with plain ones",
    "\t": "replace its tabs with spaces",
}


def _text(path: Path) -> str:
    with path.open("rb") as file:
        raw = file.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise EnforcerError(f"{path}: larger than {MAX_BYTES:,} bytes")
    try:
        return raw.decode(detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise EnforcerError(f"{path}:{line}: not UTF-8; save the file as UTF-8") from None


def read_settings(path: Path, known: Collection[str]) -> dict[str, str]:
    """Top-level keys are the flags' names. Messages never quote a value: it may be a secret."""
    text = _text(path)
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        hint = next((f"; {hint}" for slip, hint in _SLIPS.items() if slip in text), "")
        line = mark.line + 1 if mark else 1
        raise EnforcerError(f"{path}:{line}: not valid YAML{hint}") from None
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise EnforcerError(f"{path}: expected lines such as `bootstrap: kafka:9092`")
    settings: dict[str, str] = {}
    for key, value in root.value:
        where = f"{path}:{key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode) or not isinstance(value, yaml.ScalarNode):
            raise EnforcerError(f"{where}: a setting takes one plain value")
        name = key.value.replace("-", "_")
        if name not in known:
            nearest = "".join(
                f"; did you mean {n}?" for n in difflib.get_close_matches(name, known, 1)
            )
            raise EnforcerError(f"{where}: unknown setting {name!r}{nearest}")
        if name in settings:
            raise EnforcerError(f"{where}: {name} is set twice")
        settings[name] = value.value
    return settings


def read_properties(path: Path) -> dict[str, str]:
    properties = {}
    for number, line in enumerate(_text(path).splitlines(), 1):
        if not line.strip() or line.lstrip()[0] in "#!":
            continue
        name, equals, value = line.partition("=")
        if not equals or not name.strip():
            raise EnforcerError(f"{path}:{number}: expected name=value")
        value = value.strip()
        if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
            raise EnforcerError(
                f"{path}:{number}: remove the quotes, which would be part of the value; "
                "if they really are, set it with -X or an ENFORCER_KAFKA__ variable"
            )
        properties[name.strip()] = value
    return properties
