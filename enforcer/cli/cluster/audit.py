"""`enforcer audit`"""

from dataclasses import asdict
from pathlib import Path

import click

from enforcer.cli.contracts import catalog_given, contract_given
from enforcer.cli.options import TimeParam, with_settings
from enforcer.cli.output import format_option, print_json, progress
from enforcer.cli.topic_patterns import is_pattern, topics_matching
from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.judge.validation import load_checked_contract
from enforcer.kafka.cluster import Cluster
from enforcer.ops.audit import Audit, audit, audited_topic, drops_pii
from enforcer.registry.client import Registry
from enforcer.settings import Settings
from enforcer.text.terminal import printable

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("given", metavar="CONTRACT...", nargs=-1, required=True)
@click.option(
    "--against",
    type=_FILE,
    metavar="PROPOSED",
    help="Show what this contract would reject that CONTRACT lets through.",
)
@click.option("--since", type=TimeParam(), help="Start here: 2h (ago), or an ISO 8601 time.")
@click.option("--limit", type=click.IntRange(min=1), help="Judge only the newest so many records.")
@click.option(
    "--topic",
    "topics",
    multiple=True,
    help="A topic or a pattern; may be repeated. By default ingress, or the published topic "
    "before the cut-over.",
)
@format_option()
@with_settings
def command(
    given: tuple[str, ...],
    against: Path | None,
    since: int | None,
    limit: int | None,
    topics: tuple[str, ...],
    output_format: str,
    settings: Settings,
) -> None:
    """Judge a topic's retained records, and sum up by rule.

    Each CONTRACT is a name, a file or a directory. With one, --topic says what to judge it on; with
    several, it picks among their own topics. Nothing is written and no offset is committed. Exits
    with 1 if a record breaks a rule or repeats a masked value in another field, or, with --against,
    if the proposal newly rejects one.
    """
    cluster = Cluster(settings)
    lone = len(given) == 1 and not Path(given[0]).is_dir()
    if against and not lone:
        raise click.UsageError("--against goes with one contract")
    proposed = None if against is None else load_checked_contract(against)
    if lone:
        current = contract_given(given[0], cluster)
        names = topics_matching(topics, cluster.partition_counts())
        jobs = [(current, topic) for topic in names or [audited_topic(cluster, current)]]
    else:
        jobs = _own_topics(cluster, list(catalog_given(given, cluster).contracts.values()), topics)
    registry, results = Registry.if_configured(settings), list[Audit]()
    for current, topic in jobs:
        with progress("records judged") as show:
            result = audit(
                cluster,
                registry,
                proposed or current,
                topic=topic,
                baseline=current if proposed else None,
                discreet=proposed is not None and drops_pii(current, proposed),
                since_ms=since,
                limit=limit,
                progress=show,
            )
        if output_format != "json":
            gap = [""] * bool(results and (results[-1].rules or result.rules))
            click.echo("\n".join(map(printable, gap + _lines(result))))
        results.append(result)
    if output_format == "json":
        single = lone and len(topics) <= 1 and not any(map(is_pattern, topics))
        print_json(asdict(results[0]) if single else {"audits": list(map(asdict, results))})
    if any(result.rules or result.repeats for result in results):
        click.get_current_context().exit(1)


def _own_topics(
    cluster: Cluster, contracts: list[Contract], given: tuple[str, ...]
) -> list[tuple[Contract, str]]:
    """A name is judged as it is given. A pattern picks contracts, each with its usual topic."""
    owners = {one.spec.topics.ingress: one for one in contracts}
    owners |= {each.spec.topics.published: one for one in contracts for each in one.outputs}
    jobs = []
    for topic in topics_matching(given or ["*"], owners, "contract's topic"):
        if topic not in owners:
            raise EnforcerError(f"none of these contracts has the topic {printable(topic)}")
        jobs.append((owners[topic], topic if topic in given else None))
    return [(one, topic or audited_topic(cluster, one)) for one, topic in dict.fromkeys(jobs)]


def _lines(result: Audit) -> list[str]:
    subject = f"{result.contract} {result.version} on {result.topic}"
    if not result.records:
        return [f"{subject}: no records to judge. Check --since and --topic."]
    conforming = result.records - result.warned - result.rejected
    lines = [
        f"{subject}: {result.records:,} judged, {conforming:,} conforming, "
        f"{result.warned:,} with warnings, {result.rejected:,} rejected"
    ]
    if result.baseline is not None:
        lines.append(
            f"Compared with {result.baseline}: {result.newly_rejected:,} newly rejected, "
            f"{result.newly_passed:,} no longer rejected"
        )
    for found in result.rules:
        share = found.records / result.records
        percent = f"{share:.2%}" if share >= 0.0001 else "under 0.01%"
        readers = f"; read by {', '.join(found.read_by)}" if found.read_by else ""
        lines += ["", f"{found.rule}: {found.records:,} ({percent}), {found.action}{readers}"]
        lines += (
            f"  partition {example.partition} offset {example.offset}: "
            f"{example.path + ': ' if example.path else ''}"
            f"expected {example.expected}, observed {example.observed}"
            for example in found.examples
        )
    for repeat in result.repeats:
        lines += ["", f"mask.repeated: {repeat.spoken(result.records)}"]
    if result.unsearched:
        lines += ["", f"Too large to search for masked values: {result.unsearched:,} records"]
    if result.unchecked:
        lines += ["", f"Not checked, since only the relay can: {', '.join(result.unchecked)}"]
    return lines
