"""Drawings of trees show every word, inside the figure, with none on top of another."""

from itertools import combinations
from xml.etree import ElementTree

import pytest
from matplotlib import pyplot as plt

from ipbook.finite import FiniteTask, exact_complexity, gallery, greedy_pursuit
from ipbook.show.trees import draw_tree, tree_svg

PETS = ["cat", "dog", "horse", "rabbit", "goat", "parrot"]
TREES = {
    "sorting": lambda: exact_complexity(gallery.sorting(4)).tree,
    "folded": lambda: greedy_pursuit(gallery.tic_tac_toe(), max_queries=4).tree,
    "long names": lambda: exact_complexity(gallery.guessing([1] * 6, PETS)).tree,
    "leaf": lambda: exact_complexity(gallery.guessing([1])).tree,
}


@pytest.mark.parametrize("name", TREES)
def test_words_neither_overlap_nor_leave_the_figure(name):
    ax = draw_tree(TREES[name]())
    boxes = [text.get_window_extent().padded(-1) for text in ax.texts if text.get_text()]
    assert all(ax.figure.bbox.count_contains(box.corners()) == 4 for box in boxes)
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    plt.close(ax.figure)


def test_each_answer_is_indented_below_its_question():
    weather = gallery.guessing([2, 1, 1], ["sun", "rain", "snow"])
    svg = ElementTree.fromstring(tree_svg(exact_complexity(weather).tree))
    rows = [(int(text.get("x")), text.text) for text in svg.iterfind("{*}text")]
    assert rows == [
        (20, "sun?"),
        (38, "no: rain?"),
        (56, "no: snow · 0.25"),
        (56, "yes: rain · 0.25"),
        (38, "yes: sun · 0.50"),
    ]


def test_a_folded_part_says_how_many_questions_remain():
    words = list(
        ElementTree.fromstring(tree_svg(exact_complexity(gallery.parity(6)).tree)).itertext()
    )
    assert len(words) == 31 and sum(word.endswith(": 2.0 more questions") for word in words) == 16


def test_a_tree_of_ten_leaves_fits_a_phone_without_shrinking():
    svg = ElementTree.fromstring(tree_svg(exact_complexity(gallery.seven_segments()).tree))
    assert int(svg.get("width")) <= 290 and int(svg.get("font-size")) >= 12


def test_names_stay_text():
    names = ["<script>&", r"$\oops$"]
    tree = exact_complexity(FiniteTask.from_samples([[n] for n in names], names)).tree
    words = "".join(ElementTree.fromstring(tree_svg(tree)).itertext())
    assert all(name in words for name in names)
    figure = draw_tree(tree).figure
    figure.canvas.draw()  # would fail if the second name were read as maths
    plt.close(figure)
