"""The commonest slips get a message that says what to type instead."""

import pytest

from tests.support.processes import invoke


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("lnit contracts", "did you mean lint?"),
        ("replay orders", "did you mean dlq replay?"),
        ("init orders.jsonl", "goes after --sample"),
        ("import --subject orders-value", "--subject needs --registry"),
        ("status orders --contract customers", "not both"),
    ],
)
def test_the_way_out_is_named(words, advice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "orders.jsonl").write_text('{"id": 1}\n')
    result = invoke(*words.split(), env={"ENFORCER_REGISTRY": None})
    assert result.exit_code == 2
    assert advice in result.output


def test_no_command_is_cut_short_in_the_list():
    assert "..." not in invoke("--help").output.partition("Commands:")[2]
