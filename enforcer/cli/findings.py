"""How the commands that report findings print them and end."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import click

from enforcer.cli.output import format_option
from enforcer.gate.findings import Finding, has_errors
from enforcer.gate.formats import render

findings_format = format_option("github", "junit", "markdown")


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """All of a catalog stays in use, and sweeping it again and again costs a tenth of the run."""
    usual = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        yield
    finally:
        gc.freeze()  # the command is over, so spare it the sweeps at exit too
        gc.set_threshold(*usual)


def report(findings: Sequence[Finding], output_format: str) -> None:
    """Prints the findings, and exits with 1 if one of them is an error."""
    context = click.get_current_context()
    click.echo(render([*map(_direct, findings)], output_format, f"enforcer {context.info_name}"))
    if has_errors(findings):
        context.exit(1)


def _direct(finding: Finding) -> Finding:
    """GitHub doesn't annotate `contracts/orders/../../src/order.avsc`."""
    if finding.file is None or ".." not in finding.file:
        return finding
    short = os.path.normpath(finding.file)
    is_same = os.path.realpath(short) == os.path.realpath(finding.file)
    return replace(finding, file=short) if is_same else finding
