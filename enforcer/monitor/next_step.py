"""The command that takes an incident further, written so that it runs as pasted on any machine."""

import re
import shlex

from enforcer.contract.rule_ids import KEY_HELD, TOO_MANY_WAITING
from enforcer.formats import NAMES
from enforcer.formats.masks import AS_IT_HAS_MASKS
from enforcer.journal.ledger import Breach
from enforcer.journal.waiting import blames_mask_key
from enforcer.settings import Settings
from enforcer.text.terminal import printable
from enforcer.text.times import iso

# The record is sound, but it was written with a schema that the contract doesn't admit.
REFUSED_SCHEMA = frozenset(
    f"schema.{name}" for name in ("backward", "forward", "meaning", "retired", "unlisted")
)
# Only the letters themselves tell the way out of these. A replay as they are would be held back,
# or for a stream rule would make another letter.
_BY_LETTER = (
    *(f"{name}." for name in NAMES),
    *("wire.", "publish.", "schema.unlisted", "schema.invalid"),
    *("key.missing", "key.format", "key.equals", "key.exposes"),
    *("stream.unique", "stream.transitions"),
)
_CREDENTIALS = re.compile(r"(?<=://)[^/]*@")


def refuses_schema(rule: str, expected: str) -> bool:
    """Under masks, `schema.unlisted` may be about one record, whose schema is admitted."""
    return rule in REFUSED_SCHEMA and not expected.endswith(AS_IT_HAS_MASKS)


def next_command(breach: Breach, settings: Settings) -> str:
    name, refused = breach.contract, refuses_schema(breach.rule, breach.expected)
    letters = [name, "--rule", breach.rule]
    if breach.rule == TOO_MANY_WAITING:
        words = _past_the_bound(breach)
    elif breach.kind == "halt" and breach.held:
        # `resume` would only reach the next record of the same schema.
        words = ["pull" if refused else "resume", name]
    elif breach.kind == "letters":
        words = ["dlq", "list", name]
    elif breach.waiting_keys and breach.pending == 0:
        words = ["dlq", "replay", name, "--rule", KEY_HELD, "--dry-run"]
    elif breach.quarantined and breach.pending == 0:
        words = ["dlq", "list", *letters]
    elif breach.quarantined and breach.rule.startswith(_BY_LETTER):
        words = ["dlq", "show", *letters]
    elif breach.quarantined and (refused or not breach.open or breach.only_keys_remain):
        words = ["dlq", "replay", *letters, *["--reencode"] * refused, "--dry-run"]
    elif breach.quarantined:
        words = ["dlq", "show", *letters]
    elif breach.kind == "violation":
        words = ["audit", name, "--since", iso(breach.onset)]
    elif breach.kind in ("schema", "sunset"):
        words = ["usage", "--contract", name]
    elif breach.kind in ("quality", "semantic"):
        words = ["breaches", "show", breach.id]
    else:
        words = ["status"]
    return command_line(settings, *words)


def _past_the_bound(breach: Breach) -> list[str]:
    if breach.waiting and blames_mask_key(breach.expected):
        return ["status", breach.contract]  # no command brings the key back
    if breach.waiting:
        return ["resume", breach.contract]
    if breach.held:
        return ["dlq", "replay", breach.contract, "--dry-run"]
    return ["dlq", "list", breach.contract]


def command_line(settings: Settings, *words: str) -> str:
    """With the flags that name the cluster, and never a credential."""
    flags = []
    if settings.bootstrap != Settings.bootstrap:
        flags += ["--bootstrap", settings.bootstrap]
    if settings.registry:
        flags += ["--registry", _CREDENTIALS.sub("", settings.registry)]
    if settings.namespace != Settings.namespace:
        flags += ["--namespace", settings.namespace]
    return shlex.join(["enforcer", *map(printable, [*words, *flags])])
