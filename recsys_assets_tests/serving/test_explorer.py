"""The explorer and the API's page in one browser, at a laptop's width and a phone's."""

import json
import shlex
import shutil
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pytest
from playwright.sync_api import expect

from recsys_assets.home import Home
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets_tests.recommender.variants import (
    active_users,
    publish,
    with_attributes,
    with_catalogue,
    with_ranking,
)
from recsys_assets_tests.serving.servers import following, ids_in, register, served, set_alias
from recsys_assets_tests.support import browser_page

TOKEN = "a-token-for-these-tests"
MARKUP = "<img src=x onerror=alert(2)>"
SCREENS = {"laptop": {"width": 1366, "height": 768}, "phone": {"width": 375, "height": 667}}


@dataclass
class Site:
    models: Any
    client: Any
    browser: Any

    @property
    def model(self):
        return self.models.arms["champion"]

    @property
    def users(self):
        return active_users(self.model.log, 2)


@pytest.fixture(scope="module")
def site(built_home, tmp_path_factory):
    home = Home(shutil.copytree(built_home.root, tmp_path_factory.mktemp("explorer") / "home"))
    snapshot = with_attributes(home.load(Snapshot, "snapshot"))
    named = zip(snapshot.log.items.ids.to_pylist(), snapshot.log.catalogue.titles.to_pylist(), strict=True)
    titles = ["Half-Life" if item_id == "app-17" else f"{title} {MARKUP}" for item_id, title in named]
    publish(home, with_catalogue(snapshot, titles=pa.array(titles)))
    models = following(home, rules={"cheap": {"where": {"price": {"max": 9}}}})
    set_alias(home, "challenger", register(home, with_ranking(models.arms["champion"].bundle, final="pcr_ca")))
    models.follow_mlflow()
    expect.set_options(timeout=30_000)
    with served(models, TOKEN) as client, browser_page() as blank:
        yield Site(models, client, blank.context.browser)


@pytest.fixture(params=SCREENS)
def page(site, request):
    """A new tab, which must raise no error, ask no other host and never scroll sideways."""
    address, faults = str(site.client.base_url), []
    with site.browser.new_context(viewport=SCREENS[request.param], base_url=address) as context:
        page = context.new_page()
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda asked: asked.url.startswith(address) or faults.append(asked.url))
        yield page
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.locator("img").count() == 0
    assert not faults


def sign_in(page, token=TOKEN):
    page.fill("#token", token)
    page.click("#sign-in button")


def start(page, site):
    page.goto("/")
    sign_in(page)
    shows(page, site.model.recommend(site.users[0]))
    if not page.is_visible("#per_interest"):
        page.click("#rules summary")


def enter(page, field, text):
    page.fill(f"#{field}", text)
    page.press(f"#{field}", "Enter")


def shows(page, answer, panel="champion"):
    assert answer.items
    expect(page.locator(f"#{panel} .title")).to_have_text([item.title for item in answer.items])
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")


def add_item(page, words):
    page.fill("#find", words)
    page.locator("#found .chip").first.dblclick()


def test_the_address_holds_the_work_and_the_tab_holds_the_token(page, site):
    page.goto("/")
    expect(page.locator("#sign-in")).to_contain_text("needs its token")
    sign_in(page, "a-wrong-token")
    expect(page.locator("#sign-in")).to_contain_text("That token is wrong")
    sign_in(page)
    expect(page.locator("#simulated")).to_be_visible()
    first, second = site.users
    shows(page, site.model.recommend(first))
    enter(page, "user_id", second)
    shows(page, answer := site.model.recommend(second))
    expect(page.locator("#champion .reason")).to_have_text([item.reason for item in answer.items])
    page.click("#next")
    shows(page, site.model.recommend(second, offset=10))
    page.reload()
    shows(page, site.model.recommend(second, offset=10))
    expect(page.locator("#sign-in")).to_be_hidden()
    assert TOKEN not in page.url
    page.go_back()
    page.go_back()
    shows(page, site.model.recommend(first))
    expect(page.locator("#user_id")).to_have_value(first)


def test_a_failure_clears_the_last_visitor_and_stays_in_view(page, site):
    start(page, site)
    enter(page, "k", "0")
    expect(page.locator("#error")).to_have_text("Items should be greater than or equal to 1.")
    expect(page.locator("#arms li")).to_have_count(0)
    add_item(page, "half life")
    expect(page.locator("#added .chip")).to_have_text(["Half-Life \N{MULTIPLICATION SIGN}"])
    expect(page.locator("#error")).to_be_visible()
    page.goto("/#user_id=nobody")
    expect(page.locator("#visitor-note")).to_contain_text('There is no user "nobody"')
    page.goto(f"/#user_id={site.users[0]}")
    expect(page.locator("#history li")).not_to_have_count(0)
    page.route("**/explore/**", lambda route: route.abort())
    enter(page, "user_id", site.users[1])
    expect(page.locator("#error")).to_contain_text("The server doesn't answer")
    expect(page.locator("#arms li, #history li, #interests li")).to_have_count(0)


def test_items_are_found_added_removed_and_opened_one_at_a_time(page, site):
    start(page, site)
    enter(page, "user_id", "")
    expect(page.locator("#note")).to_contain_text("recent popular items")
    page.fill("#find", "no such words")
    expect(page.locator("#found")).to_have_text('No title or id has "no such words".')
    for count, words in enumerate(["half life", "app-101", "app-102"], 1):
        add_item(page, words)
        expect(page.locator("#added .chip")).to_have_count(count)
    page.locator("#added .chip").first.dblclick(delay=100)
    shows(page, answer := site.model.recommend(history=["app-101", "app-102"]))

    page.locator("#champion .title").last.click()
    shows(page, site.model.similar(answer.item_ids[-1]), "similar")
    expect(page.locator("#item-title")).to_be_in_viewport()
    expect(page.locator("#codes li")).to_have_count(site.model.bundle.model.pcr_ca.codebook.books)
    page.click("#find-audience")
    expect(page.locator("#audience .title")).to_have_text(site.model.audience(answer.item_ids[-1]).user_ids)
    page.go_back()
    expect(page.locator("#item")).to_be_hidden()

    page.select_option("#list", "together")
    shows(page, site.model.together(["app-101", "app-102"]))
    page.select_option("#list", "similar")
    shows(page, site.model.similar("app-102"))
    page.select_option("#list", "trending")
    enter(page, "window", "24")
    shows(page, site.model.recommend(history=["app-101", "app-102"], list="trending", window=24))


def test_rules_show_their_effect_beside_the_challenger_and_the_request_can_be_copied(page, site):
    def add_rule(kind, attribute, test=None, value=None):
        page.select_option("#rule-kind", kind)
        page.select_option("#rule-attribute", attribute)
        if test:
            page.select_option("#rule-test", test)
            page.fill("#rule-value", value)
        page.click("#builder button")

    start(page, site)
    user, model = site.users[0], site.model
    page.fill("#long_tail", "0.8")
    expect(page.locator("output[for=long_tail]")).to_have_text("80%")
    shows(page, answer := model.recommend(user, long_tail=0.8))
    expect(page.locator("#champion .tail")).to_have_count(
        int(model.log.tail[model.log.items.rows(answer.item_ids)].sum())
    )
    first = page.locator("#champion li").first
    expect(first.locator(".tag").first).to_have_text(
        model.log.catalogue.categories[model.row_of(answer.item_ids[0])][0].as_py()
    )
    expect(first.locator(".sources")).to_contain_text("uic")
    expect(first.locator(".features")).to_be_visible()

    page.select_option("#rule_set", "cheap")
    add_rule("where", "regions", "has", "uk")
    add_rule("boost", "brand", "any", "B")
    add_rule("per", "brand")
    page.fill("#fade", "0.5")
    page.fill("#explore", "0.2")
    rules = {"long_tail": 0.8, "rule_set": "cheap", "where": {"regions": {"has": "uk"}}, "per": {"brand": 2}}
    rules |= {"boost": [{"where": {"brand": "B"}, "by": 2}], "fade": 0.5, "explore": 0.2}
    shows(page, answer := model.recommend(user, **rules))
    page.locator("#champion li").nth(3).get_by_text("Pin", exact=True).click()
    rules["pin"] = {answer.item_ids[3]: 1}
    shows(page, answer := model.recommend(user, **rules))
    page.locator("#champion li").nth(1).get_by_text("Hide", exact=True).dblclick(delay=100)
    rules["deny"] = [answer.item_ids[1]]
    page.check("#compare")
    shows(page, site.models.preview().recommend(user, **rules), "challenger")
    shows(page, answer := model.recommend(user, **rules))
    assert list(site.models.arms) == ["champion"]  # looking starts no A/B test

    _, address, *_, body = shlex.split(page.inner_text("#request"))
    copied = site.client.post(address, json=json.loads(body), headers={"Authorization": f"Bearer {TOKEN}"})
    assert ids_in(copied) == answer.item_ids
    assert TOKEN not in page.inner_text("#request")


def test_the_apis_page_needs_no_other_host_and_takes_the_token(page, site):
    page.goto("/docs")
    sign_in(page)
    route = page.locator('[id="/recommend"]')
    route.locator("summary").click()
    expect(route).to_contain_text("Items to skip")
    route.get_by_role("button").click()
    expect(route.locator("pre")).to_contain_text(site.model.recommend("ID").item_ids[0])


def test_an_open_page_follows_a_new_champion(page, site):
    start(page, site)
    other = 3 - site.model.version
    set_alias(site.models.home, "champion", other)
    set_alias(site.models.home, "challenger", site.model.version)
    site.models.follow_mlflow()
    expect(page.locator("#version")).to_have_text(f"model version {other}")
    expect(page.locator("#champion h3")).to_contain_text(f"version {other}")
    shows(page, site.model.recommend(site.users[0]))
