import re
from dataclasses import replace

import networkx
import pyarrow as pa

from recsys_assets import Recommender
from recsys_assets.evaluation.backtest import Evaluation
from recsys_assets.reports.arms import Comparison, Estimate, Rate
from recsys_assets.reports.page import GRAPHML, PAGE, make_report
from recsys_assets.reports.verdict import Release
from recsys_assets.settings.file import read_settings
from recsys_assets_tests.recommender.variants import with_catalogue
from recsys_assets_tests.support import browser_page

HOSTILE = '</title></svg><img src="x.png" onerror=alert(1)><script>alert(2)</script> $\\frac{$ **[a](b)** {{ 1 }} 字'
NAMES_OUT_OF_VIEW = """() => [...document.querySelectorAll(".wide")].flatMap((table) => {
    table.scrollLeft = table.scrollWidth;
    return [...table.querySelectorAll("td:first-child")].filter((cell) => cell.getBoundingClientRect().left < 0);
}).map((cell) => cell.textContent)"""
BROKEN_WORDS = """() => [...document.querySelectorAll(".wide td, .wide th")].flatMap((cell) =>
    [...cell.childNodes].flatMap((text) => [...(text.data ?? "").matchAll(/[a-z]+/gi)].filter((word) => {
        const range = new Range();
        range.setStart(text, word.index);
        range.setEnd(text, word.index + word[0].length);
        return range.getClientRects().length > 1;
    }))).map(String)"""


def test_the_page_loads_alone_and_hostile_titles_stay_text(built_home, tmp_path):
    bundle = Recommender.load(built_home.root).bundle
    log, clusters = bundle.snapshot.log, bundle.model.uic.clusters
    titles = pa.array([f"{HOSTILE} {item_id}\x00" for item_id in log.items.ids.to_pylist()])
    uic = replace(
        bundle.model.uic, clusters=replace(clusters, names=[f"{HOSTILE} {n}\x0b" for n in range(len(clusters))])
    )
    recommender = Recommender(
        replace(bundle, model=replace(bundle.model, uic=uic), snapshot=with_catalogue(bundle.snapshot, titles=titles))
    )
    evaluation = built_home.load(Evaluation, "evaluation")
    rates = {"click rate": Rate(Estimate(0.1, 0.01), Estimate(0.2, 0.01))}
    comparison = Comparison({"champion": 1, "challenger": 2}, {"champion": 50, "challenger": 60}, rates)
    settings = read_settings(built_home.settings_file, {"report.item": "app-17"})[0]
    history, release = [("2024-03-01", 0.9), ("2024-03-02", 0.95)], Release(2, 1, "refused", HOSTILE)
    make_report(evaluation, recommender, release, comparison, history, [], settings).write(tmp_path)

    requests, faults = [], []
    with browser_page() as page:
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        page.goto((tmp_path / PAGE).as_uri())
        assert page.inner_text("h1") == evaluation.verdict
        assert "SIMULATED" in page.inner_text("header") and "Worth shipping" not in page.inner_text("header")
        assert f"version 2 was refused. {HOSTILE}" in page.inner_text("#gate")
        assert "The challenger is ahead" in page.inner_text("#ab-test")
        assert f"Around ★ {HOSTILE} app-17" in page.inner_text("body")
        assert page.locator(".sample li").first.inner_text().startswith(HOSTILE)
        assert all(HOSTILE in tip for tip in page.locator(".map svg title").all_text_contents())
        assert (page.locator("svg").count(), page.locator("img, script").count()) == (9, 0)
        assert not re.search(r"\bnan\b", page.content())

        gains = sorted(gain.mean for gain in evaluation.gains.values())
        labels = page.locator("header svg text").all_text_contents()
        assert labels[-2 * len(gains) + 1 :: 2] == [f"{gain:+.3f}" for gain in gains]

        page.set_viewport_size({"width": 375, "height": 667})
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.evaluate(NAMES_OUT_OF_VIEW) == page.evaluate(BROKEN_WORDS) == []
    assert (requests, faults) == ([(tmp_path / PAGE).as_uri()], [])

    network = networkx.read_graphml(tmp_path / GRAPHML)
    assert sorted(map(int, network)) == sorted(clusters.ids) and network.number_of_edges()
    assert all(name.startswith(HOSTILE) for _, name in network.nodes(data="name"))
    assert sum(count for _, count in network.nodes(data="items")) == len(log.items)


def test_nothing_that_forgetting_cannot_reach_names_a_user(built_home, trained):
    folders = [built_home.reports, *(built_home.artifacts / name for name in ("report", "evaluation"))]
    content = b"".join(path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file())
    assert b"Sample lists" in content
    assert not [user for user in trained.log.users.ids.to_pylist() if user.encode() in content]
