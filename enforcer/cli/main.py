"""The `enforcer` command. Subcommands load on use, so the gate starts without Kafka's client."""

from importlib import import_module
from typing import Any

import click

from enforcer.errors import EnforcerError
from enforcer.text.spelling import suggestion

# Each name is a click command called `command` in that module of enforcer.cli.
COMMANDS = {
    "demo": "demo",
    "run": "run",
    "check": "gate.check",
    "audit": "cluster.audit",
    "init": "authoring.init",
    "import": "authoring.import_",
    "export": "authoring.export",
    "lint": "gate.lint",
    "diff": "gate.diff",
    "verify": "gate.verify",
    "test": "gate.test",
    "bump": "gate.bump",
    "pull": "authoring.pull",
    "publish": "cluster.publish",
    "doctor": "cluster.doctor",
    "dlq": "dlq.group",
    "erase": "erase",
    "waive": "incident.waive",
    "resume": "incident.resume",
    "status": "incident.status",
    "breaches": "incident.breaches",
    "ledger": "incident.ledger",
    "usage": "cluster.usage",
    "reconcile": "cluster.reconcile",
}
_OF_DLQ = ("replay", "dismiss")


class CouldNotRun(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"enforcer.cli.{COMMANDS[cmd_name]}").command
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        """click suggests only the commands that it has loaded."""
        name = args[0]
        if name not in COMMANDS and not name.startswith("-") and not ctx.resilient_parsing:
            hint = f"; did you mean dlq {name}?" if name in _OF_DLQ else suggestion(name, COMMANDS)
            ctx.fail(f"no such command {name!r}{hint}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EnforcerError as error:
            raise CouldNotRun(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly when a pager or `head` has seen enough
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise CouldNotRun(f"{where}{error.strerror or error}") from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="enforcer", message="enforcer %(version)s")
def main() -> None:
    """Make data contracts on Kafka binding.

    Exit status is 0 for clean, 1 for findings and 2 for "could not run".
    """
