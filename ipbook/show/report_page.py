"""Reports and comparisons as plain HTML, which needs no script and so shows in any notebook."""

import base64
import html
import io
import textwrap
import warnings
from collections.abc import Callable

import matplotlib as mpl
from matplotlib.figure import Figure

from ipbook.report import Comparison, Estimate, Report
from ipbook.show.html import as_text, table
from ipbook.show.report import count_of, draw_hardest, metric_of
from ipbook.show.style import RC, RED

MAX_ROWS = 12


def report_html(report: Report) -> str:
    """The finding, its warnings and its curve, with the details folded below."""
    count, point, metric = count_of(report), report.point, metric_of(report)
    estimate, doubts = report._complexity(count=count)
    unit = "Mean cost" if count == "cost" else "Mean questions"
    name = f"{report.name}. " if report.name else ""
    parts = "pixels" if report._questions[0].grid else "input"
    return _page(
        _paragraph(f"{name}{unit} for 99% relative accuracy: {estimate}", "strong"),
        _paragraph(_by_rule(report, count)),
        _paragraph(
            f"Shown everything, the model's {metric} is {report.full_accuracy:.1%}; always "
            f"guessing the commonest class gives {report.baseline_accuracy:.1%}. Stopping at "
            f"{point.rule} {point.threshold:g}, pursuit scores {point.accuracy:.1%} with "
            f"{point.queries:.2f} questions, and sees {report.share_seen:.1%} of the {parts}. "
            "The tables below describe that point."
        ),
        *_warnings(report.warnings + doubts),
        _image(
            lambda figure: report.plot(figure.subplots()),
            f"The {metric} against the mean number of questions, for each stopping rule",
        ),
        _folded("The questions most asked", _questions(report)),
        _folded("What each class takes", _classes(report)),
        _folded("The hardest examples", _hardest(report)),
        _folded("What was measured", _setup(report)),
    )


def comparison_html(comparison: Comparison) -> str:
    """The table and the plot of a comparison."""
    rows = [
        (
            row.Index,
            Estimate(row.value, row.low, row.high),
            row.rule,
            f"{row.full_accuracy:.1%}",
            f"{row.baseline_accuracy:.1%}",
            ", ".join(row.overlaps) or "none",
        )
        for row in comparison.table.itertuples()
    ]
    unit = "Cost" if comparison.count == "cost" else "Questions"
    level = f"{comparison.level * 100:g}% {'relative ' * comparison.relative}accuracy"
    header = ["Task", f"{unit} for {level}", "Rule", "Shown everything", "Baseline", "Overlaps"]
    return _page(
        *_warnings(comparison.warnings),
        table(header, rows),
        _image(
            lambda figure: comparison.plot(figure.subplots()),
            f"Each task's accuracy against its questions, with intervals at {level}",
        ),
    )


def _by_rule(report: Report, count: str) -> str:
    """The rules can differ greatly, since confidence never gives up on an ambiguous input."""
    best = report._best_rule(count=count)
    others = [
        f" By the {rule.name} rule: {report._complexity(rule=rule.name, count=count)[0]}."
        for rule in report.rules
        if rule.name != best
    ]
    return f"That is by the {best} rule.{''.join(others)}"


def _questions(report: Report) -> str:
    top = report.per_question[:MAX_ROWS].itertuples()
    rows = [(name, f"{share:.0%}", f"{turn:.1f}") for name, share, turn in top]
    return table(["Question", "Asked of", "Mean turn"], rows)


def _classes(report: Report) -> str:
    classes = report.per_class.sort_values("cost", ascending=False, kind="stable")
    rows = [
        (row.Index, row.examples, f"{row.accuracy:.1%}", f"{row.queries:.2f}", f"{row.cost:.2f}")
        for row in classes[: 2 * MAX_ROWS].itertuples()
    ]
    rest = len(classes) - len(rows)
    note = _paragraph(f"report.per_class has the {rest} cheaper classes too.") if rest else ""
    header = ["Class", "Examples", "Accuracy", "Questions"] + ["Cost"] * (
        count_of(report) == "cost"
    )
    return table(header, (row[: len(header)] for row in rows)) + note


def _hardest(report: Report) -> str:
    hardest = report.hardest(len(report._pictures) or 5)
    rows = [
        (row.Index, row.row, row.label, row.prediction, row.queries, f"{row.confidence:.2f}")
        for row in hardest.itertuples()
    ]
    parts = [table(["Example", "Row", "Label", "Prediction", "Questions", "Confidence"], rows)]
    if report._pictures:
        alt = "The hardest pictures, with the pixels that were seen tinted orange"
        parts.append(_image(lambda figure: draw_hardest(report, figure), alt))
    steps = report.explain(hardest.index[0])
    rows_of_steps = [(*step[:4], f"{step[4]:.2f}") for step in steps[:MAX_ROWS].itertuples()]
    parts += [
        _paragraph(f"The first turns of report.explain({hardest.index[0]}):"),
        table(["Turn", "Question", "Answer", "Likeliest", "Confidence"], rows_of_steps),
    ]
    return "".join(parts)


def _setup(report: Report) -> str:
    setup = {key: value for key, value in report.setup.items() if key != "reduction"}
    setup |= report.setup["reduction"] | {"stopping rules": ", ".join(map(repr, report.rules))}
    rows = [(key, textwrap.shorten(str(value), 300)) for key, value in setup.items()]
    caveat = (
        "Brackets hold 95% intervals over test examples. So many questions suffice with these "
        "queries and this model; the figure is no bound on the exact complexity."
    )
    return table(["Setting", "Value"], rows) + _paragraph(caveat)


def _page(*parts: str) -> str:
    return f'<div class="ipbook-report" style="max-width:42em">{"".join(parts)}</div>'


def _paragraph(words: str, tag: str = "span") -> str:
    return f"<p><{tag}>{as_text(words)}</{tag}></p>"


def _warnings(notes: list[str]) -> list[str]:
    style = f"border-left:4px solid {RED};padding-left:.6em"
    return [f'<p style="{style}">Warning. {as_text(note)}</p>' for note in dict.fromkeys(notes)]


def _folded(title: str, content: str) -> str:
    style = "display:list-item;cursor:pointer"  # JupyterLab would hide the triangle
    return f'<details><summary style="{style}">{title}</summary>{content}</details>'


def _image(draw: Callable[[Figure], object], alt: str) -> str:
    with mpl.rc_context(RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables show any script
        figure, png = Figure(), io.BytesIO()
        draw(figure)
        figure.savefig(png, format="png", dpi=144)
    source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    return f'<img src="{source}" alt="{html.escape(alt)}" width="557" style="max-width:100%">'
