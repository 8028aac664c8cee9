"""The `service` clause: what a contract promises of its traffic as a whole."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from enforcer.contract.values import Clause, Count, Name, Number, Percent, Share, Text, Window


class Freshness(Clause):
    field: Text | None = Field(default=None, description="The timestamp of the event itself.")
    within: Window | None = Field(
        default=None, description="The most delay between it and publishing."
    )
    max_silence: Window | None = Field(
        default=None, description="The longest time without a record."
    )

    @model_validator(mode="after")
    def _promises_something(self) -> Self:
        if self.within is None and (self.field is not None or self.max_silence is None):
            raise ValueError("give within, or max_silence alone")
        return self


class Volume(Clause):
    min: Percent | None = None
    max: Percent | None = None
    of: Literal["same_hour_last_4_weeks"] = "same_hour_last_4_weeks"
    min_per_hour: Count | None = None

    @model_validator(mode="after")
    def _promises_something(self) -> Self:
        if self.min is None and self.max is None and self.min_per_hour is None:
            raise ValueError("give min, max or min_per_hour")
        return self


class Invariant(Clause):
    mean: Text | None = Field(default=None, description="The field whose mean is bounded.")
    sum: Text | None = Field(default=None, description="The field whose sum is bounded.")
    window: Window
    min: Number | None = None
    max: Number | None = None

    @property
    def path(self) -> str:
        return self.mean or self.sum or ""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.mean is None) == (self.sum is None):
            raise ValueError("give exactly one of mean and sum")
        if self.min is None and self.max is None:
            raise ValueError("give min or max")
        return self


class Breaker(Clause):
    violations: Share = Field(description="Halts a partition beyond this share of bad records.")
    window: Window = Field(default_factory=lambda: timedelta(minutes=5))
    min_records: Annotated[int, Field(ge=1)] = 100


class Service(Clause):
    freshness: Freshness | None = None
    volume: Volume | None = None
    null_rate: dict[str, Share] = Field(
        default={}, description="The most nulls that a field may have."
    )
    distribution: list[Text] = Field(default=[], description="Fields to watch for drift.")
    invariants: dict[Name, Invariant] = Field(default={})
    breaker: Breaker | None = None
