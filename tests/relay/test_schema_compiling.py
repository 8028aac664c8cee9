"""Where and how often writer schemas are compiled, and how much of them is kept."""

import gc
import json
import threading
import tracemalloc

from enforcer.formats.avro import Avro
from enforcer.judge import writers
from enforcer.judge.judge import ContractJudge
from enforcer.registry.schemas import RegisteredSchema
from enforcer.relay.lookups import Lookups
from tests.support.judging import NOW, contract, record, rules
from tests.support.waiting import wait_until

SCHEMA = record(n="int")


def wide(number, fields):
    extra = {f"f{number}_{i}": (["null", "string"], {"default": None}) for i in range(fields)}
    return record(n="int", **extra)


def framed(schema_id, body=b"\2"):
    return b"\0" + schema_id.to_bytes(4, "big") + body


class Pipeline:
    name, source, published, observing = "c", "c.in", "c", False

    def __init__(self):
        self.contract = contract(SCHEMA, fields={"n": {"min": 2}})
        self.judge = ContractJudge(self.contract)


class Registry:
    def __init__(self, schema_of):
        self.schema_of = schema_of

    def fetch(self, ref, subject, witnesses):
        return RegisteredSchema(json.dumps(self.schema_of(ref)))

    def register(self, subject, schema):
        return 1


def fetch(lookups, pipeline, waiting):
    def is_ready():
        lookups.tasks.finish()
        needed = (pipeline.judge.schemas_needed(value, None, None) for value in waiting)
        return lookups.obstacle(pipeline, needed) is None

    wait_until(is_ready, "the first record's schema")


def test_equal_schemas_are_compiled_once_and_off_the_loop(monkeypatch):
    pipeline, lookups = Pipeline(), Lookups(Registry(lambda ref: wide(0, 1)))
    scanner, threads = Avro.scanner, []

    def noted(*arguments, **named):
        threads.append(threading.current_thread().name)
        return scanner(*arguments, **named)

    monkeypatch.setattr(Avro, "scanner", noted)
    read = pipeline.judge.reader(["n"])
    for schema_id in (1, 2, 3):
        value = framed(schema_id, b"\2\0")
        fetch(lookups, pipeline, [value])
        ruling = pipeline.judge.judge(value, None, None, NOW)
        assert (ruling.schema_id, rules(ruling), read(value, None)) == (schema_id, ["n:min"], (1,))
    assert threads == ["registry"] * 2  # the judge's scanner, and the reader's
    lookups.tasks.close()


def test_wide_schemas_are_kept_within_a_size(monkeypatch):
    monkeypatch.setattr(writers, "MAX_WRITER_BYTES", 500_000)
    judge = Pipeline().judge
    tracemalloc.start()
    for number in range(20):
        assert judge.learn("value", number, (wide(number, 100), []))
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 750_000
    assert judge.schemas_needed(framed(0), None, None) == [("value", 0)]
    assert judge.schemas_needed(framed(19), None, None) == []


def test_records_flow_when_only_one_schema_fits(monkeypatch):
    monkeypatch.setattr(writers, "MAX_WRITER_BYTES", 1)
    pipeline, lookups = Pipeline(), Lookups(Registry(lambda ref: wide(ref, 1)))
    waiting = [framed(schema_id, b"\4\0") for schema_id in range(6)]
    while waiting:
        fetch(lookups, pipeline, waiting)
        assert rules(pipeline.judge.judge(waiting.pop(0), None, None, NOW)) == []
    lookups.tasks.close()
