import json

from enforcer.clock import now_ms
from tests.support import kafka, orders
from tests.support.processes import invoke


def test_a_drift_reaches_the_breaches_command(bootstrap, start_relay, tmp_path, unique):
    service = {
        "freshness": {"field": "placed_at", "within": "1h"},
        "null_rate": {"customer_id": "25%"},
        "distribution": ["total"],
    }
    orders.write_contract(tmp_path / "contracts", unique, service=service, wire="bare")
    relay = start_relay(tmp_path / "contracts", bootstrap=bootstrap).wait_until_ready()

    def report(command):
        flags = ("--bootstrap", bootstrap, "--namespace", unique, "--format", "json")
        result = invoke(command, *flags)
        return json.loads(result.stdout) if result.exit_code < 2 else {}

    # Each record conforms, and is fresh; only together do they break a promise.
    anonymous = [order | {"customer_id": None} for order in orders.orders(300, now_ms=now_ms())]
    kafka.produce(bootstrap, f"{unique}.in", map(orders.encode, anonymous))

    def found():
        breaches = report("breaches").get("breaches", [])
        return [breach for breach in breaches if breach["kind"] in ("quality", "semantic")]

    [breach] = relay.wait_until(found, "a drift breach")
    assert (breach["rule"], breach["team"]) == ("customer_id:null_rate", "team-payments")
    assert (breach["expected"], breach["observed"]) == ("at most 25% null", "100% null")
    assert breach["consumers"] == ["finance_mart", "ml_churn"]
    assert len(kafka.read_all(bootstrap, unique, at_least=300)) == 300
