import pyarrow as pa
from playwright.sync_api import expect

from recsys_assets import Recommender
from recsys_assets_tests.recommender.variants import active_users, publish, with_catalogue
from recsys_assets_tests.serving.servers import following, served
from recsys_assets_tests.support import browser_page

TOKEN = "a-token-for-these-tests"
MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"


def test_the_explorer_shows_lists_reasons_and_codes_with_titles_as_text(home):
    snapshot = Recommender.load(home.root).snapshot
    titles = pa.array([f"{MARKUP} {item_id}." for item_id in snapshot.log.items.ids.to_pylist()])
    publish(home, with_catalogue(snapshot, titles=titles))
    models, faults = following(home), []
    model, user = models.arms["champion"], active_users(snapshot.log, 5)[-1]
    expect.set_options(timeout=60_000)

    def shows(panel, answer):
        expect(page.locator(f"#{panel} .title")).to_have_text([item.title for item in answer.items])

    with served(models, TOKEN) as client, browser_page() as page:
        page.on("dialog", faults.append)
        page.on("pageerror", faults.append)
        page.goto(str(client.base_url))
        page.fill("#token", TOKEN)
        page.click("#sign-in button")
        expect(page.locator("#simulated")).to_be_visible()

        page.fill("#user", user)
        shows("list", answer := model.recommend(user))
        expect(page.locator("#list .reason")).to_have_text([item.reason for item in answer.items])
        expect(page.locator("#interests progress").first).to_be_visible()

        page.fill("#per-interest", "1")
        shows("list", answer := model.recommend(user, per_interest=1))
        page.locator("#list .title").first.click()
        shows("similar", model.similar(answer.item_ids[0]))
        expect(page.locator("#codes li")).to_have_count(model.bundle.model.pcr_ca.codebook.books)

        page.fill("#user", "")
        expect(page.locator("#note")).to_contain_text("recent popular items")
        page.fill("#find", "APP-17.")
        page.click("#found .chip")
        shows("list", model.recommend(history=["app-17"], per_interest=1))
        assert page.locator("main img, main script").count() == 0
    assert not faults
