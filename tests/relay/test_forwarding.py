"""Records through a real relay, broker and registry."""

import io
import json
import time

import fastavro
from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from enforcer.formats.avro.canonical import fingerprint
from enforcer.formats.avro.parse import parse_schema
from tests.support import kafka, orders
from tests.support.kafka import Record
from tests.support.line import Line

BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def test_stock_serializers_work_on_both_sides(bootstrap, registry_url, directory, unique, run):
    line = Line(bootstrap, directory, unique, 0, partitions=2)
    registry = SchemaRegistryClient({"url": registry_url})
    serialize = AvroSerializer(registry, json.dumps(orders.schema()), conf=BY_TOPIC)
    context = SerializationContext(line.ingress, MessageField.VALUE)
    good = orders.orders(20)
    stamp = int(time.time() * 1000) - 5000
    headers = [("trace", b"a"), ("empty", b""), ("null", None), ("trace", b"b")]
    sent = [
        line.good(value=serialize(order, context), headers=headers, timestamp=stamp + number)
        for number, order in enumerate(good)
    ]
    mistake = orders.order(**orders.MISTAKES["lines.*.quantity:min"])
    bad = line.bad(value=serialize(mistake, context), headers=headers, timestamp=stamp)
    line.send(*sent, bad)

    relay = run(registry=registry_url)
    published, [letter] = line.assert_exactly_once()

    assert sorted(record._replace(offset=-1) for record in published) == sorted(sent)
    deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry_url}), conf=BY_TOPIC)
    context = SerializationContext(line.published, MessageField.VALUE)
    read = {deserialize(record.value, context)["order_id"].hex for record in published}
    assert read == {order["order_id"].replace("-", "") for order in good}
    assert f"{line.published}-value" in registry.get_subjects()

    assert (letter.key, letter.value, letter.headers[:4]) == (bad.key, bad.value, headers)
    assert letter.timestamp > stamp
    report = json.loads(letter.header("enforcer.report"))
    assert {name: value.decode() for name, value in letter.headers[4:] if "report" not in name} == {
        "enforcer.contract": unique,
        "enforcer.version": "1.0.0",
        "enforcer.owner": "team-payments",
        "enforcer.tier": "1",
        "enforcer.consumers": "finance_mart,ml_churn",
        "enforcer.rules": "lines.*.quantity:min",
        "enforcer.source.topic": line.ingress,
        "enforcer.source.partition": "0",
        "enforcer.source.offset": "10",
        "enforcer.source.timestamp": str(stamp),
    }
    assert report["schema_id"] == int.from_bytes(bad.value[1:5], "big")
    [violation] = report["violations"]
    assert (violation["path"], violation["read_by"]) == ("lines[0].quantity", ["ml_churn"])

    relay.wait_until(lambda: relay.metric("enforcer_records_total") == 21, "the counts")
    assert relay.metric("enforcer_records_total", contract=unique, outcome="quarantined") == 1
    labels = {"owner": "team-payments", "rule": "lines.*.quantity:min", "action": "quarantine"}
    assert relay.metric("enforcer_violations_total", **labels) == 1
    assert relay.metric("enforcer_latency_seconds_count") >= 1
    assert relay.get("/healthz").status_code == relay.get("/readyz").status_code == 200
    assert relay.terminate() == 0
    assert all(text.startswith("{") for text in relay.output().splitlines())


def test_the_schema_id_may_travel_in_a_header(new_line, run, stub_registry):
    line = new_line()
    conf = {**BY_TOPIC, "schema.id.serializer": header_schema_id_serializer}
    conf |= {"auto.register.schemas": False, "use.latest.version": True}
    stub_registry.add(orders.schema(), f"{line.ingress}-value")
    serialize = AvroSerializer(SchemaRegistryClient({"url": stub_registry.url}), None, conf=conf)
    context = SerializationContext(line.ingress, MessageField.VALUE, [])
    record = line.good(value=serialize(orders.order(), context), headers=context.headers)
    line.send(record)
    run()
    [published], _ = line.assert_exactly_once()
    assert [name for name, _ in published.headers] == ["__value_schema_id"]


def test_odd_envelopes(bootstrap, new_line, run, either_path):
    line = new_line()
    forged = [("enforcer.warnings", b"forged"), ("kept", b"1"), ("enforcer.owner", b"x")]
    line.send(
        line.good(),
        line.good(headers=forged),
        line.good(value=None),
        line.good(key=None),
        line.good(key=b""),
        line.good(timestamp=-1),
        line.bad(value=b""),
        line.bad(value=b'{"json": true}', headers=forged),
    )
    # The Python client writes only UTF-8 names, so this one is written with a raw call.
    record = line.bad(value=line.expected_published[0].value)
    _produce_with_raw_header(bootstrap, line.ingress, record, b"\xff\xfe")
    line.send(line.good())
    relay = run()
    published, dead = line.assert_exactly_once()
    assert relay.logs(f"records take the {either_path} path")
    assert relay.metric("enforcer_native_path") == (either_path == "native")
    assert published[1].headers == [("kept", b"1")]
    assert published[2].value is None
    assert published[5].timestamp == -1
    rules = [letter.header("enforcer.rules") for letter in dead]
    assert rules == ["wire.framing", "wire.framing", "wire.headers"]
    assert [value for name, value in dead[1].headers if name == "enforcer.owner"] == [
        b"team-payments"
    ]


def _produce_with_raw_header(bootstrap, topic, record, name):
    import ctypes

    path = next(m.split()[-1] for m in open("/proc/self/maps") if "librdkafka" in m)  # noqa: SIM115
    client = ctypes.CDLL(path)
    pointer, size = ctypes.c_void_p, ctypes.c_ssize_t
    client.rd_kafka_conf_new.restype = client.rd_kafka_new.restype = pointer
    conf = pointer(client.rd_kafka_conf_new())
    client.rd_kafka_conf_set(conf, b"bootstrap.servers", bootstrap.encode(), None, 0)
    producer = pointer(client.rd_kafka_new(0, conf, None, 0))
    # Tags: 1 topic, 4 value, 5 key, 9 header, 0 end.
    fields = (1, topic.encode(), 4, record.value, size(len(record.value)))
    fields += (5, record.key, size(len(record.key)), 9, name, b"v", size(1), 0)
    assert client.rd_kafka_producev(producer, *fields) == 0
    assert client.rd_kafka_flush(producer, 60_000) == 0
    client.rd_kafka_destroy(producer)


def test_aborted_ingress_records_are_not_judged_and_leave_no_lag(
    bootstrap, new_line, run, unique, either_path
):
    line = new_line()
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": unique})
    producer.init_transactions(60)
    for record, keep in [(Record(b"junk"), False), (line.good(), True), (Record(b"junk"), False)]:
        producer.begin_transaction()
        producer.produce(line.ingress, record.value, record.key)
        producer.flush(60)
        (producer.commit_transaction if keep else producer.abort_transaction)(60)
    relay = run()
    line.assert_exactly_once()
    relay.wait_until(
        lambda: kafka.committed(bootstrap, f"{unique}.relay", line.ingress) == {0: 6},
        "the offset to pass the markers",
    )
    assert relay.metric("enforcer_lag_records") == relay.metric("enforcer_lost_records_total") == 0


def _contract_for(directory, name, schema, wire):
    file = orders.write_contract(
        directory, name, wire=wire, fields=None, rules=None, service=None, consumers=None
    )
    (file.parent / "orders.avsc").write_text(json.dumps(schema))


def _container(path):
    with path.open("rb") as file:
        reader = fastavro.reader(file)
        schema = json.loads(reader.metadata["avro.schema"])
        parsed = fastavro.parse_schema(schema)
        bodies = []
        for record in reader:
            fastavro.schemaless_writer(body := io.BytesIO(), parsed, record)
            bodies.append(body.getvalue())
    return schema, bodies


def test_real_alerts_and_apache_files(bootstrap, stub_registry, directory, unique, public, run):
    alerts = Line(bootstrap, directory, f"{unique}-ztf", 0)
    for version, expect in (("3.2", alerts.good), ("3.3", alerts.bad)):
        schema, [body] = _container(public / "ztf" / f"alert-{version}.avro")
        if version == "3.2":
            _contract_for(directory, alerts.name, schema, "confluent")
        schema_id = stub_registry.add(schema)  # Apicurio 2.3 refuses to hold these schemas
        alerts.send(expect(value=b"\0" + schema_id.to_bytes(4, "big") + body))

    weather = Line(bootstrap, directory, f"{unique}-weather", 0)
    for path in sorted((public / "avro").glob("weather*.avro")):
        if "zstd" not in path.name:  # the test's own reader lacks that codec before Python 3.14
            schema, bodies = _container(path)
            weather.send(*(weather.good(value=body) for body in bodies))
    _contract_for(directory, weather.name, schema, "bare")

    single = Line(bootstrap, directory, f"{unique}-single", 0)
    schema = json.loads((public / "avro" / "messageV1.avsc").read_text())
    message = (public / "avro" / "messageV1.bin").read_bytes()
    assert message[2:10] == fingerprint(parse_schema(schema)).to_bytes(8, "little")
    _contract_for(directory, single.name, schema, "single_object")
    single.send(single.good(value=message), single.bad(value=message + b"\0"))

    run()
    [alert], [letter] = alerts.assert_exactly_once()
    assert alert.value == alerts.expected_published[0].value
    assert letter.header("enforcer.rules") == "schema.backward"
    assert "drbversion" in json.loads(letter.header("enforcer.report"))["violations"][0]["path"]
    assert len(weather.assert_exactly_once()[0]) == 15
    assert single.assert_exactly_once()[1][0].header("enforcer.rules") == "avro.trailing_bytes"
