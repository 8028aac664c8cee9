"""What the `dlq` commands share, chiefly their filters."""

import functools
import os
import re
from collections.abc import Callable
from typing import Any

import click

from enforcer.cli.options import TimeParam
from enforcer.cli.output import progress
from enforcer.errors import EnforcerError
from enforcer.ops.dlq.letters import Choice, DeadLetterTopic
from enforcer.ops.dlq.states import States

_OFFSETS = re.compile(r"([0-9]{1,19})(-([0-9]{1,19})?)?")


def _offsets(_ctx: click.Context, _param: click.Parameter, text: str | None) -> range | None:
    if text is None:
        return None
    if match := _OFFSETS.fullmatch(text):
        first = int(match[1])
        last = int(match[3] or 2**63 - 2) if match[2] else first
        if first <= last:
            return range(first, last + 1)
    raise click.BadParameter(f"{text!r} is not an offset or a range, such as 41, 40-99 or 40-")


_OPTIONS = (
    click.option("--rule", "rules", multiple=True, metavar="ID", help="Broke this; repeatable."),
    click.option("--since", type=TimeParam(), help="Dead-lettered since: 2h (ago), or ISO 8601."),
    click.option("--until", type=TimeParam(), help="Dead-lettered before this time."),
    click.option(
        "--partition",
        "partitions",
        multiple=True,
        type=click.IntRange(min=0),
        metavar="N",
        help="From this partition of ingress; repeatable.",
    ),
    click.option(
        "--offset",
        "offsets",
        callback=_offsets,
        metavar="FIRST[-LAST]",
        help="From these offsets of ingress.",
    ),
    click.option(
        "--key", metavar="TEXT", help="With this record key: its text, or its decoded value."
    ),
    click.option("--schema-id", metavar="ID", help="Written with this schema."),
    click.option("--where", metavar="CEL", help="Whose record meets this condition."),
)


def with_choice(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the filters to a command, and passes them to it as `choice`."""

    @functools.wraps(function)
    def wrapper(*args: Any, **given: Any) -> Any:
        key = given.pop("key")
        choice = Choice(
            rules=frozenset(given.pop("rules")),
            partitions=frozenset(given.pop("partitions")),
            key=None if key is None else os.fsencode(key),
            **{name: given.pop(name) for name in ("since", "until", "offsets", "schema_id")},
            where=given.pop("where"),
        )
        if choice.since is not None and choice.until is not None and choice.since >= choice.until:
            raise click.UsageError("--since must be earlier than --until")
        return function(*args, choice=choice, **given)

    for option in reversed(_OPTIONS):
        wrapper = option(wrapper)
    return wrapper


quick_option = click.option(
    "--quick", is_flag=True, help="Don't read ingress to find the superseded letters."
)


def find_superseded(states: States, choice: Choice) -> None:
    """Whoever may read only the dead letters still gets to see them."""
    try:
        with progress("ingress read") as show:
            states.find_superseded(choice, show)
    except EnforcerError as trouble:
        click.echo(f"warning: cannot tell which letters are superseded: {trouble}", err=True)


def warn_of_undecided(choice: Choice) -> bool:
    """Returns whether `--where` had no answer for some letter."""
    if why := choice.condition and choice.condition.undecided:
        click.echo(f"warning: left out letters for which --where has no answer: {why}", err=True)
    return bool(why)


def warn_of_strangers(topic: DeadLetterTopic) -> None:
    if topic.unreadable:
        click.echo(
            f"warning: skipped {topic.unreadable:,} on {topic.name} with no report that this "
            "release can read",
            err=True,
        )
