"""The page in headless Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.institution_node.advice.college import FORMULA, PEOPLE, SCRIPT, predict

FIRST = "section[data-status=reachable]"


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if not found:
        refuse = pytest.fail if os.environ.get("REQUIRE_CHROMIUM") else pytest.skip
        refuse("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture(scope="module")
def pages(college, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    predict(college, folder / "all.html")
    predict(college, folder / "top.html", top=3)
    return folder


@pytest.fixture
def visit(browser, pages):
    """Opens a page, and fails the test on any error, alert or request."""
    events, opened = [], []

    def visit(name="all.html", **options):
        page, address = browser.new_page(offline=True, **options), (pages / name).as_uri()
        opened.append(page)
        for kind in "console", "pageerror", "dialog":
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda request: request.url == address or events.append(request))
        page.goto(address)
        return page

    yield visit
    for page in opened:
        page.close()
    assert not events


def names(page, within=FIRST):
    return page.locator(f"{within} .name").all_inner_texts()


def test_search_sort_and_filter(visit):
    page = visit()
    assert "Activity up to 29 April 2025" in page.inner_text("main")
    assert names(page)[2] == "Zoë Quiet" and len(names(page)) == 20
    assert names(page, "[data-status='never started']") == ["Abe Absent"]
    assert names(page, "[data-status='long gone']") == ["Gail Gone"]
    assert "Lee Left" not in page.content()
    page.click(f"{FIRST} .more")
    assert len(names(page)) == 40

    page.fill("#search", "AMES")
    assert names(page) == ["Zoë Quiet", "Adam Watcher", "Zoë Quiet"]
    page.click(f"{FIRST} [data-sort=name]")
    assert names(page) == ["Adam Watcher", "Zoë Quiet", "Zoë Quiet"]
    page.click(f"{FIRST} [data-sort=name]")
    assert names(page)[-1] == "Adam Watcher"
    assert page.inner_text(f"{FIRST} [aria-sort=descending]") == "Learner"
    page.select_option("#course", "art")
    assert names(page, "main") == ["Zoë Quiet"]
    page.select_option("#course", "")
    page.fill("#search", "zoe quiet")
    page.check("#changed")
    assert page.inner_text("#found") == "1 on this list for “zoe quiet”, new or worse"


def test_a_learners_courses_are_reached_by_keyboard_even_beyond_the_top(visit):
    page = visit("top.html")
    assert len(names(page)) == 3
    page.keyboard.press("Tab")
    page.keyboard.type("zoe")
    for _ in range(8):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.locator("dialog td:nth-child(2)").all_inner_texts() == [
        "maths\nDr Ames",
        "art\nDr Ames",
    ]
    page.keyboard.press("Escape")
    assert not page.is_visible("dialog")
    assert page.inner_text(":focus") == "Zoë Quiet"


def test_ids_and_names_stay_text(visit):
    page = visit()
    for learner in SCRIPT, FORMULA:
        page.fill("#search", learner)
        page.click(f"{FIRST} .name")
        assert all(text in page.inner_text("dialog") for text in (learner, *PEOPLE[learner]))
        assert not page.locator("img, a").count()
        page.keyboard.press("Escape")
    policy = page.get_attribute("meta[http-equiv]", "content")
    assert policy.partition("script-src ")[2].startswith("'sha256-")


def test_it_reads_on_a_phone_without_colour_and_on_paper(visit):
    page = visit(viewport={"width": 320, "height": 640}, forced_colors="active")
    assert page.evaluate("() => document.documentElement.scrollWidth") == 320
    row = page.locator(f"{FIRST} tbody tr").nth(2)
    assert all(cell.bounding_box()["width"] > 100 for cell in row.locator("th, td").all())
    assert all(words in row.inner_text() for words in ("High", "New", "Nothing for 9 days"))
    page.emulate_media(media="print")
    assert row.is_visible() and not page.is_visible("#controls")


def test_a_mail_preview_that_runs_no_script_shows_the_first_rows(visit):
    text = visit("top.html", java_script_enabled=False).inner_text("main")
    assert "Nothing for 9 days" in text and PEOPLE[SCRIPT][0] in text
