"""Runs the scenarios round by round, so that a machine's slow spell falls on all of them."""

import math
import os
import platform
import shutil
import time
import traceback
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import click
import confluent_kafka

from benchmarks.relay import data
from benchmarks.relay.contenders import newest_java
from benchmarks.relay.report import Results, markdown
from benchmarks.relay.scenarios import GROUPS, RIVALS, SCENARIOS
from benchmarks.relay.stage import PROJECT, Failed, Stage, TooShort
from tests.support import services
from tests.support.requirements import Missing


def _names(_ctx: click.Context, _param: click.Parameter, given: tuple[str, ...]) -> set[str]:
    names = {name for each in given for name in each.split(",")}
    if unknown := names - {*SCENARIOS, *GROUPS}:
        known = ", ".join([*GROUPS, *SCENARIOS])
        raise click.BadParameter(f"{', '.join(unknown)}: choose from {known}")
    return {member for name in names for member in GROUPS.get(name, [name])}


@click.command(
    context_settings={"show_default": True},
    epilog=f"Scenarios: {', '.join(SCENARIOS)}. `rivals` means those up to {RIVALS[-1]}. "
    f"`formats` means {', '.join(GROUPS['formats'])}. "
    f"`order` means {', '.join(GROUPS['order'])}.",
)
@click.option("--records", type=click.IntRange(10_000), default=2_000_000, help="In a backlog.")
@click.option("--rounds", type=click.IntRange(1), default=5, help="Of the rivals.")
@click.option("--extra-rounds", type=click.IntRange(1), default=5, help="Of the other scenarios.")
@click.option(
    "--seconds", type=click.FloatRange(0.5), default=8, help="The longest that one run is timed."
)
@click.option(
    "--minutes", type=click.FloatRange(1), help="Repeat no scenario that would end after this long."
)
@click.option("--only", multiple=True, callback=_names, metavar="NAME,...", help="Run just these.")
@click.option("--skip", multiple=True, callback=_names, metavar="NAME,...", help="Leave these out.")
@click.option("--keep", is_flag=True, help="Keep the saved results of the scenarios not run now.")
@click.option("--report", is_flag=True, help="Only print the saved results.")
@click.option(
    "--results",
    "file",
    type=click.Path(dir_okay=False, path_type=Path),
    default=PROJECT / "build/benchmark.json",
    show_default="build/benchmark.json",
    help="Rewritten after every run.",
)
def main(records, rounds, extra_rounds, seconds, minutes, only, skip, keep, report, file) -> None:
    """Measure the relay and its rivals on one broker, and print the tables in Markdown.

    Starts its own Kafka and registry unless KAFKA_BOOTSTRAP_SERVERS and SCHEMA_REGISTRY_URL name
    some. Exits with 1 when a contender crashes, stalls or reaches a wrong verdict.
    """
    results = Results(file)
    if not report:
        names = [name for name in SCENARIOS if name in (only or SCENARIOS) and name not in skip]
        if "alerts" in names and not data.ALERT.exists():
            click.echo("alerts: skipped, since ../shared/public/ztf is absent", err=True)
            names.remove("alerts")
        setting = _setting(records)
        results.drop(names if keep and results.setting == setting else list(SCENARIOS))
        results.setting = setting
        deadline = time.monotonic() + 60 * (minutes or math.inf)
        took: dict[str, float] = {}
        with ExitStack() as stack, suppress(KeyboardInterrupt):
            stage = _open_stage(stack, records)
            for number in range(max(rounds, extra_rounds)):
                for name in names:
                    wanted = rounds if name in RIVALS else extra_rounds
                    started = time.monotonic()
                    in_time = name not in took or started + took[name] <= deadline
                    if in_time and number < (1 if SCENARIOS[name].once else wanted):
                        _run(stage, name, seconds, results)
                        took[name] = time.monotonic() - started
    click.echo(markdown(results))
    raise SystemExit(1 if results.failures else 0)


def _open_stage(stack: ExitStack, records: int) -> Stage:
    run = stack.enter_context(closing(services.Run()))
    try:
        bootstrap, registry = services.kafka(run.folder), services.registry(run.folder)
    except Missing as missing:
        raise click.UsageError(str(missing)) from None
    # An order takes about 100 bytes on disk, and the long backlog is stored twice.
    if shutil.disk_usage(run.folder).free < records * 6000:
        click.echo(f"warning: a full run needs {records * 6000 / 1e9:.0f} GB of disk", err=True)
    return stack.enter_context(closing(Stage(bootstrap, registry, run.folder, records)))


def _run(stage: Stage, name: str, seconds: float, results: Results) -> None:
    if name in results.failures or (name in results.skipped and name not in results.rounds):
        return
    started = time.monotonic()
    try:
        figures = SCENARIOS[name].measure(stage, seconds, name not in results.rounds)
    except (Missing, TooShort) as reason:
        results.skipped[name] = str(reason)
        outcome = f"skipped: {reason}"
    except Failed as failure:
        results.failures[name] = outcome = str(failure)
    except Exception:  # one broken scenario must not cost the others their turn
        results.failures[name] = outcome = traceback.format_exc()
    else:
        results.add(name, figures)
        outcome = ", ".join(f"{figure} {value:,.2f}" for figure, value in figures.items())
    results.save()
    click.echo(f"{name} ({time.monotonic() - started:.0f} s): {outcome}", err=True)


def _setting(records: int) -> str:
    parts = [f"{records:,} records", f"{os.cpu_count()} cores ({platform.machine()})"]
    parts += [
        f"Python {platform.python_version()}",
        f"confluent-kafka {confluent_kafka.__version__}",
    ]
    with suppress(Missing):
        parts.append(f"Java {newest_java()[0]}")
    return ", ".join(parts) + "."


if __name__ == "__main__":
    main()
