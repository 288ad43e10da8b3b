"""Interactive figures, drawn by a real browser."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from ipbook.show import panels
from ipbook.show.interactive import MAX_FRAMES, Select, Slider, explore

MARKUP = "</script><script>document.write('x')</script><b>'$1 & \"é\"</b> &amp;"


@pytest.fixture
def show(browser):
    with browser.new_page() as page:

        def show(figure):
            page.set_content(figure._repr_html_())
            return page.frame_locator("iframe")

        yield show


def product(a, b):
    return panels.text(f"{a} times {b} is {a * b}, as anyone can check by hand")


def test_the_controls_select_the_frame_that_python_computed(show):
    controls = {"a": Slider("A", range(2, 6), start=3), "b": Select("B", {"ten": 10, "one": 1})}
    frame = show(explore(product, alt="Products", **controls))
    expect(frame.locator("#view")).to_contain_text("3 times 10 is 30,")
    frame.get_by_role("slider").press("End")
    expect(frame.locator("#view")).to_contain_text("5 times 10 is 50,")
    frame.get_by_role("combobox").select_option(label="one")
    expect(frame.locator("#view")).to_contain_text("5 times 1 is 5,")


def countdown(length, step):
    return panels.text(f"{length - step} to go") if step <= length else None


def test_a_slider_ends_where_its_frames_do(show):
    controls = {"length": Select("Length", [5, 2]), "step": Slider("Step", range(9))}
    frame = show(explore(countdown, alt="Countdown", **controls))
    for length in ("5", "2", "5"):
        frame.get_by_role("combobox").select_option(label=length)
        expect(frame.get_by_role("slider")).to_have_attribute("max", length)
        frame.get_by_role("slider").press("End")
        expect(frame.locator("output").last).to_have_text(length)
        expect(frame.locator("#view")).to_have_text("0 to go")


def test_a_live_slider_stops_at_the_last_frame():
    figure = explore(countdown, length=Select("L", [2]), step=Slider("S", range(9)), alt="Count")
    _, slider, view = figure.live().children
    slider.index = 7
    assert slider.index == 2 and "0 to go" in view.value


def test_after_the_back_button_a_slider_agrees_with_its_figure(browser, tmp_path):
    figure = explore(product, a=Slider("A", range(9)), b=Select("B", [1]), alt="Products")
    (tmp_path / "figure.html").write_text(figure._repr_html_() + '<a href="next.html">next</a>')
    (tmp_path / "next.html").write_text("Next")
    with browser.new_page() as page:
        page.goto((tmp_path / "figure.html").as_uri())
        frame = page.frame_locator("iframe")
        frame.get_by_role("slider").press("End")
        page.wait_for_timeout(1500)  # the browser notes the controls a second after a change
        page.get_by_text("next").click()
        page.wait_for_url("**/next.html")
        page.go_back()
        page.wait_for_timeout(500)  # the browser restores controls after the page has loaded
        value = frame.get_by_role("slider").input_value()
        expect(frame.locator("output").first).to_have_text(value)
        expect(frame.locator("#view")).to_contain_text(f"{value} times 1")


def test_bars_explain_their_highlight_and_claim_no_certainty(show):
    values = [0.9895, 0.0104, 0.0001, 0]
    bars = panels.bars("abcd", values, title="P", limit=1, highlight=0, highlight_label="guess")
    frame = show(explore(lambda: bars, alt="Bars"))
    expect(frame.locator(".track + *")).to_have_text(["0.98", "0.01", "<0.01", "0.00"])
    expect(frame.locator(".legend")).to_have_text("guess")


@given(st.floats(1e-300, 1 - 1e-9), st.integers(1, 4))
def test_a_written_probability_is_a_true_statement(p, digits):
    words = panels.probability(p, f".{digits}f")
    shown = float(words.lstrip("<>"))
    assert 0 < shown < 1
    close_below = shown - 1e-9 <= p < shown + 10**-digits
    assert {"<": p < shown, ">": p > shown}.get(words[0], close_below)


def test_text_stays_text(show):
    parts = [
        panels.text(MARKUP),
        panels.table([MARKUP], []),
        panels.bars([MARKUP], [1], title="Bars"),
        panels.plot(panels.line([0, 1], [0, 1], MARKUP), x=MARKUP, y="y"),
    ]
    frame = show(explore(lambda n: parts, n=Select(MARKUP, [MARKUP]), alt=MARKUP))
    expect(frame.locator(".part").filter(has_text=MARKUP)).to_have_count(4)
    expect(frame.locator("option")).to_have_text(MARKUP)
    expect(frame.locator("b")).to_have_count(0)


@pytest.mark.parametrize("mark", [panels.points, panels.line])
def test_five_series_differ_in_more_than_colour(show, mark):
    plot = panels.plot(*(mark([0, 1], [0, 1], name) for name in "abcde"), x="x", y="y")
    keys = show(explore(lambda: plot, alt="Series")).locator(".legend path:last-child")
    expect(keys).to_have_count(5)
    assert len({key.get_attribute("d") for key in keys.all()}) == 5


def test_an_image_is_drawn_pixel_for_pixel(show):
    pixels = np.random.default_rng(0).random((5, 13)) < 0.3
    canvas = show(explore(lambda: panels.image(pixels), alt="Noise")).locator("canvas")
    reds = canvas.evaluate(
        """(canvas) => Array.from({length: 65}, (_, i) => canvas.getContext('2d').getImageData(
            (i % 13 + 0.5) * canvas.width / 13, (Math.floor(i / 13) + 0.5) * canvas.height / 5, 1, 1
        ).data[0])"""
    )
    assert reds == np.where(pixels, 0, 255).ravel().tolist()


def test_the_live_twin_recomputes_values_that_were_never_stored():
    figure = explore(product, a=Slider("A", [1]), b=Slider("B", [7]), alt="Products")
    slider, _, view = figure.live(a=Slider("A", range(100))).children
    slider.index = 61
    assert "is 427," in view.value and "is 427," not in figure._repr_html_()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Slider("A", []), "no values"),
        (lambda: Slider("A", [1, 2], start=3), "cannot start at 3"),
        (lambda: panels.image([[0, 255]]), "between 0 and 1"),
        (lambda: explore(product, a=Slider("A", range(MAX_FRAMES + 1)), alt=""), "fewer values"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
