"""The resolver, over a source that is not Confluent's."""

from enforcer.registry import resolver
from enforcer.registry.resolver import Resolver
from enforcer.registry.schemas import Stored


class Source:
    def __init__(self, schemas):
        self.schemas, self.asked = schemas, []

    def schema_by_id(self, ref, _subject):
        self.asked.append(ref)
        return Stored(**self.schemas[ref]) if ref in self.schemas else None

    def referenced_schema(self, reference):
        return self.schema_by_id(reference.subject, None)


def imports(**subjects):
    return [{"name": f"{n}.proto", "subject": s, "version": 1} for n, s in subjects.items()]


def test_any_type_of_schema_gets_its_references_under_each_name():
    references = imports(line="line", cash="money")
    source = Source(
        {
            2**40: {"schema": "order", "schemaType": "PROTOBUF", "references": references},
            "line": {"schema": "a line", "references": imports(money="money")},
            "money": {"schema": "some money"},
        }
    )
    schema = Resolver(source).fetch(2**40)
    assert (schema.id, schema.kind) == (2**40, "PROTOBUF")
    assert schema.dependencies == (
        ("money.proto", "some money"),
        ("line.proto", "a line"),
        ("cash.proto", "some money"),
    )
    assert source.asked == [2**40, "line", "money"]


def test_the_cache_is_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(resolver, "CACHE_BYTES", 2 * (100 + resolver.ENTRY_BYTES))
    source = Source({name: {"schema": "x" * 100} for name in "abc"} | {"H": {"schema": "x" * 9000}})
    fetch = Resolver(source).fetch
    assert all(fetch(name) for name in "abacHHab")
    assert "".join(source.asked) == "abcHHb"
