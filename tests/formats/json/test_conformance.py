"""The JSON Schema Test Suite: each case gets its verdict, or its schema is refused at load."""

import json

import pytest

from enforcer.contract.problems import ContractError
from enforcer.engine.json import decode
from enforcer.formats.json.encoding import dumps
from tests.support.formats import judge_of

REFUSALS = ("dynamic reference", "nothing is fetched")
# A vendor's meta-schema is never fetched, so one that switches keywords off is not obeyed.
STRICTER = [
    (
        "vocabulary.json",
        "schema that uses custom metaschema with with no validation vocabulary",
        "no validation: invalid number, but it still validates",
        ["json.schema"],
    )
]


@pytest.mark.parametrize("draft", ["draft7", "draft2020-12"])
def test_every_case_gets_its_verdict_or_is_refused_at_load(public, draft):
    judged, refused, wrong = 0, 0, []
    for file in sorted((public / "json-schema" / draft).glob("*.json")):
        exact = decode(file.read_bytes(), 0)
        for group, as_written in zip(json.loads(file.read_bytes()), exact, strict=True):
            try:
                judge = judge_of("json", group["schema"])
            except ContractError as error:
                if not any(why in str(error) for why in REFUSALS):
                    wrong.append((file.name, group["description"], str(error)))
                refused += len(group["tests"])
                continue
            for case in as_written["tests"]:
                body = dumps(case["data"])
                found = [one.rule for one in judge.judge(body, None, None, 0).violations]
                judged += 1
                if found != ([] if case["valid"] else ["json.schema"]):
                    wrong.append((file.name, group["description"], case["description"], found))
                # The model covers every valid value, so rules can read any of them.
                decoder = judge.writers.decoder(
                    judge.writers.framing.find(body, None).writer, tagged=True
                )
                assert (decoder.scan(body, 0, 0) >= 0) == (not found), group["description"]
                # An invalid one is shown too, as it stands.
                assert judge.show(body, None, None)["decoded"] or case["data"] is None
    print(f"{draft}: {judged} judged, {refused} refused")
    assert wrong == (STRICTER if draft == "draft2020-12" else [])
    assert judged > 15 * refused
