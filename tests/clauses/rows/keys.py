"""Keys, tombstones and headers."""

from tests.clauses.columns import REFUSED
from tests.clauses.rows.constraints import FORMATS
from tests.clauses.rows.masks import REDACTED, hashed
from tests.clauses.shapes import BACKTRACKING, STALLING, rec
from tests.clauses.table import FINE, HOUR, NOW, TODAY, Sent, small

KEY = rec("Key", id="string")
# For each constraint: its value, a header that passes and one that fails.
HEADERS = {
    "min": (5, "5", "4.5"),
    "max": (5, "5", "6"),
    "greater_than": (5, "6", "5"),
    "less_than": (5, "4", "5"),
    "in": (["a"], "a", "b"),
    "not_in": ([True], "false", "true"),
    "pattern": ("^a", "ab", "ba"),
    "min_length": (2, "ab", "é"),
    "max_length": (1, "é", "ab"),
    "max_age": ("1h", NOW.isoformat(), (NOW - 2 * HOUR).isoformat()),
    "max_future": ("1h", NOW.isoformat(), (NOW + 2 * HOUR).isoformat()),
}
HEADERS = {name: (name, *rest) for name, rest in HEADERS.items()}
HEADERS |= {name: ("format", name, *texts) for name, texts in FORMATS.items()}
GOOD_HEADERS = {name: good for name, (*_, good, _) in HEADERS.items()} | {"required": "x"}
CLAUSES = {name: {constraint: bound} for name, (constraint, bound, *_) in HEADERS.items()}
CLAUSES["required"] = {"required": True}


def bad_headers(value):
    return Sent(
        value,
        tuple(f"headers.{name}:{one} at headers.{name}" for name, [one] in CLAUSES.items()),
        headers={name: bad for name, (*_, bad) in HEADERS.items()},
        set_header=tuple(f"{name}='{good}'" for name, good in GOOD_HEADERS.items()),
    )


def key_with_schema(format):
    return small(
        f"key-{format}",
        {"key": {"equals": "id"}},
        [
            Sent(FINE, key={"id": "o-1"}),
            Sent(None, key={"id": "o-2"}),
            Sent(FINE, ("key.equals at id",), key={"id": "o"}, set=("id='o'",), mended={"id": "o"}),
            Sent(FINE, ("key.format",), key=b"\xff"),
        ],
        key=KEY,
        key_format=format,
        refused={wire: words for (name, wire), words in REFUSED.items() if name == format},
    )


def stalling_key(action):
    """The check was not made, so the platform answers for it, whatever the contract's action."""
    waiver = {"rule": "key.format", "until": str(TODAY), "by": "team-a", "why": "old keys"}
    unchecked = {"breaks": ("json.unchecked",), "key": {"id": STALLING}, "advice": "Simplify"}
    return small(
        f"key-pattern-out-of-steps-{action}",
        {"on_violation": action, "waivers": [waiver]},
        [Sent(FINE, key={"id": "ab"}), Sent(FINE, **unchecked), Sent(None, **unchecked)],
        key=rec("Key", id=BACKTRACKING),
        key_format="json",
        refused={"single_object": REFUSED["json", "single_object"]},
    )


def numeric_key(format, width, path):
    return small(
        f"key-{format}",
        {"key": {"format": format, "equals": path}},
        [
            Sent(FINE, key=(5).to_bytes(width)),
            Sent(FINE, (f"key.equals at {path}",), key=(6).to_bytes(width)),
            Sent(FINE, ("key.format",), key=b"5"),
        ],
    )


ROWS = [
    small(
        "key-string",
        {"key": {"format": "string", "equals": "id"}, "tombstones": "forward"},
        [
            Sent(FINE, key=b"o-1"),
            Sent(None),
            Sent(FINE, ("key.equals at id",), key=b"o", set=("id=key()",), mended={"id": "o"}),
            Sent(FINE, ("key.format",), key=b"\xff"),
            Sent(FINE, ("key.missing",), key=None),
        ],
    ),
    small(
        "key-any",
        {"key": {"format": "any", "equals": "status"}},
        [Sent(FINE, key=b"PAID"), Sent(FINE, ("key.equals at status",), key=b"1")],
    ),
    numeric_key("int", 4, "count"),
    numeric_key("long", 8, "cents"),
    *map(key_with_schema, ("avro", "json", "protobuf")),
    *map(stalling_key, ("warn", "halt")),
    small(
        "tombstones-quarantine",
        {"tombstones": "quarantine"},
        [Sent(FINE), Sent(None, ("wire.tombstone",))],
    ),
    small(
        "rules-on-key-and-header",
        {
            "rules": {
                "keyed": {"check": "key() == id"},
                "traced": {"check": "header('trace') != null"},
            }
        },
        [
            Sent(FINE, key=b"o-1", headers={"trace": "t"}),
            Sent(
                FINE,
                ("keyed at id", "traced"),
                set=("id=key()",),
                set_header=("trace=email",),
                mended={"id": "k"},
            ),
            Sent(None, ("traced",), set_header=("trace='t'",)),
        ],
    ),
    small(
        "headers",
        {"headers": CLAUSES},
        [Sent(FINE, headers=GOOD_HEADERS), bad_headers(FINE), bad_headers(None)],
    ),
    small(
        "headers-masked",
        {
            "headers": {
                "who": {"mask": "hash"},
                "where": {"mask": "redact"},
                "token": {"mask": "remove"},
                "age": {"pii": True, "min": 18, "action": "warn"},
                "stop": {"in": ["no"], "action": "halt"},
                "hold": {"in": ["no"], "action": "quarantine"},
            }
        },
        [
            Sent(
                FINE,
                ("headers.age:min at headers.age",),
                "warn",
                headers={"who": "annie", "where": "Oslo", "token": "t0ken", "age": "17"},
                publishes_headers={"who": hashed("annie"), "where": REDACTED, "age": "17"},
            ),
            Sent(FINE, ("headers.stop:in at headers.stop",), "halt", headers={"stop": "yes"}),
            Sent(FINE, ("headers.hold:in at headers.hold",), headers={"hold": "yes"}),
            Sent(FINE, ("key.exposes at headers.who",), key=b"annie", headers={"who": "annie"}),
        ],
    ),
]
