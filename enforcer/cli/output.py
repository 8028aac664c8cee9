"""How commands print: tables, JSON and progress, with users' text kept inert."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from enforcer.text.terminal import printable

Command = TypeVar("Command", bound=Callable[..., Any])

PROGRESS_INTERVAL_SECONDS = 0.2


def format_option(*others: str) -> Callable[[Command], Command]:
    """Adds `--format`, passed as `output_format`: text, json and any `others`."""
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(["text", "json", *others]),
        default="text",
        show_default=True,
        help="How to print the result.",
    )


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2, default=str))


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [[title.upper() for title in heading]]
    cells += [["-" if cell is None else printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


@contextmanager
def progress(label: str) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the count done so far. Silent off a terminal."""
    on_terminal = sys.stderr.isatty()
    shown_at = time.monotonic()

    def show(done: int) -> None:
        nonlocal shown_at
        if on_terminal and time.monotonic() - shown_at >= PROGRESS_INTERVAL_SECONDS:
            shown_at = time.monotonic()
            click.echo(f"\r\x1b[K{label}: {done:,}", nl=False, err=True)

    try:
        yield show
    finally:
        if on_terminal:
            click.echo("\r\x1b[K", nl=False, err=True)
