"""A saved flow chart in a browser: offline, on a phone, by keyboard, and true to `predict`."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.datasets import load_wine

import ipbook as ip
from ipbook.models.naive_bayes import NaiveBayes

NAMES = ["<script>alert(1)</script>", "$a$ & 葡萄酒", "long" * 100]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Real wines, with gaps, a column of categories and awkward names."""
    X, y = load_wine(return_X_y=True, as_frame=True)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    X["proline"] = pd.qcut(X.proline, 3, labels=NAMES).astype(object)
    X = X.rename(columns={"flavanoids": '"><img src=x> flavanoids'})
    pursuit = ip.InformationPursuit(ip.Columns(), NaiveBayes()).fit(X, np.take(NAMES, y))
    chart, path = pursuit.flowchart(8), tmp_path_factory.mktemp("chart") / "chart.html"
    chart.save(path)
    return X, chart, path


def means(answer, value):
    """Whether a person who holds `value` would choose `answer`, going by its words alone."""
    if pd.isna(value) or isinstance(value, str):
        return answer == ("missing" if pd.isna(value) else value)
    low, high = re.match(r"(\S+) (?:to|or more)", answer), re.search(r"under (\S+)", answer)
    above, below = not low or value >= float(low[1]), not high or value < float(high[1])
    return bool(low or high) and above and below


def test_rows_led_through_the_page_get_what_predict_gives(browser, saved):
    X, chart, path = saved
    phone = {"viewport": {"width": 360, "height": 700}, "offline": True}
    with browser.new_page(**phone) as page:
        requests, asked = [], set()
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        shown = page.locator("section:visible")
        for (_, row), label in zip(X[::12].iterrows(), chart.predict(X[::12])):
            while answers := shown.locator("li a").all_inner_texts():
                asked.add(column := shown.locator("h1").inner_text())
                (place,) = [i for i, answer in enumerate(answers) if means(answer, row[column])]
                target = shown.locator("li a").nth(place).get_attribute("href")
                for _ in range(place + 1):
                    page.keyboard.press("Tab")
                page.keyboard.press("Enter")
                expect(page.locator(target)).to_be_focused()
                assert page.evaluate("document.documentElement.scrollWidth") <= 360
            assert shown.locator("h1").inner_text() == f"Result: {label}"
            shown.get_by_role("link", name="Start again").press("Enter")
            expect(page.locator("#step0")).to_be_focused()
        assert {"proline", '"><img src=x> flavanoids'} <= asked
        assert requests == [path.as_uri()] and page.locator("script, img").count() == 0


def test_a_double_click_answers_one_question_and_back_undoes_it(browser, saved):
    with browser.new_page() as page:
        page.goto(saved[2].as_uri())
        shown = page.locator("section:visible")
        link = shown.locator("li a").first
        target = link.get_attribute("href")
        link.dblclick(delay=30)
        expect(shown).to_have_id(target[1:])
        shown.get_by_role("link", name="Back").click()
        expect(shown).to_have_id("step0")
