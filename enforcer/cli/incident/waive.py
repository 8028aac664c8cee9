"""`enforcer waive`: lets one rule's violations through, as warnings, until a set day."""

from datetime import date, datetime
from pathlib import Path

import click

from enforcer import clock
from enforcer.contract.catalog import survey_catalog
from enforcer.contract.files.editing import append_item, save, set_value
from enforcer.contract.files.text import read_text
from enforcer.contract.loading import load_contract, load_text
from enforcer.contract.rule_ids import why_not_waivable
from enforcer.contract.values import format_duration, parse_duration
from enforcer.errors import EnforcerError
from enforcer.text.spelling import suggestion
from enforcer.text.terminal import printable


@click.command()
@click.argument("file", metavar="CONTRACT", type=click.Path(path_type=Path))
@click.argument("rule")
@click.option("--why", required=True, help="The reason, for whoever reads the contract next.")
@click.option(
    "--until",
    metavar="DAY",
    default="7d",
    show_default=True,
    help="The last day, in UTC: a date such as 2027-01-15, or a time from now such as 3d.",
)
@click.option("--by", metavar="TEAM", help="The team that grants it (the contract's owner).")
def command(file: Path, rule: str, why: str, until: str, by: str | None) -> None:
    """Turn a rule's violations into warnings until a set day.

    Adds a waiver to the CONTRACT file, or renews the one that RULE has, and keeps the file's
    comments. A waiver needs no new version, except one of key.exposes.

    \b
      enforcer waive contracts/orders/contract.yaml currency:in --until 14d --why "CHF pilot"
    """
    contract = load_contract(file)
    if refusal := why_not_waivable(contract.spec, rule):
        raise EnforcerError(printable(refusal))
    if not why.strip():
        raise EnforcerError("--why is empty; say why the rule is waived")
    catalog, _ = survey_catalog([file])
    team = by or contract.spec.owner
    if catalog.teams and team not in catalog.teams:
        raise EnforcerError(f"teams.yaml has no team {team!r}{suggestion(team, catalog.teams)}")
    now = clock.now()
    last_day, latest = _last_day(until, now), (now + catalog.policy.max_waiver).date()
    if last_day < now.date():
        raise EnforcerError(f"{last_day} has passed; it is {now.date()} in UTC")
    if last_day > latest:
        limit = format_duration(catalog.policy.max_waiver)
        raise EnforcerError(f"the policy's max_waiver is {limit}, so end it by {latest}")

    terms = {"until": last_day, "by": team, "why": why.strip()}
    earlier = [index for index, given in enumerate(contract.spec.waivers) if given.rule == rule]
    text = read_text(file)
    if contract.source.origin_of("waivers"):
        # A list of its own replaces the inherited one, whose waivers must go on holding.
        for inherited in contract.document["waivers"]:
            text = append_item(text, "waivers", inherited)
    for index in earlier:
        for key, value in terms.items():
            text = set_value(text, ("waivers", index, key), value)
    if not earlier:
        text = append_item(text, "waivers", {"rule": rule, **terms})
    load_text(text, file)
    save(file, text)
    click.echo(f"{file}: {rule} is waived until the end of {last_day}, UTC.")
    if rule == "key.exposes":
        click.echo(
            "That publishes masked values, so relays refuse it without a major bump and the "
            f"consumers' approval. `enforcer diff {file} --against live` says what it lacks."
        )
    else:
        click.echo("It takes effect when this file reaches the relay.")


def _last_day(until: str, now: datetime) -> date:
    try:
        return date.fromisoformat(until) if "-" in until else (now + parse_duration(until)).date()
    except ValueError:
        raise EnforcerError(
            f"--until takes a date such as 2027-01-15 or a duration such as 7d, not {until!r}"
        ) from None
