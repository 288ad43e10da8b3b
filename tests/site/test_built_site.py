"""The site that `make book` wrote, served from a sub-path, in Chromium."""

import re

import pytest
from notebook_faults import PAGES, ROOT
from page_faults import DESKTOP, PHONE, page_faults, serve
from playwright.sync_api import expect

pytestmark = pytest.mark.site
HTML = ROOT / "_build/html"


@pytest.fixture(scope="module")
def site():
    if not HTML.exists():
        pytest.skip("needs the built site: run `make book`")
    with serve(HTML) as address:
        yield address


@pytest.mark.parametrize("page", PAGES)
def test_a_page_works(browser, site, page):
    assert page_faults(browser, site, page) == []


@pytest.mark.usefixtures("site")
def test_the_site_opens_from_disk_and_its_figures_follow_the_dark_theme(browser):
    with browser.new_page(viewport=DESKTOP, color_scheme="dark") as page:
        page.goto((HTML / "index.html").as_uri())
        page.wait_for_url("**/book/index.html")
        figure = page.frame_locator("iframe.ipbook-figure").first
        expect(figure.locator("html")).to_have_class("dark", timeout=30_000)


def test_chapters_are_numbered_through_the_parts(browser, site):
    with browser.new_page(viewport=DESKTOP) as page:
        page.goto(f"{site}book/index.html")
        titles = page.locator("nav.bd-links a.reference").all_text_contents()
    numbers = [int(found[1]) for title in titles if (found := re.match(r"\s*(\d+)\. ", title))]
    assert numbers == list(range(1, sum("/guide/" not in name for name in PAGES)))


@pytest.mark.usefixtures("site")
@pytest.mark.parametrize("page", PAGES)
def test_jupyterlab_gives_each_block_the_number_that_the_site_does(page):
    built = (HTML / f"{page}.html").read_text("utf-8")
    shown = re.findall(r'class="(?:caption-number|eqno)">\D*([\d.]+)', built)
    stored = re.findall(r":enumerator: ([\d.]+)", (ROOT / f"{page}.ipynb").read_text("utf-8"))
    assert stored == shown, "run `make refresh`"


def test_search_finds_a_chapter(browser, site):
    with browser.new_page(viewport=DESKTOP) as page:
        page.goto(f"{site}search.html?q=Huffman")
        found = page.locator("#search-results a[href*='twenty-questions']").first
        expect(found).to_be_visible(timeout=30_000)


def test_search_puts_an_api_entry_first_and_shows_no_tex(browser, site):
    with browser.new_page(viewport=DESKTOP) as page:
        page.goto(f"{site}search.html?q=measure")
        first = page.locator("#search-results li a").first
        expect(first).to_have_attribute("href", re.compile(r"#ipbook\.measure$"), timeout=30_000)
        page.goto(f"{site}search.html?q=Kraft")
        quoted = page.locator("#search-results .context").first
        expect(quoted).to_contain_text("Kraft", timeout=30_000)
        expect(quoted).not_to_contain_text("\\")


@pytest.mark.parametrize("size", [DESKTOP, PHONE])
def test_the_first_screen_offers_two_ways_in(browser, site, size):
    with browser.new_page(viewport=size) as page:
        page.goto(f"{site}book/index.html")
        for way in ("Learn the subject", "Measure my task"):
            expect(page.get_by_role("link", name=way)).to_be_in_viewport(ratio=1)


def test_the_menu_opens_on_a_phone(browser, site):
    with browser.new_page(viewport=PHONE) as page:
        page.goto(f"{site}book/index.html")
        page.locator("button.primary-toggle:visible").first.click()
        page.locator("nav.bd-links a[href*='twenty-questions']").click()
        page.wait_for_url("**/twenty-questions.html")
