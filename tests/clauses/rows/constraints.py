"""Each constraint on each type that it fits, rules, and what decides a violation's action."""

from dataclasses import replace
from decimal import Decimal

from tests.clauses.table import DAY, FINE, GOOD, HOUR, NOW, TODAY, Row, Sent, order, small

# Connect names its dates, but in any other JSON a date is a string.
PLAIN_JSON = "json-confluent, json-apicurio, json-apicurio3, json-glue, json-bare"
NUMBERS = {"count": int, "cents": int, "ratio": float, "rate": float, "total": Decimal}


def constraint(name, cases, **more):
    """`cases` has, for each field, the constraint's value, a bad value, and CEL for GOOD's."""
    fields = {path: {name: bound} for path, (bound, _, _) in cases.items()}
    bad = Sent(
        order(**{path: value for path, (_, value, _) in cases.items()}),
        tuple(f"{path}:{name} at {path}" for path in cases),
        set=tuple(f"{path}={cel}" for path, (_, _, cel) in cases.items()),
        mended={path: GOOD[path] for path in cases},
    )
    return Row(name, {"fields": fields}, [Sent(GOOD), bad], **more)


def numbers(bound, bad):
    """Every number in GOOD is 5."""
    return {path: (bound, kind(bad), f"this + {kind(5 - bad)}") for path, kind in NUMBERS.items()}


def listed(name, text, symbol, flag, number):
    words = {"id": ([text], "o-2", "'o-1'"), "status": ([symbol], "SENT", "'PAID'")}
    return constraint(name, words | {"paid": ([flag], False, "!this")} | numbers([number], 4))


def lengths(name, bounds, text, lines, tags):
    lines_cel = "[{'sku': 'a-1', 'qty': 5}, {'sku': 'b-2', 'qty': 5}]"
    cases = {
        "id": (bounds[0], text, "'o-1'"),
        "lines": (bounds[1], lines, lines_cel),
        "tags": (bounds[1], tags, "{'via': 'web', 'app': 'ios'}"),
    }
    return constraint(name, cases)


def moments(name, sign):
    back = "-" if sign > 0 else "+"
    yield constraint(name, {"at": ("1h", NOW + sign * 2 * HOUR, f"this {back} duration('2h')")})
    days = {"day": ("1h", TODAY + sign * DAY, f"this {back} duration('24h')")}
    refused = {PLAIN_JSON: "needs a timestamp or a date, but day is string"}
    yield replace(constraint(name, days, refused=refused), name=f"{name}-of-a-date")


FORMATS = {
    "email": ("ann@example.com", "ann"),
    "uuid": ("123e4567-e89b-12d3-a456-426614174000", "123e4567"),
    "uri": ("https://example.com/a", "/a"),
    "hostname": ("example.com", "example..com"),
    "ipv4": ("192.0.2.1", "192.0.2"),
    "ipv6": ("2001:db8::1", "2001:db8:1"),
    "date": ("2026-02-28", "2026-02-29"),
    "date-time": ("2026-02-28T10:00:00Z", "2026-02-28T10:00:00"),
}
TOO_MANY, TOO_FEW = FINE | {"count": 9}, FINE | {"cents": 1}
LIMITS = {"count": {"max": 5}, "cents": {"min": 5}}
WAIVER = {"by": "team-a", "why": "a migration"}


def formats(*names):
    paths = dict(zip(("id", "note", "address__city", "address__street"), names, strict=True))
    good, bad = (order(**{path: FORMATS[n][at] for path, n in paths.items()}) for at in (0, 1))
    fields = {path.replace("__", "."): {"format": name} for path, name in paths.items()}
    breaks = tuple(f"{path}:format at {path}" for path in fields)
    return Row(f"format-{names[0]}", {"fields": fields}, [Sent(good), Sent(bad, breaks)])


ROWS = [
    constraint("min", numbers(5, 4)),
    constraint("max", numbers(5, 6)),
    constraint("greater_than", numbers(4, 4)),
    constraint("less_than", numbers(6, 6)),
    listed("in", "o-1", "PAID", True, 5),
    listed("not_in", "o-2", "SENT", False, 4),
    constraint("pattern", {"id": ("^o-", "xo-1", "this.substring(1)")}),
    formats(*list(FORMATS)[:4]),
    formats(*list(FORMATS)[4:]),
    lengths("min_length", (3, 2), "éé", GOOD["lines"][:1], {"via": "web"}),
    lengths("max_length", (3, 2), "o-12", GOOD["lines"] * 2, GOOD["tags"] | {"a": "b"}),
    Row(
        "length-of-bytes",
        {"fields": {"blob": {"min_length": 3, "max_length": 3}}},
        [
            # JSON has no bytes. It has a string of base64, whose characters are what is counted.
            Sent(GOOD, instead={"json": ("blob:max_length at blob",)}),
            Sent(order(blob=b""), ("blob:min_length at blob",)),
            Sent(order(blob=b"abcd"), ("blob:max_length at blob",)),
        ],
    ),
    *moments("max_age", -1),
    *moments("max_future", 1),
    Row(
        "required",
        {"fields": {path: {"required": True} for path in ("note", "tip", "address.street")}},
        [
            Sent(GOOD),
            Sent(order(address=None, note="")),
            Sent(
                order(note=None, tip=None, address__street=None),
                (
                    "note:required at note",
                    "tip:required at tip",
                    "address.street:required at address.street",
                ),
                set=("note='n'", "tip=decimal('0.10')", "address.street=address.city"),
                mended={"note": "n", "tip": Decimal("0.10"), "address.street": "Oslo"},
            ),
        ],
    ),
    Row(
        "within-collections",
        {"fields": {"lines.*.qty": {"min": 1}, "tags.*": {"max_length": 3}, "tip": {"min": 1.25}}},
        [
            Sent(GOOD),
            Sent(order(lines=[], tags={}, tip=None)),
            Sent(
                order(lines__1__qty=-5, tags__app="ipad", tip=Decimal("-1.26")),
                (
                    "lines.*.qty:min at lines[1].qty",
                    'tags.*:max_length at tags["app"]',
                    "tip:min at tip",
                ),
                set=("lines.*.qty=this < 0 ? -this : this", "tags.*='web'", "tip=-this"),
                mended={"lines.1.qty": 5, "tags.app": "web", "tip": Decimal("1.26")},
            ),
        ],
    ),
    small(
        "action",
        {
            "fields": {
                "count": {"max": 5, "action": "warn"},
                "cents": {"min": 5, "action": "halt"},
                "id": {"in": ["o-1"], "action": "quarantine"},
            },
            "on_violation": "warn",
        },
        [
            Sent(FINE),
            Sent(TOO_MANY, ("count:max at count",), "warn"),
            Sent(TOO_FEW, ("cents:min at cents",), "halt"),
            Sent(FINE | {"id": "x"}, ("id:in at id",)),
        ],
    ),
    *(
        small(
            f"on_violation-{action}",
            {"fields": LIMITS, "on_violation": action},
            [Sent(FINE), Sent(TOO_MANY, ("count:max at count",), action)],
        )
        for action in ("warn", "halt")
    ),
    small(
        "waivers",
        {
            "fields": LIMITS,
            "on_violation": "quarantine",
            "waivers": [
                {"rule": "count:max", "until": str(TODAY), **WAIVER},
                {"rule": "cents:min", "until": str(TODAY - DAY), **WAIVER},
            ],
        },
        [Sent(TOO_MANY, ("count:max at count",), "warn"), Sent(TOO_FEW, ("cents:min at cents",))],
    ),
    Row(
        "reads",
        {
            "fields": {"lines.*.qty": {"min": 1}},
            "consumers": {
                "all": {"team": "team-b"},
                "ids": {"team": "team-b", "reads": ["id", "lines.*.sku"]},
                "stock": {"team": "team-b", "reads": ["lines"]},
            },
        },
        [
            Sent(GOOD),
            Sent(
                order(lines__0__qty=0),
                ("lines.*.qty:min at lines[0].qty",),
                read_by=("all", "stock"),
            ),
        ],
    ),
    Row(
        "rules",
        {
            "rules": {
                "sums": {"check": "total + tip > decimal('6.2') && count + cents == 10"},
                "reals": {"check": "ratio * rate == 25.0", "message": "a square"},
                "states": {"check": "paid == (status == 'PAID')"},
                "times": {"check": "at >= timestamp('2090-01-02T12:00:00Z')"},
                "parts": {"check": "lines.all(l, l.qty > 0) && tags['via'] == 'web'"},
                "nulls": {"check": "has(note) && address.street != null"},
            }
        },
        [
            Sent(GOOD),
            Sent(
                order(tip=Decimal("1.20"), rate=4.0, status="NEW", at=NOW - HOUR, tags__via="x")
                | {"note": None},
                ("sums", "reals", "states", "times at at", "parts", "nulls"),
            ),
        ],
    ),
    small(
        "rollout",
        {
            "rules": {
                "half": {"check": "count <= 5", "rollout": "50%"},
                "soft": {"check": "cents >= 5", "action": "warn"},
                "grave": {"check": "status != 'NEW'", "action": "halt"},
                "plain": {"check": "id != ''", "action": "quarantine"},
            }
        },
        [
            Sent(FINE),
            Sent(TOO_MANY, ("half at count",), key=b"a", set=("count=5",), mended={"count": 5}),
            Sent(TOO_MANY, ("half at count",), "warn", key=b"b"),
            Sent(TOO_FEW, ("soft at cents",), "warn"),
            Sent(FINE | {"status": "NEW"}, ("grave at status",), "halt"),
            Sent(FINE | {"id": ""}, ("plain at id",)),
        ],
    ),
]
