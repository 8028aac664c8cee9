"""Google's CEL conformance cases: each gives the right answer or is refused at load time."""

import ast
import math
import re
from collections import Counter

from enforcer.rules.cel import CompiledRule, EvaluationError, RuleError
from enforcer.rules.cel.compiler import Compiler
from enforcer.rules.cel.syntax import parse
from enforcer.rules.cel.values import Kind, UInt
from enforcer.schema.model import Field, Primitive, Record

TOKEN = re.compile(r"""#.*|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\[[\w./]+\]|[\w.+-]+|[{}])""")
PROTOBUF = re.compile(r"TestAllTypes|google\.protobuf\.\w+\{")
AVRO_TYPES = {
    "bool_value": "boolean",
    "int64_value": "long",
    "double_value": "double",
    "string_value": "string",
    "bytes_value": "bytes",
    "null_value": "null",
}


def read_message(tokens):
    """Protobuf's text format, as {field: [values]}. Adjacent strings are one string."""
    message = {}
    while tokens and (name := tokens.pop()) != "}":
        value = tokens.pop()
        if value == "{":
            value = read_message(tokens)
        elif value[0] in "'\"":
            value = unquote(value)
            while tokens[-1][0] in "'\"":
                value += unquote(tokens.pop())
        message.setdefault(name, []).append(value)
    return message


def unquote(token):
    def piece(match):
        text = ast.literal_eval(f"'{match[0]}'")
        return text.encode("utf-8" if match[0][1] in "uU" else "latin-1").decode("latin-1")

    body = token[1:-1].encode().decode("latin-1")
    escape = r"\\(?:[0-7]{1,3}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)"
    return re.sub(escape, piece, body).encode("latin-1")


def value_of(message):
    ((kind, (value,)),) = message.items()
    if kind == "list_value":
        return [value_of(item) for item in value.get("values", [])]
    if kind == "map_value":
        return {value_of(e["key"][0]): value_of(e["value"][0]) for e in value.get("entries", [])}
    return {
        "null_value": lambda _: None,
        "bool_value": lambda text: text == "true",
        "int64_value": int,
        "uint64_value": UInt,
        "double_value": float,
        "string_value": bytes.decode,
        "bytes_value": bytes,
        "type_value": lambda name: Kind(name.decode().rpartition(".")[2].lower()),
    }[kind](value)


def same(actual, expected):
    if type(actual) is not type(expected):
        return False
    if isinstance(actual, list):
        return len(actual) == len(expected) and all(map(same, actual, expected))
    if isinstance(actual, dict):
        return same(list(actual.items()), list(expected.items()))
    if isinstance(actual, tuple):
        return same(list(actual), list(expected))
    return actual == expected or (
        isinstance(actual, float) and math.isnan(actual) and math.isnan(expected)
    )


def compile_expression(text, schema):
    """Like `compile_rule`, for an expression of any type."""
    compiler = Compiler(schema)
    return CompiledRule(compiler, compiler.build.converted(compiler.term(parse(text))).code)


def outcome(case):
    text = case["expr"][0].decode()
    bound = {b["key"][0].decode(): b["value"][0]["value"][0] for b in case.get("bindings", [])}
    typed = {name: AVRO_TYPES.get(next(iter(value))) for name, value in bound.items()}
    fields = [Field(name, Primitive(type_)) for name, type_ in typed.items() if type_]
    try:
        rule = compile_expression(text, Record("Bindings", fields))
    except RuleError:
        if PROTOBUF.search(text):
            return "refused: protobuf"
        if not all(typed.values()):
            return "refused: a variable that Avro can't hold"
        if "disable_check" in case:
            return "refused: ill-typed"
        return f"wrongly refused: {text}"
    try:
        actual = rule.evaluate(*(value_of(bound[name]) for name in rule.inputs), None)
    except EvaluationError:
        return "right" if "eval_error" in case else f"wrongly failed: {text}"
    if "eval_error" in case:
        return f"wrongly succeeded: {text}"
    expected = value_of(case["value"][0]) if "value" in case else True
    return "right" if same(actual, expected) else f"wrong: {text}"


def test_every_case_is_right_or_refused_for_a_documented_reason(public):
    outcomes = Counter()
    for file in (public / "cel").glob("*.textproto"):
        tokens = [token for token in TOKEN.findall(file.read_text("utf-8")) if token]
        for section in read_message(tokens[::-1])["section"]:
            outcomes.update(map(outcome, section.get("test", [])))
    assert dict(outcomes) == {
        "right": 782,
        "refused: ill-typed": 36,
        "refused: protobuf": 72,
        "refused: a variable that Avro can't hold": 4,
    }
