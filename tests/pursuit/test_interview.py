"""A person as the input: answers are values, and an interview can be left and taken up again."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest

import ipbook as ip
from ipbook.models.naive_bayes import NaiveBayes
from ipbook.show.oracle import oracle

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "rating": rng.integers(1, 6, 600),
        "weight": np.where(rng.random(600) < 0.1, np.nan, rng.normal(3, 1, 600).round(2)),
        "smoker": rng.integers(0, 2, 600),
        "<b>$ward$": rng.choice(["east", "west", "north"], 600),
        "site": "one",
    }
)
Y = np.where((X.rating >= 4) * 2 + (X.weight > 3) + X.smoker >= 2, "<i>ill", "well")


def fitted(columns=X, queries=None, stop=None):
    return ip.InformationPursuit(queries or ip.Columns(), NaiveBayes(), stop).fit(X[[*columns]], Y)


@pytest.fixture(scope="module")
def pursuit():
    return fitted(stop=ip.Confidence(0.9))


def finish(interview, row):
    while (query := interview.ask()) is not None:
        interview.tell(row[interview.queries.name(query)])
    return interview


def test_telling_the_cells_gives_what_pursue_gives(pursuit):
    for (_, row), trace in zip(X[:40].iterrows(), pursuit.pursue(X[:40])):
        interview = finish(pursuit.interview(), row)
        assert interview.trace.queries.tolist() == trace.queries.tolist()
        assert interview.trace.answers.tolist() == trace.answers.tolist()
        assert list(interview.posterior.values()) == trace.posteriors[-1].tolist()
    with pytest.raises(ValueError, match="has stopped"):
        interview.tell(0)


@pytest.mark.parametrize(
    ("column", "said", "answer"),
    [
        ("rating", 3, "3"),
        ("rating", "3", "3"),
        ("rating", np.float32(1), "1"),
        ("weight", 2.0, "1.5 to under 4"),
        ("weight", 5.1, "4 or more"),
        ("weight", "under 1.5", "under 1.5"),
        ("weight", None, "missing"),
        ("smoker", "Yes", "1"),
        ("smoker", False, "0"),
    ],
)
def test_an_answer_is_a_value_or_a_name(column, said, answer):
    edges = {"weight": [1.5, 4]} if column == "weight" else None
    interview = fitted([column], ip.Columns(edges=edges)).interview()
    interview.tell(said)
    assert interview.queries.value_names(0)[interview.trace.answers[0, 0]] == answer


def test_a_position_is_refused_and_nothing_is_lost():
    interview = fitted(["<b>$ward$"]).interview()
    with pytest.raises(ValueError, match="1 is not an answer"):
        interview.tell(1)
    assert interview.ask() == 0 and interview.history == []


def test_a_panel_takes_a_list_or_a_row():
    pursuit = fitted(queries=ip.Columns(panels={"visit": ["smoker", "rating"]}))
    for answer in (["yes", 5], {"rating": 5, "smoker": 1}, pd.Series({"rating": 5, "smoker": 1})):
        assert pursuit.interview({"visit": answer}).trace.answers.tolist() == [[1, 4]]
    with pytest.raises(ValueError, match="also needs a value for 'smoker'"):
        pursuit.interview({"visit": {"rating": 5}})


def test_a_skip_tells_nothing_and_is_not_asked_again(pursuit):
    interview = pursuit.interview()
    before, skipped = interview.posterior, interview.ask()
    interview.skip()
    assert interview.posterior == before and interview.cost == 0
    assert skipped not in finish(interview, X.iloc[0]).trace.queries
    assert interview.history[0] == (pursuit.queries_.name(skipped), None)


def test_undo_restores_each_earlier_moment(pursuit):
    interview, moments = pursuit.interview(), []
    for act in (lambda: interview.tell(2), interview.skip):
        moments.append((interview.ask(), interview.posterior, interview.history))
        act()
    for moment in reversed(moments):
        interview.undo()
        assert (interview.ask(), interview.posterior, interview.history) == moment
    with pytest.raises(ValueError, match="nothing to undo"):
        interview.undo()


def test_a_history_resumes_through_json(pursuit):
    for _, row in X[:20].iterrows():
        first = pursuit.interview(known={"smoker": row.smoker, "site": "one"})
        if first.ask() is not None:
            first.skip()
        second = pursuit.interview(json.loads(json.dumps(first.history)))
        assert (second.ask(), second.posterior) == (first.ask(), first.posterior)
        resumed = pursuit.interview(json.loads(json.dumps(finish(first, row).history)))
        assert resumed.ask() is None and resumed.posterior == first.posterior


def test_the_order_of_what_is_known_does_not_matter():
    pursuit = fitted(stop=ip.Confidence(0.7))
    assert pursuit.interview({"rating": 2}).ask() is None  # until the next answer casts doubt
    for known in itertools.permutations([("rating", 2), ("smoker", 1)]):
        assert pursuit.interview(dict(known)).ask() == 1


def test_an_unknown_name_is_refused(pursuit):
    with pytest.raises(ValueError, match=r"no question 'wieght'.*\['weight'"):
        pursuit.interview({"wieght": 2})


def buttons(widget):
    return {button.description: button for button in widget.children[2].children}


def test_the_widget_invents_nothing_at_a_double_click(pursuit):
    widget = oracle(pursuit)
    _, form, _, message, beliefs = widget.children
    assert "&lt;i&gt;ill" in beliefs.value and form.children[1].value is None
    form.children[1].value = "2"
    for name in ["Answer", "Answer", "Skip", "Skip"]:
        buttons(widget)[name].click()
    assert [answer for _, answer in widget.interview.history] == ["2", None]
    assert "rating: 2" in beliefs.value and ": skipped" in beliefs.value
    buttons(widget)["Start again"].click()
    assert widget.interview.history == [] and buttons(widget)["Back"].disabled

    widget = oracle(pursuit, known={"rating": 2, "smoker": 1})
    question, form, _, message, _ = widget.children
    form.children[1].value = "heavy"
    buttons(widget)["Answer"].click()
    assert "heavy" in message.value and "Question 3: weight" in question.value
    form.children[1].value = "4.2"
    buttons(widget)["Answer"].click()
    assert widget.interview.history[-1] == ("weight", "4.2")
    buttons(widget)["Back"].click()
    assert "Question 3: weight" in question.value and form.children[1].value == ""


def test_a_patch_is_answered_by_its_pixels_and_none_is_asked_twice():
    pictures = np.zeros((8, 2, 3), dtype=bool)
    pictures[:, 0] = (np.arange(8)[:, None] >> np.arange(3)) & 1
    pursuit = ip.InformationPursuit(ip.Patches(2), NaiveBayes(), ip.Budget(2))
    pursuit.fit(pictures.repeat(5, axis=0), np.arange(8).repeat(5))
    interview = pursuit.interview()
    with pytest.raises(ValueError, match="255 is not an answer"):
        interview.tell([[0, 255], [0, 0]])
    while (query := interview.ask()) is not None:
        interview.tell(pictures[5, :, query : query + 2])
    assert interview.prediction == 5

    widget = oracle(pursuit, known={"patch at row 0, column 0": [0, 1, 0, 0]})
    grid, fill = widget.children[1].children
    shown = [(pixel.value, pixel.disabled) for pixel in grid.children]
    assert shown == [("1", True), (None, False), ("0", True), (None, False)]
    for button in (grid.children[1], fill, buttons(widget)["Answer"]):
        button.click()
    assert widget.interview.prediction == 6
