"""What a row of the table is made of, and the schema that most rows share."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from tests.clauses.shapes import List, Map, Maybe, Rec, changed, rec

NOW = datetime(2090, 1, 2, 12, tzinfo=UTC)  # so far ahead that a waiver's last day has not passed
TODAY = NOW.date()
MASK_KEY = b"the mask key"
HOUR, DAY = timedelta(hours=1), timedelta(days=1)

LINE = rec("Line", sku="string", qty="int")
ADDRESS = rec("Address", city="string", street=Maybe("string"))
ORDER = rec(
    "Order",
    id="string",
    blob="bytes",
    paid="boolean",
    status="enum",
    at="timestamp",
    day="date",
    count="int",
    cents="long",
    ratio="float",
    rate="double",
    total="decimal",
    note=Maybe("string"),
    tip=Maybe("decimal"),
    email="string",
    lines=List(LINE),
    tags=Map("string"),
    address=Maybe(ADDRESS),
)
GOOD = {
    "id": "o-1",
    "blob": b"abc",
    "paid": True,
    "status": "PAID",
    "at": NOW,
    "day": TODAY,
    "count": 5,
    "cents": 5,
    "ratio": 5.0,
    "rate": 5.0,
    "total": Decimal("5.00"),
    "note": "rush",
    "tip": Decimal("1.25"),
    "email": "ann@example.com",
    "lines": [{"sku": "a-1", "qty": 5}, {"sku": "b-2", "qty": 5}],
    "tags": {"via": "web", "app": "ios"},
    "address": {"city": "Oslo", "street": "Storgata 1"},
}
# For the rows that are not about types. A smaller schema takes less time to compile.
SMALL = rec("Order", id="string", status="enum", count="int", cents="long", email="string")
FINE = {name: GOOD[name] for name, _ in SMALL.fields}


def order(**changes):
    """Two underscores stand for the dot in a path."""
    return changed(GOOD, {path.replace("__", "."): new for path, new in changes.items()})


@dataclass(frozen=True)
class Sent:
    """One record, and all that must come of it. Changes to a value are by path."""

    value: object
    breaks: tuple[str, ...] = ()  # each is "RULE at PATH", or the rule alone where it has no path
    action: str = ""  # by default, quarantine if it breaks anything
    key: object = b"k"
    headers: dict = field(default_factory=dict)
    type: Rec | None = None  # the writer's; by default, the contract's first
    union: bool = False  # whether the writer's schema is all of the event types, or this one alone
    ambiguous: bool = False  # as plain JSON it fits several types, so `check_record` can't tell
    publishes: dict = field(default_factory=dict)  # what the masks change
    publishes_headers: dict | None = None
    withheld: tuple[str, ...] = ()  # the paths that `dlq show` hides
    read_by: tuple[str, ...] | None = None
    set: tuple[str, ...] = ()  # each is a `--set`
    set_header: tuple[str, ...] = ()
    reencode: bool = False
    mended: dict = field(default_factory=dict)  # what those change
    advice: str = ""  # a part of what `dlq show` advises
    # By columns: what it breaks there instead, as their records can't say what the row is about.
    instead: dict = field(default_factory=dict)
    # By columns: the attributes above that differ there. Each use says why.
    differs: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Row:
    name: str
    clauses: dict
    records: list[Sent]
    types: tuple[Rec, ...] = (ORDER,)
    history: tuple[Rec, ...] = ()
    key: Rec | None = None
    key_format: str = ""  # by default, the value's
    embedded: dict = field(default_factory=dict)  # the schemas that `embeds` names, by file
    measures: dict = field(default_factory=dict)  # the sums that its records give, for `service`
    refused: dict = field(default_factory=dict)  # the words of the refusal at load, by columns

    def __str__(self):
        return self.name


def small(*parts, **more) -> Row:
    return Row(*parts, types=(SMALL,), **more)
