"""The commands that a message prints, run as someone would who pastes them."""

import shlex

from click.testing import Result

from tests.support.processes import invoke


def printed_commands(result: Result) -> list[list[str]]:
    """Each as its arguments, without the program's name."""
    lines = result.output.splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("  enforcer ")]


def follow(result: Result, env=None) -> list[Result]:
    """Runs every printed command, and returns what each said."""
    return [invoke(*words, env=env) for words in printed_commands(result)]
