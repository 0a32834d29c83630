"""The report and the explorer in Chromium, on one store of awkward names and histories."""

import random
import re
import shlex
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from beliefwax.analytics import Store
from beliefwax.producer.simulator import simulate
from beliefwax.schemas.rules import rules_from
from tests.analytics.visits import RULES, visit
from tests.browser import DESKTOP, PHONE, chromium, settle, tab
from tests.model_cases import scene, stored
from tests.serving import serving
from tests.support import NOON, Operator, beliefwax, episode

MARKUP, REVERSING, HEBREW, DASHED = "</script><b>x", "evil\u202eeman", "\u05e9\u05d5\u05e7", "-p"
NORTH, SOUTH = (f"{'a' * 300}{side}{'z' * 300}" for side in "NS")
A4_TEXT = {"width": 688, "height": 1017}
SECTIONS = "places trends spread yield scenes loops competence health"
VIEWS = (
    *("", "places", "trends", "agents", "escalations", "rooms", "memory", "health"),
    "dead-letters",
    "places?" + urlencode({"place": MARKUP}),
    "belief?" + urlencode({"agent": "agent-1", "place": NORTH}),
    "rooms?room=sim-1-true-belief",
    "rooms?room=hall",
    "search?q=a",
)

# What a reader would see.
MEASURE = """() => {
  const all = (selector, from = document) => [...from.querySelectorAll(selector)];
  const shown = all(".view:not([hidden]) .chart");
  const right = (each) => each.getBoundingClientRect().right;
  const bottom = (each) => each.getBoundingClientRect().bottom;
  const lines = (each) => {
    const range = new Range();
    range.selectNodeContents(each.lastChild ?? each);
    return range.getClientRects().length;
  };
  return {
    smallest: Math.min(...all("td, text, p").map((e) => parseFloat(getComputedStyle(e).fontSize))),
    overflow: document.documentElement.scrollWidth - innerWidth,
    cut: all(".main-svg, table").filter((e) => e.checkVisibility() && right(e) > innerWidth).length,
    unlisted: shown.filter((chart) => !all("details td", chart.parentElement).length).length,
    broken: all("td.number").filter((e) => lines(e) > e.innerText.split(" ").length).length,
    spilt: shown.flatMap((c) => all("text", c).filter((e) => bottom(e) > bottom(c) + 2)).length,
    bold: all("b, tspan[style*=bold]").length,
    reversing: document.body.innerText.includes("\\u202e"),
  };
}"""


def stars(place, tick):
    """Six places shift. The worst is among them, and one had a spell that is long over."""
    if place == "spell":
        return -0.9 if 50 <= tick < 120 else 0.2
    if place in (REVERSING, MARKUP, "p1", "p2", "p3"):
        before = {REVERSING: -0.2, MARKUP: 0.5}.get(place, 0.3)
        return before - (tick >= 200) * (0.8 if place in (REVERSING, MARKUP) else 0.4)
    return {HEBREW: -0.5, DASHED: 0.9, NORTH: 0.8}.get(place, 0.1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("pages"), random.Random(1)
    operator = Operator(rules_from({"places": RULES}))
    story = simulate(folder, events=5000)
    for path in folder.glob("*.jsonl"):
        if path.stem != "episodes":
            text = path.read_text().replace(story.stamping_engineer, MARKUP)
            operator.feed(path.stem, text.encode().splitlines())
    operator.feed("scenes", scene(f"enter A; put key {'box' * 60}; put map bag"))
    places = ["spell", REVERSING, MARKUP, HEBREW, DASHED, NORTH, SOUTH]
    places += [f"p{n}" for n in range(32 - len(places))]
    visits = [
        visit(tick // 2 % 10, place, stars(place, tick) + chance.gauss(0, 0.05), tick=tick)
        | {"ms": NOON + tick * 3_600_000}
        for tick in range(0, 400, 2)
        for place in places
    ]
    visits.append(visit(0, "p9", 0.1))
    events = [episode(number, **each) for number, each in enumerate(visits)]
    stored(folder / "store", operator.feed("episodes", [*events, MARKUP.encode()]))
    (folder / "rules.toml").write_text("[query]\nalpha = 0.25\n")
    return folder


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def server(folder):
    with serving(folder / "store", "--read-only", "--rules", folder / "rules.toml") as server:
        yield server


@pytest.fixture(scope="module")
def report(folder):
    return Store(folder / "store", rules=folder / "rules.toml").report().as_uri()


@pytest.fixture(scope="module", params=["report", "explorer"])
def show(request, browser, server, report):
    """Gives a page that has what the explorer's view has."""
    is_report = request.param == "report"
    with tab(browser, viewport=DESKTOP) as page:
        page.goto(report if is_report else server.url)

        def show(view):
            if not is_report:
                page.evaluate("view => go(new URL('./' + view, here()), {isNew: true})", view)
            settle(page)
            return page

        show.views = [""] if is_report else VIEWS
        yield show
        assert {url.split("/")[2] for url in page.requests} == {
            "" if is_report else server.url.split("/")[2]
        }


def test_every_view_is_legible_on_a_phone_and_whole_on_paper(show):
    show("").set_viewport_size(PHONE)
    for view in show.views:
        page = show(view)
        page.evaluate("() => dispatchEvent(new Event('afterprint'))")
        page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
        seen = page.evaluate(MEASURE)
        assert seen["smallest"] >= 12, view
        assert not any(seen[fault] for fault in ("unlisted", "spilt", "bold", "reversing")), view

        page.set_viewport_size(A4_TEXT)
        page.emulate_media(media="print")
        page.evaluate("() => dispatchEvent(new Event('beforeprint'))")
        printed = page.evaluate(MEASURE)
        assert (printed["cut"], printed["overflow"], printed["broken"]) == (0, 0, 0), view
        page.emulate_media(media="screen")
        page.set_viewport_size(PHONE)
    page.set_viewport_size(DESKTOP)
    page.evaluate("() => dispatchEvent(new Event('afterprint'))")


def test_headlines_tell_a_spell_and_the_worst_place_and_names_stay_text(show):
    headlines = show("").locator(".findings h2").all_inner_texts()
    assert "spell had a bad spell in quality from tick 50 to tick 120" in headlines
    assert "evil\\u202eeman has the worst track record" in headlines
    assert "evil\\u202eeman got worse in quality around tick 200" in headlines
    assert f"\u2068{HEBREW}\u2069 is worse than the rest" in headlines
    assert f"{MARKUP} rubber-stamps" in headlines


def test_what_a_card_names_is_in_its_chart_and_its_link_leads_somewhere(show, server):
    page = show("")
    names = set(page.locator("#places table").first.locator("td:first-child").all_inner_texts())
    assert {DASHED, "evil\\u202eeman", f"\u2068{HEBREW}\u2069"} <= names
    expect(page.locator("#places")).to_contain_text("of 32 places")
    for link in page.locator(".findings h2 a").all():
        if (target := link.get_attribute("href")).startswith("#"):
            expect(page.locator(target)).to_have_count(1)
        else:
            assert server.http.get(target).status_code == 200


def test_trends_say_what_they_leave_out(show):
    trends = show("trends").locator("#trends")
    expect(trends).to_contain_text("Not charted above: ")
    expect(trends).to_contain_text("These are 6 of 32 places")
    expect(trends).to_contain_text("This leaves out 1 episode with no tick.")
    listed = trends.locator("figure", has_text="Shifts, the largest first").locator("td")
    assert {"spell", MARKUP, "p1", "p2", "p3"} <= set(listed.all_inner_texts())


def test_long_names_that_differ_in_the_middle_get_two_labels(show):
    page = show("search?q=aaaa")
    if page.url.startswith("file"):
        names = re.findall(r"a{50,}[^<]*", page.locator("main").inner_html())
    else:
        names = page.locator("td:first-child").all_inner_texts()
    assert len({name[-9:] for name in names if " #" in name[-10:]}) == 2


def test_weeks_have_a_share_and_a_reward_and_axes_make_sense(show):
    section = show("escalations").locator("#yield")
    for title in ("The share of answers that changed the plan, by week", "Reward by week"):
        expect(section.locator("figure", has_text=title).locator("details tbody tr")).to_have_count(
            4
        )
    assert {text[-4:] for text in section.locator(".xtick").all_text_contents()} == {"2026"}
    counts = section.locator(".whole .ytick").all_text_contents()
    assert {text.lstrip("\N{MINUS SIGN}").isdigit() for text in counts} == {True}


def test_a_chart_s_values_can_be_reached_by_keyboard(show):
    page = show("escalations")
    figure = page.locator("figure", has_text="Reward by week")
    figure.locator("summary").focus()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(figure.locator(".scroll")).to_be_focused()
    expect(figure.locator("td").first).to_be_visible()


def test_a_command_has_the_rules_and_bears_a_place_that_begins_with_a_dash(show):
    page = show("belief?agent=agent-1&place=-p")
    command = page.locator("code", has_text=re.compile(r" -p\b")).first.inner_text()
    assert "--rules" in command
    assert DASHED in beliefwax(*shlex.split(command)[1:]).stdout


def test_the_report_has_every_section(browser, report):
    with tab(browser, java_script_enabled=False) as page:
        page.goto(report)
        assert [
            each.get_attribute("id") for each in page.locator("section").all()
        ] == SECTIONS.split()


def test_clicks_lead_from_a_finding_to_the_episodes_and_back(browser, server):
    with tab(browser, viewport=PHONE) as page:
        page.goto(server.url)
        page.get_by_role("link", name="has the worst track record").click()
        expect(page.locator("h1")).to_have_text("evil\\u202eeman")
        beliefs = server.result("beliefs", place=REVERSING)
        lowest = min(beliefs, key=lambda row: row["quality"])
        critic = page.locator("figure", has_text="like it least").get_by_role("link").first
        expect(critic).to_have_text(lowest["agent"])
        critic.click()
        expect(page.locator(".totals")).to_contain_text(f"{lowest['quality']:+.3f} overall")
        settle(page)
        expect(page.locator("#history .trace")).to_have_count(1)
        asked = {"agent": lowest["agent"], "place": REVERSING}
        ids = [row["episode_id"] for row in server.http.get("/v1/explain", params=asked).json()]
        episodes = page.locator("#why table").first.locator("td:first-child")
        expect(episodes).to_have_text(ids[:10])
        page.get_by_role("link", name="Next").click()
        expect(episodes).to_have_text(ids[10:])
        page.reload()
        expect(episodes).to_have_text(ids[10:])
        page.go_back()
        page.go_back()
        expect(page.locator("h1")).to_have_text("evil\\u202eeman")


def test_the_slider_and_the_search_keep_their_moment_in_the_address(browser, server):
    with tab(browser) as page:
        page.goto(f"{server.url}/places?place=spell&as_of_tick=398")
        page.locator("#moment").fill("50")
        expect(page.locator(".totals")).to_contain_text("51 episodes")
        expect(page.locator("#when")).to_have_text("tick 100")
        assert page.url.endswith("place=spell&as_of_tick=100")
        page.keyboard.press("/")
        page.keyboard.type("SCRIPT")
        page.locator("tr", has_text="place").get_by_role("link", name=MARKUP).click()
        expect(page.locator("h1")).to_have_text(MARKUP)
        expect(page.locator(".totals")).to_contain_text("51 episodes")
        page.get_by_role("link", name="Back to now").click()
        expect(page.locator(".totals")).to_contain_text("200 episodes")
        page.locator("#moment").press("Home")
        expect(page.locator(".totals")).to_contain_text("1 episode")
        assert "as_of=" in page.url
