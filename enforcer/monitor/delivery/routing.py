"""Which channels of which teams hear of a change."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from enforcer.contract.teams import Team
from enforcer.journal.ledger import ChannelKind, Role
from enforcer.monitor.breaches.directory import Directory
from enforcer.monitor.breaches.lifecycle import BreachChange


@dataclass(frozen=True)
class Destination:
    """As written in `teams.yaml`: `${NAME}` is read from the environment only when sending."""

    kind: ChannelKind
    url: str = field(repr=False)
    secret: str | None = field(default=None, repr=False)
    project: str = ""


def channels_of(team: Team | None, kind: ChannelKind) -> list[Destination]:
    if team is None:
        return []
    if kind == "jira":
        tickets = team.tickets
        return [Destination(kind, tickets.jira, tickets.token, tickets.project)] if tickets else []
    return [
        Destination(kind, url, one.secret) for one in team.notify if (url := getattr(one, kind))
    ]


def recipients(
    change: BreachChange, directory: Directory
) -> Iterator[tuple[str, Role, ChannelKind, int]]:
    """Each team and role, with the kind of channel and its number among those of its kind."""
    told: set[tuple[ChannelKind, str]] = set()
    for team, role in _audience(change, directory):
        for kind in _kinds(change, role):
            for nth, channel in enumerate(channels_of(directory.teams.get(team), kind)):
                # A shared Alertmanager routes by the `team` label, so each team that must act
                # needs an alert of its own there. A copy is a label on the owner's.
                if (kind, channel.url) not in told or (kind == "alertmanager" and role != "copy"):
                    told.add((kind, channel.url))
                    yield team, role, kind, nth


def _audience(change: BreachChange, directory: Directory) -> list[tuple[str, Role]]:
    breach = change.breach
    roles: dict[str, Role] = {breach.team: "owner"}
    if breach.kind == "sunset":
        for team in directory.consumer_teams(breach.contract):
            roles.setdefault(team, "consumer")
    if breach.escalated_to:
        roles.setdefault(breach.escalated_to, "escalation")
    for team in breach.copied:
        roles.setdefault(team, "copy")
    return list(roles.items())


def _kinds(change: BreachChange, role: Role) -> tuple[ChannelKind, ...]:
    # A team that is only copied hears of a new owner once, but its old alert must end.
    if change.what == "firing" or (change.what == "transferred" and role == "copy"):
        return ("alertmanager",)
    if role == "owner" and change.breach.due is not None:
        return ("alertmanager", "slack", "webhook", "jira")
    return ("alertmanager", "slack", "webhook")
