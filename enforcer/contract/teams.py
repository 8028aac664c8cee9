"""A team's entry in teams.yaml."""

from typing import Self

from pydantic import Field, model_validator

from enforcer.contract.values import Clause, Name, Text


class Channel(Clause):
    """One place to notify. `${NAME}` is left as written, and read when the channel is used."""

    slack: Text | None = None
    alertmanager: Text | None = None
    webhook: Text | None = None
    secret: Text | None = None

    @model_validator(mode="after")
    def _is_one_channel(self) -> Self:
        if [self.slack, self.alertmanager, self.webhook].count(None) != 2:
            raise ValueError("give exactly one of slack, alertmanager and webhook")
        if self.secret is not None and self.webhook is None:
            raise ValueError("only a webhook takes a secret")
        return self


class Tickets(Clause):
    jira: Text
    project: Text
    token: Text | None = None


class Team(Clause):
    notify: list[Channel] = Field(default=[])
    tickets: Tickets | None = None
    escalate_to: Name | None = None
    reviewers: Text | None = None
    platform: bool = False
