"""Values to YAML that reads back the same under YAML 1.2, and under other tools' 1.1."""

import sys
from decimal import Decimal
from typing import Any

import yaml

from enforcer.contract.files.yaml_reader import plain_value

_WIDTH = 100


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    style = None
    if not text.replace("\n", "").isprintable():
        style = '"'
    elif "\n" in text:
        style = "|"
    elif not _stays_text(text):
        style = "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _stays_text(text: str) -> bool:
    try:
        return isinstance(plain_value(text), str)
    except ValueError:
        return False


def _decimal(dumper: yaml.SafeDumper, number: Decimal) -> yaml.ScalarNode:
    if not number.is_finite() or abs(number.adjusted()) > 400:
        return dumper.represent_float(float(number))
    text = f"{number:f}"
    return dumper.represent_scalar(f"tag:yaml.org,2002:{'float' if '.' in text else 'int'}", text)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(Decimal, _decimal)


def write_yaml(value: Any) -> str:
    """Block style, with the innermost collections in flow style."""
    return _dump(value, default_flow_style=None, width=_WIDTH)


def inline(value: Any) -> str:
    """One line, which is safe both inside and outside brackets."""
    text = _dump([value], default_flow_style=True, width=sys.maxsize)
    return text.strip()[1:-1]


def _dump(value: Any, **layout: Any) -> str:
    text: str = yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, **layout)
    return text
