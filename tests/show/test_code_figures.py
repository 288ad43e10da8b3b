"""The drawings of prefix codes. The interactive one merges in the browser, so we check it there."""

import re

import numpy as np
from matplotlib.figure import Figure
from pytest import approx

from ipbook import finite
from ipbook.show.codes import code_explorer, draw_code

NAMES = ["ant", "bee", "<b>cow</b>", "doe", "eel", "fox"]


def test_each_label_is_drawn_at_the_depth_of_its_codeword():
    ax = draw_code(["11", "0", "10"], ["a", "b", "c"], Figure().subplots())
    drawn = [(text.get_text(), *map(int, text.get_position())) for text in ax.texts]
    assert drawn == [("b 0", 1, 0), ("c 10", 2, 1), ("a 11", 2, 2)]


def test_the_tree_in_the_browser_is_as_short_as_huffmans(browser):
    page = browser.new_page()
    page.set_content(code_explorer(NAMES, [1] * 6)._repr_html_())
    figure = page.frame_locator("iframe")
    extremes = [[32, 16, 8, 4, 2, 2], [100, 1, 1, 1, 1, 1], [7] * 6]
    for weights in [*extremes, *np.random.default_rng(0).integers(1, 101, (3, 6))]:
        for slider, weight in zip(figure.locator("input").all(), weights, strict=True):
            slider.fill(str(weight - 1))
        said = re.findall(r"\d\.\d+", figure.locator(".part.text").inner_text())
        truth = [finite.entropy(weights), finite.huffman_length(weights)]
        assert list(map(float, said)) == approx(truth, abs=6e-4)
        leaves = figure.get_by_label("Huffman's tree").locator("text").all_text_contents()
        depths = {leaf.split()[0]: len(leaf.split()[-1]) for leaf in leaves}
        assert np.average([depths[name] for name in NAMES], weights=weights) == approx(truth[1])


def test_a_preset_sets_every_slider_and_suits_a_finger(browser):
    with browser.new_page(viewport={"width": 320, "height": 900}) as page:
        figure = code_explorer(NAMES, [1] * 6, {"Halving": [32, 16, 8, 4, 2, 2]})
        page.set_content(figure._repr_html_())
        frame = page.frame_locator("iframe")
        frame.get_by_role("button").click()
        assert frame.get_by_role("button").bounding_box()["height"] >= 44
        assert frame.locator("output").all_text_contents() == ["32", "16", "8", "4", "2", "2"]
        assert re.findall(r"\d\.\d+", frame.locator(".part.text").inner_text()) == ["1.938"] * 2
