"""Commands go on when someone else has written to enforcer's own topics, or deleted one."""

import json

from enforcer.journal.names import Names
from tests.support import kafka
from tests.support.incident import Incident


def test_resume_gives_no_all_clear_without_the_halts_topic(site):
    kafka.create_topics(site.bootstrap, site.ingress)
    result = site.run("resume", site.file)
    assert result.exit_code == 2
    assert f"{site.namespace}.halts does not exist" in result.stderr


def test_every_command_survives_stray_records(site):
    incident = Incident(site)
    site.publish()
    incident.settle(incident.franc(b"a"))
    keys = [b"\xff", site.name, site.ingress, f"{site.ingress}/0", f"halt/{site.ingress}/0"]
    keys += ["progress", "breach/x", f"flow/{site.name}"]
    strays = [kafka.Record(value, key) for key in keys for value in (b"hello", b"[]")]
    for topic in Names(site.namespace).topics():
        kafka.produce(site.bootstrap, topic.name, strays)

    results = {
        "publish": site.run("publish", site.directory, "--format", "json"),
        "doctor": site.run("doctor", site.directory, "--watch", "0s"),
        "usage": site.run("usage"),
        "reconcile": site.run(
            "reconcile", site.ingress, site.published, "--since", "1h", "--until", "5m"
        ),
        "resume": site.run("resume", site.file),
        "status": site.run("status"),
        "breaches": site.run("breaches"),
        "ledger": site.run("ledger", "--audit"),
        "list": incident.dlq("list"),
        "show": incident.dlq("show"),
    }
    incident.mend()
    results["replay"] = incident.dlq("replay", "--format", "json")
    crashed = {
        name: (result.exception, result.stderr[-300:])
        for name, result in results.items()
        if result.exit_code > 1 or not isinstance(result.exception, SystemExit | None)
    }
    assert crashed == {}
    assert json.loads(results["replay"].stdout)["sent"] == 1
    # The release under the stray record's key still stands, so nothing was released again.
    assert sum(record.summary.startswith("released") for record in site.releases()) == 1
    assert "skipping a stray record" in results["publish"].stderr
