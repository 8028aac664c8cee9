"""The marker of `tests/formats/test_no_leak.py`, through a real relay and all that it writes."""

import random
import re

from tests.support import contract_files, kafka
from tests.support.kafka import Record
from tests.support.leaks import FORMATS, MARKER, generated_case
from tests.support.processes import invoke


def test_a_masked_value_is_in_no_topic_log_page_or_output(
    bootstrap, directory, unique, start_relay
):
    contract_files.write(directory, {"teams.yaml": "team-a: {}\n"})
    headers, key = [("ce_subject", MARKER.encode())], f"user/{MARKER}".encode()
    files = {}
    for seed, (format, debezium) in enumerate((f, d) for f in FORMATS for d in (False, True)):
        case, name = (
            generated_case(random.Random(seed), format, debezium=debezium),
            f"{unique}{seed}",
        )
        topics = {"ingress": f"{name}.in", "published": name}
        files[name] = contract_files.write(
            directory / name, case.files(contract=name, topics=topics)
        )
        kafka.create_topics(bootstrap, f"{name}.in", name, f"{name}.dlq")
        values = [(case.value, b"7"), (case.value, key), (None, key), (case.value[:-1], b"7")]
        kafka.produce(bootstrap, f"{name}.in", [Record(*one, headers) for one in values])
    env = {"ENFORCER_MASK_KEY": "k" * 32}
    relay = start_relay(directory, "--log-level", "debug", bootstrap=bootstrap, env=env)

    seen = {}
    for name, file in files.items():
        letters = kafka.read_all(bootstrap, f"{name}.dlq", at_least=3)
        [published] = kafka.read_all(bootstrap, name, at_least=1)
        assert (len(letters), b"Lyon" in published.value) == (3, True)
        shown = invoke("dlq", "show", file, "--bootstrap", bootstrap, "--namespace", unique)
        assert "Lyon" in shown.output
        seen[name] = repr((published, [one.headers[1:] for one in letters], shown.output))

    def breaches():
        return set(re.findall(r'href="[^"]*(breaches/[^"]+)"', relay.get("/breaches").text))

    relay.wait_until(lambda: len(breaches()) >= 4 * len(files), "a breach for each rule")
    for path in {*(f"contracts/{name}" for name in files), *breaches(), "metrics"}:
        seen[path] = relay.get(f"/{path}").raise_for_status().text
    assert any("Lyon" in text for path, text in seen.items() if path.startswith("breaches/"))
    for topic in kafka.partition_counts(bootstrap):
        if topic.startswith(f"{unique}."):
            seen[topic] = repr(kafka.read_all(bootstrap, topic))
    seen["log"] = relay.output()
    spellings = (MARKER, MARKER.encode().hex())
    assert [where for where, text in seen.items() if any(s in text for s in spellings)] == []
