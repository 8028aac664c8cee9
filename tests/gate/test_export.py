from markdown_it import MarkdownIt

from tests.support.contract_files import EXAMPLES, HEAD, bundle, full_bundle, write
from tests.support.processes import invoke


def test_the_page_has_every_section(tmp_path):
    page = invoke("export", write(tmp_path, full_bundle()), "--format", "markdown").stdout
    titles = [line[3:] for line in page.splitlines() if line.startswith("## ")]
    assert titles == [
        "Fields",
        "Personal data",
        "Rules",
        "Stream rules",
        "Service levels",
        "Consumers",
        "Waivers",
    ]
    assert "| total | decimal(18,2) | min: 0.10; less\\_than: 1E+6 | gross, includes tax |" in page


def test_a_contracts_text_stays_text_on_the_page(tmp_path):
    clauses = 'fields: {total: {means: "a | b\\n# <script> [x](http://y)"}}'
    page = invoke("export", write(tmp_path, bundle(clauses)), "--format", "markdown").stdout
    html = MarkdownIt().enable("table").render(page)
    assert "<td>a | b #" in html
    assert "<script>" not in html
    assert "<a " not in html


def test_the_graph_joins_contracts_and_consumers():
    graph = invoke("export", EXAMPLES, "--format", "mermaid").stdout
    lines = [line.strip() for line in graph.splitlines()]
    names = {line[:2]: line.split('"')[1].split("<")[0].split()[0] for line in lines if '"' in line}
    edges = {tuple(map(names.get, line.split(" --> "))) for line in lines if " --> " in line}
    assert lines[0] == "flowchart LR"
    assert edges >= {("orders", "revenue_daily"), ("customers", "ml_churn"), ("orders", "ml_churn")}


def test_codeowners_names_the_owner_and_each_consumer(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    teams = "team-payments: {reviewers: '@x/pay'}\nfin: {reviewers: '@x/fin a@b.c'}\nml: {}\n"
    write(tmp_path, {"teams.yaml": teams})
    write(tmp_path / "my orders", bundle("consumers: {a: {team: fin}, b: {team: ml}}"))
    monkeypatch.chdir(tmp_path / "my orders")
    result = invoke("export", "..", "--format", "codeowners")
    assert result.stdout.splitlines()[1:] == [
        "/my\\ orders/contract.yaml @x/pay @x/fin a@b.c",
        "/my\\ orders/orders.avsc @x/pay @x/fin a@b.c",
    ]
    assert result.stderr.endswith(": ml\n")


def test_a_shared_schema_keeps_every_reviewer(tmp_path, monkeypatch):
    write(tmp_path, {"teams.yaml": "a: {reviewers: '@a'}\nb: {reviewers: '@b'}"})
    for name in "ab":
        head = (
            HEAD.replace("team-payments", name).replace("orders", name).replace(f"{name}.avsc", "x")
        )
        write(tmp_path, {f"{name}.yaml": head, "x": '"string"'})
    monkeypatch.chdir(tmp_path)
    assert "/x @a @b\n" in invoke("export", ".", "--format", "codeowners").stdout


def test_odcs_takes_one_contract():
    assert "--contract" in invoke("export", EXAMPLES).output
    assert "did you mean orders?" in invoke("export", EXAMPLES, "--contract", "order").output
