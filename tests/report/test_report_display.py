"""Comparisons, pages and plots."""

import io
from dataclasses import replace

import pytest
from matplotlib.figure import Figure

import ipbook as ip

AWKWARD = ["<script>alert(1)</script>", r"$\nonsense{$", "=1+1", "_hidden"]


@pytest.fixture(scope="module")
def awkward(ladder):
    X = ladder[0].set_axis(AWKWARD[:3], axis=1)
    return X, [AWKWARD["ABCD".index(label)] for label in ladder[1]]


def test_the_plot_draws_the_curve(report):
    lines = {line.get_label(): line for line in report.plot(Figure().subplots()).lines}
    assert lines["budget rule"].get_ydata().tolist() == [0.5, 0.75, 0.875, 1]


def test_compare_ranks_tasks_and_says_which_overlap(report, ladder, counting):
    X, y = ladder
    easy = ip.measure(X, y == "A", (X, y == "A"), model=counting)
    comparison = ip.compare(report, easy, report, relative_accuracy=1.0)
    assert comparison.table.value.to_dict() == {"task 2": 1, "ladder": 1.75, "ladder (3)": 1.75}
    assert comparison.table.overlaps.tolist() == [[], ["ladder (3)"], ["ladder"]]
    assert not comparison.warnings
    assert ip.compare([report, easy]).table.equals(ip.compare(report, easy).table)


def test_compare_warns_when_the_queries_differ(corners, counting):
    reports = {k: ip.measure(*corners, None, ip.Patches(k), counting) for k in (1, 2)}
    with pytest.warns(UserWarning, match="different queries"):
        assert "different queries" in ip.compare(reports)._repr_html_()
    assert reports[2]._repr_html_().count("<img") == 2  # the curve, and the hardest pictures


def test_the_page_gives_the_count_under_every_rule(report):
    # By budget, the last eighth of the accuracy comes with the third question: 2 + 0.1 / 0.125.
    page = report._repr_html_()
    assert "That is by the information rule." in page and "By the budget rule: 2.80 (" in page


def test_compare_refuses_other_things(report):
    with pytest.raises(ValueError, match="takes reports"):
        ip.compare(report, "report.npz")


def test_names_stay_text_in_pages_and_plots(awkward, counting):
    report = ip.measure(*awkward, model=counting, name=AWKWARD[1])
    comparison = ip.compare(dict.fromkeys(AWKWARD, report))
    for page in (report._repr_html_(), comparison._repr_html_()):
        assert "<script" not in page and "&lt;script&gt;" in page
        assert page.count("$") == page.count("<span>$</span>") > 0
    ax = comparison.plot(Figure().subplots())
    ax.figure.savefig(io.BytesIO())
    assert [text.get_text() for text in ax.get_legend().get_texts()][:4] == AWKWARD


@pytest.mark.parametrize("name", ["x" * 400, "心脏病诊断"])
def test_a_saved_page_fits_a_phone_and_shows_any_name(report, name, browser, tmp_path):
    named = replace(report, name=name)
    comparison = ip.compare(named, report)
    page = browser.new_page(viewport={"width": 375, "height": 700})
    for thing in (named, comparison):
        thing.save(tmp_path / "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        assert name in page.inner_text("body")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.evaluate("[...document.images].every(i => i.src.startsWith('data:'))")
    comparison.save(tmp_path / "figure.svg")
    assert name[:5] in (tmp_path / "figure.svg").read_text("utf-8")
    named.save(tmp_path / "figure.pdf")
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")


def test_the_plot_ends_an_interval_where_the_table_does(report):
    comparison = ip.compare(report)
    spans = [list(line.get_xdata()) for line in comparison.plot(Figure().subplots()).lines[1:2]]
    assert spans == comparison.table[["low", "high"]].to_numpy().tolist()
