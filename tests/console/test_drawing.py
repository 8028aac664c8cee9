import random
import threading
from itertools import combinations

import pytest

from enforcer.console.charts import THINNEST, rate_chart
from enforcer.console.layout import lay_out
from enforcer.console.lineage import MOST_NODES, lineage
from enforcer.console.reads import BackgroundReads
from enforcer.contract.catalog import load_catalog
from enforcer.monitor.query.status import Rate
from tests.support.orders import write_contract
from tests.support.waiting import wait_until


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("cyclic", [False, True])
def test_boxes_never_overlap_and_edges_run_rightwards(seed, cyclic):
    rng, names = random.Random(seed), [f"n{index}" for index in range(30)]
    parents = {
        name: [p for p in (names if cyclic else names[:index]) if p != name and rng.random() < 0.06]
        for index, name in enumerate(names)
    }
    widths = {name: rng.randrange(500) for name in names}
    layout = lay_out(parents, widths)
    assert layout.boxes.keys() == set(names)
    for left, right in combinations(sorted(layout.boxes.values()), 2):
        assert left.x + left.width < right.x or abs(left.y - right.y) > layout.box_height
    for name, (x, y, width) in layout.boxes.items():
        assert width >= widths[name]
        assert 0 <= x <= layout.width - width
        assert 0 <= y <= layout.height - layout.box_height
    assert len(layout.edges) == sum(map(len, parents.values()))
    assert cyclic or all(layout.boxes[e.parent][0] < layout.boxes[e.child][0] for e in layout.edges)


def test_a_graph_too_large_to_draw_keeps_the_blast_radius(tmp_path):
    readers = {f"reader{index}": {"team": "team-ml"} for index in range(MOST_NODES + 20)}
    write_contract(tmp_path, "a_popular", consumers=readers)
    write_contract(tmp_path, "z_broken")
    graph = lineage(load_catalog([tmp_path]), ["z_broken"])
    assert (len(graph.nodes), graph.left_out) == (MOST_NODES, 24)
    lit = [node.name for node in graph.nodes.values() if node.light == "reached"]
    assert sorted(lit) == ["finance_mart", "ml_churn"]
    assert lineage(load_catalog([tmp_path]), ["a_popular"]).reached_consumers == len(readers)


def test_a_chart_is_to_scale_but_one_bad_record_shows():
    chart = rate_chart([Rate(0, 2_000_000, 0, 0), Rate(60_000, 1_000_000, 1, 0)])
    [full], [half, bad] = (bar.blocks for bar in chart.bars)
    assert full.height == 2 * half.height == chart.bottom - chart.top
    assert (bad.kind, bad.height) == ("bad", THINNEST)


def test_a_slow_read_runs_once_and_keeps_no_page_waiting():
    reads, release, runs = BackgroundReads(0.01, 60, 60), threading.Event(), []

    def work():
        runs.append(1)
        release.wait(60)
        return "read"

    assert [reads.ask("key", work) for _ in range(3)] == [None] * 3
    release.set()
    assert wait_until(lambda: reads.ask("key", work), "the outcome").result == "read"
    assert runs == [1]
