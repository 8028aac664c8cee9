import random
from datetime import UTC, datetime, timedelta

import pytest

from enforcer.formats.avro.parse import parse_schema
from enforcer.rules.cel import EvaluationError, RuleError, compile_rule
from tests.support import orders

NOON = 1_714_564_800_000  # 2024-05-01T12:00:00Z, a Wednesday
ROUNDS = 2000


def logical(base, name, **more):
    return {"type": base, "logicalType": name, **more}


def record(name, **fields):
    listed = [{"name": field, "type": type_} for field, type_ in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def shop():
    extra = record(
        "Extra",
        seen_at=logical("long", "timestamp-micros"),
        day=logical("int", "date"),
        opens=logical("int", "time-millis"),
        captured={"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"},
        rate=logical("bytes", "decimal", precision=9, scale=4),
        prices={"type": "array", "items": logical("bytes", "decimal", precision=9, scale=2)},
        billing=["null", "Address"],
        gift=["null", "boolean"],
        either=["null", "string", logical("long", "timestamp-millis"), "Address"],
        tree=record("Tree", weight="int", children={"type": "array", "items": "Tree"}),
        type="string",
    )
    document = orders.schema()
    document["fields"] += extra["fields"]
    return parse_schema(document)


SHOP = shop()
LYON = {"street": "1 Mill Road", "city": "Lyon", "country": "FR"}
STORED = {
    "order_id": "o-1",
    "customer_id": None,
    "email": "ann@example.com",
    "status": "PAID",
    "currency": "EUR",
    "total": 1999,
    "discount_pct": 12.5,
    "placed_at": NOON,
    "shipped_at": None,
    "address": LYON,
    "lines": [
        {"sku": "A", "quantity": 2, "unit_cents": 500},
        {"sku": "B", "quantity": 1, "unit_cents": 999},
    ],
    "tags": {"channel": "web"},
    "seen_at": NOON * 1000 + 1,
    "day": NOON // 86_400_000,
    "opens": 9 * 3_600_000,
    "captured": NOON * 1000,
    "rate": 199_900,
    "prices": [10, 20],
    "billing": None,
    "gift": None,
    "either": (2, NOON),
    "tree": {"weight": 1, "children": [{"weight": 2, "children": []}]},
    "type": "retail",
}
CONTEXT = (NOON + 60_000, b"o-1", [("source", b"old"), ("source", b"web"), ("raw", b"\xff")])


def pruned(value, shape):
    """All that the scanner has to hand over, and no more."""
    wanted = shape.parts
    if wanted is None or value is None or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [pruned(item, wanted["*"]) if wanted else None for item in value]
    if value is STORED["tags"]:
        return {key: item if wanted else None for key, item in value.items()}
    return {name: pruned(value[name], below) for name, below in wanted.items()}


def evaluate(text, **changes):
    rule = compile_rule(text, SHOP)
    values = map(pruned, ((STORED | changes)[name] for name in rule.inputs), rule.shapes)
    context = CONTEXT if rule.uses_context else None
    return rule.evaluate(*values, context)


@pytest.mark.parametrize(
    "text",
    [
        "shipped_at == null || shipped_at >= placed_at",
        "message.status == 'PAID' && message.address.city == 'Lyon'",
        "status in ['PAID', 'SHIPPED'] && !(currency in ['USD'])",
        "{'PAID': 1, 'PLACED': 2}[status] == 1",
        "type == 'retail' // a field outranks the type of that name",
        "total == 19.99 && total != 19.990000000000001 && total < 19.991 && total > 19",
        "total == 19.98 + 0.01 && -total == -19.99 && total in [5.0, 19.99]",
        "total == rate && total * 3 == 59.97 && total / 2 == 9.995 && total % 1 == 0.99",
        "total * (1.0 - discount_pct / 100.0) == 17.49125",
        "total * 100 == sum(lines.map(l, l.quantity * l.unit_cents))",
        "prices.sum() == 0.3 && sum(prices.filter(p, p > 1)) == 0 && 0.1 in prices",
        "string(total) == '19.99' && int(total) == 19 && double(total) == 19.99",
        "total == decimal('19.99') && (gift == true ? 0 : total) == 19.99",
        "discount_pct < 100 && discount_pct > total - 10",
        "seen_at > placed_at && seen_at - placed_at == duration('1us') && captured == placed_at",
        "placed_at == timestamp('2024-05-01T14:00:00+02:00') && placed_at.getDayOfWeek() == 3",
        "placed_at < timestamp('2024-05-01T12:00:00.0000001Z')",
        "day + opens == timestamp('2024-05-01T09:00:00Z')",
        "now() - placed_at == duration('1m') && placed_at < now()",
        "key() == order_id && header('source') == 'web' && header('none') == null",
        r"bytes(header('raw')) == b'\xff'",
        "!has(customer_id) && !has(message.shipped_at) && has(message.email)",
        "!has(billing.city) && has(address.city) && has(tags.channel) && !has(tags.other)",
        "tags['channel'] == 'web' && tags.channel == 'web' && 'channel' in tags",
        "tags.all(k, tags[k] != '') && size(tags) == 1",
        "lines.all(l, l.quantity > 0) && lines.exists_one(l, l.sku == 'A') && lines.size() == 2",
        "lines.filter(l, l.quantity > 1)[0].sku == 'A' && lines[1].unit_cents == 999",
        "lines.map(l, l.quantity > 1, l.sku) == ['A'] && lines.map(l, l)[1].sku == 'B'",
        "lines.all(a, lines.exists_one(b, a.sku == b.sku))",
        "lines.all(total, total.quantity > 0) && total > 0",
        "tree.children.all(c, c.weight > tree.weight) && tree != tree.children[0]",
        "address != billing && address == address",
        "either == placed_at && either != 'x' && type(either) == timestamp",
        r"email.matches(r'^\w+@') && email.split('@')[1].upperAscii() == 'EXAMPLE.COM'",
        "email.substring(0, email.indexOf('@')) == ' ann '.trim()",
        "shipped_at > placed_at || status == 'PAID'",
        "!(billing.city == 'Lyon' && billing != null)",
        "lines.exists(l, 1 / (l.quantity - 2) == -1 || gift)",
    ],
)
def test_rules_that_hold_and_whose_negation_does_not(text):
    assert evaluate(text) is True
    assert evaluate(f"!({text}\n)") is False


def test_a_union_is_read_by_its_branch():
    assert evaluate("either.city == 'Lyon'", either=(3, LYON))
    assert evaluate("!has(either.city) && size(either) == 2", either=(1, "ab"))
    assert evaluate("either == null", either=None)


def test_nan_fails_every_comparison():
    either_way = "discount_pct >= 0 || discount_pct < total || discount_pct == discount_pct"
    assert evaluate(either_way, discount_pct=float("nan")) is False


@pytest.mark.parametrize(
    ("millis", "text"),
    [
        (2**63 - 1, "292278994-08-17T07:12:55.807Z"),
        (-(2**63), "-292275055-05-16T16:47:04.192Z"),
        (253_402_300_800_000, "10000-01-01T00:00:00Z"),
        (-1, "1969-12-31T23:59:59.999Z"),
    ],
)
def test_timestamps_of_any_year(millis, text):
    year = int(text[: text.index("-", 1)])
    rule = f"string(placed_at) == '{text}' && placed_at.getFullYear() == {year}"
    assert evaluate(f"{rule} && placed_at + duration('1h') > placed_at", placed_at=millis)


def test_calendar_fields_agree_with_datetime():
    chance = random.Random(1)
    for _ in range(50):
        moment = datetime(1, 1, 1, tzinfo=UTC) + timedelta(days=chance.randrange(3_652_000))
        fields = [moment.year, moment.month - 1, moment.day, moment.isoweekday() % 7]
        getters = "day.getFullYear(), day.getMonth(), day.getDate(), day.getDayOfWeek()"
        days = (moment - datetime(1970, 1, 1, tzinfo=UTC)).days
        assert evaluate(f"[{getters}] == {fields}", day=days)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("shipped_at > placed_at", "null"),
        ("billing.city == 'Lyon'", "null"),
        ("string(customer_id) == 'None'", "null"),
        ("size(customer_id) == 0", "null"),
        ("!gift", "null"),
        ("gift || false", "null"),
        ("gift", "null"),
        ("tags[email] == 'x'", "no such key"),
        ("lines[-1].sku == 'B'", "no such index"),
        ("int(email) > 0", "not a whole number"),
        ("timestamp(email) > placed_at", "not written like"),
        ("placed_at.getHours(email) > 0", "time zone"),
        ("total / (total - total) > 0", "zero"),
        ("lines[0].unit_cents * 9223372036854775807 > 0", "overflows"),
        ("either > 'a'", "wrong type"),
        ("sum(dyn(total)) > 0", "wrong type"),
    ],
)
def test_an_evaluation_error_gives_its_reason_and_no_value(text, reason):
    with pytest.raises(EvaluationError, match=reason) as error:
        evaluate(text)
    assert "ann@" not in str(error.value)


@pytest.mark.parametrize(
    ("marked", "reason"),
    [
        ("total > 0 && ^curency == 'EUR'", "no field 'curency'; did you mean currency"),
        ("message.^totl > 0", "did you mean total"),
        ("lines.all(l, l.^qty > 0)", "Line has no field 'qty'"),
        ("has(billing.^town)", "no field 'town'"),
        ("either.^town == 'x'", "no field 'town'"),
        ("lines.^sku == 'A'", "all()"),
        ('status != ^"PAYED"', "no symbol 'PAYED'; it has PLACED, PAID"),
        ("^'paid' == status", "no symbol 'paid'"),
        ("status in ['PAID', ^'SENT']", "no symbol 'SENT'"),
        ("{^'SENT': 1}[status] == 1", "no symbol"),
        ("currency ^== 1", "can't compare string with int"),
        ("currency ^> 1", "to string and int"),
        ("currency ^in [1, 2]", "can't compare"),
        ("'a' ^in currency", "contains"),
        ("placed_at ^> 0", "timestamp("),
        ("discount_pct ^/ 100 < 1.0", "2.0 for 2"),
        ("^total", "must be true or false, not decimal"),
        ("total > 0 && ^email", "true or false"),
        ("lines.all(l, l.^quantity)", "true or false"),
        ("email.^startswith('a')", "did you mean startsWith"),
        ("^sum(lines) > 0", "list of numbers"),
        ("email.matches(^'(?=a)')", "look-ahead"),
        ("email.matches(^currency)", "constant"),
        (r"email.matches('^\d')", "raw string"),
        ("placed_at > ^timestamp('2024-05-01')", "always fails"),
        ("now() - placed_at < ^duration('1d')", "units"),
        ("placed_at.getHours(^'Mars/Olympus') > 0", "time zone"),
        ("^len(lines) > 0", "CEL writes size"),
        ("email.^length > 3", "write size(x)"),
        ("0 < total ^< 10", "for a range"),
        ("now() - placed_at < 5^m", "duration('5m')"),
        ("total ^= 1", "CEL writes =="),
        ("total > 0 ^and true", "CEL writes &&"),
        ("currency == ^\u201cEUR\u201d", "straight quotes"),
        ("gift == ^True", "true, false and null"),
        ("email == ^'open", "never closed"),
        ("total >^", "ends too early"),
        ("^", "empty"),
        ("total > ^9223372036854775808", "out of range"),
        ("email == ^'\\ud800'", "code point"),
        ("^__import__('os') == 1", "no function"),
        ("email.^__class__ == 1", "no field"),
    ],
)
def test_mistakes_are_refused_at_their_spot(marked, reason):
    with pytest.raises(RuleError) as error:
        compile_rule(marked.replace("^", "", 1), SHOP)
    assert reason in error.value.message
    assert error.value.position == marked.index("^")


@pytest.mark.parametrize(
    "text", ["!" * 5000 + "true", "[" * 3000 + "]" * 3000, "1" + "+1" * 100, "true||" * 9000]
)
def test_oversized_rules_are_refused(text):
    with pytest.raises(RuleError, match="at most"):
        compile_rule(text, SHOP)


def test_a_long_chain_is_not_deep():
    assert evaluate(" || ".join(f"shipped_at > timestamp({n})" for n in range(400)) + " || true")


@pytest.mark.parametrize(
    "text",
    [
        "lines.all(a, lines.all(b, lines.all(c, true)))",
        "lines.all(a, lines.all(b, true)) || true",
        "lines.all(a, lines == lines)",
        "lines.exists(a, a.sku in lines.map(b, b.sku) && false)",
        "size([email]" + ".map(s, s + s)" * 50 + ") == 1",
        "[[1]]" + ".map(l, [l, l])" * 50 + " == []",
    ],
)
def test_the_budget_stops_runaway_macros(text):
    with pytest.raises(EvaluationError, match="steps"):
        evaluate(text, lines=STORED["lines"] * 2500)


def test_one_pass_over_a_large_array_fits_the_budget():
    assert evaluate("lines.all(l, l.quantity > 0)", lines=STORED["lines"] * 50_000)


def test_a_decimal_cannot_grow_without_end():
    with pytest.raises(EvaluationError, match="digits"):
        evaluate("[total]" + ".map(d, d * d)" * 40 + " == []")
    with pytest.raises(EvaluationError, match="digits"):
        evaluate("total + 1 > 0", total=1 << 8_000_000)


@pytest.mark.parametrize(
    ("text", "reads"),
    [
        ("shipped_at == null || shipped_at >= placed_at", ("shipped_at", "placed_at")),
        ("billing == null || billing.city != ''", ("billing.city",)),
        ("size(lines) > 0", ("lines",)),
        ("lines.filter(l, l.quantity > 1)[0].sku == ''", ("lines.*.quantity", "lines.*.sku")),
        ("tags.channel == key()", ("tags.*",)),
    ],
)
def test_a_rule_knows_what_it_reads(text, reads):
    assert compile_rule(text, SHOP).reads == reads


def test_message_is_the_record_unless_a_field_is_meant():
    schema = parse_schema(record("Log", message="string", level="int"))
    rule = compile_rule("message == message.message && message.size() == message.level", schema)
    assert rule.evaluate("ab", 2, None)
    bare = compile_rule("message.startsWith('a')", parse_schema("string"))
    assert bare.inputs == ("",)
    assert bare.evaluate("ab", None)


def test_no_name_from_a_rule_reaches_its_code():
    payload = "'); raise SystemExit #"
    rule = compile_rule(f'lines.all(exec, exec.sku != "{payload}")', SHOP)
    assert rule.evaluate(STORED["lines"], None)
    assert not rule.evaluate([{"sku": payload}], None)
    code = rule.evaluate.__code__
    (test,) = (each for each in code.co_consts if isinstance(each, type(code)))
    assert not {"exec", "lines", "sku"} & {*code.co_names, *code.co_varnames, *test.co_varnames}


def test_random_rules_are_refused_or_answer_or_fail_cleanly():
    chance = random.Random(7)
    atoms = [*STORED, "1", "0", "2u", "1.5", "'a'", "b'a'", "null", "true", "[]", "{}", "now()"]
    atoms += ["key()", "duration('1s')", "0.0/0.0", "1e308", "x", "int"]
    signs = ["+", "-", "*", "/", "%", "==", "!=", "<", ">=", "in", "&&", "||"]
    functions = "dyn dyn size int uint double string bytes decimal timestamp type sum has ! -"
    forms = [f"({{}} {sign} {{}})" for sign in signs] + [f"{f}({{}})" for f in functions.split()]
    forms += ["{}[{}]", "[{}, {}]", "{{{}: {}}}", "({} ? {} : {})", "{}.city", "{}.getHours()"]
    forms += ["{}.map(x, {})", "{}.all(x, {})", "{}.filter(x, {})", "{}.contains({})"]

    def expression(depth):
        if not depth or chance.random() < 0.2:
            return chance.choice(atoms)
        return chance.choice(forms).format(*(expression(depth - 1) for _ in range(3)))

    answered = 0
    for _ in range(ROUNDS):
        text = f"dyn({expression(3)}) == dyn({expression(1)})"
        try:
            assert isinstance(evaluate(text), bool), text
            answered += 1
        except (RuleError, EvaluationError):
            pass
    assert answered > ROUNDS // 20
