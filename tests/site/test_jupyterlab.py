"""A chapter, and the widget that asks a person, in a real JupyterLab, on loopback."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time

import nbformat
import pytest
from notebook_faults import ROOT
from page_faults import DRAWN
from playwright.sync_api import expect

CHAPTER = ROOT / "book/counting/nearly-enough.ipynb"
PATIENCE = 120_000  # milliseconds
ORACLE = """
import warnings
import numpy as np
import pandas as pd
import ipbook as ip
from ipbook.models.baselines import DecisionTree
from ipbook.models.naive_bayes import NaiveBayes
from ipbook.show.oracle import oracle

signs = pd.DataFrame({"fever": ["no", "yes"] * 8, "$a$ <b>rash": ["no"] * 8 + ["yes"] * 8})
illness = ["<i>pox</i> $x$" if set(row) == {"yes"} else "well" for row in signs.values]
queries = ip.Columns(panels={"signs": list(signs)})
warnings.simplefilter("ignore", UserWarning)  # so few rows draw warnings
tree = DecisionTree()
display(ip.measure(signs, illness, model=tree, stop=ip.Confidence(), cv=2, name="$a$ and $b$"))
display(oracle(ip.InformationPursuit(queries, tree).fit(signs, illness)))

sizes = pd.DataFrame({"height": range(40), "width": [*range(20)] * 2}) / 7
large = sizes.sum(axis=1) > 4
display(oracle(ip.InformationPursuit(model=NaiveBayes(), stop=ip.Budget(2)).fit(sizes, large)))
corners = np.eye(4, dtype=bool).reshape(4, 2, 2).repeat(5, axis=0)
oracle(ip.InformationPursuit(ip.Patches(2), NaiveBayes()).fit(corners, np.repeat([*"abcd"], 5)))
"""


@pytest.fixture
def lab(tmp_path):
    """The address of the chapter in a server that shares no settings with the user's own."""
    notebook = nbformat.read(CHAPTER, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(ORACLE))
    nbformat.write(notebook, tmp_path / CHAPTER.name)
    shutil.copy(CHAPTER.with_name("twenty-questions.ipynb"), tmp_path)
    settings = tmp_path / "config/lab/user-settings/@jupyterlab/notebook-extension"
    settings.mkdir(parents=True)
    (settings / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')
    token = secrets.token_hex()
    folders = {f"JUPYTER_{n.upper()}_DIR": str(tmp_path / n) for n in ("config", "data", "runtime")}
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment = os.environ | folders | {"JUPYTER_TOKEN": token}
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        try:
            deadline = time.monotonic() + PATIENCE / 1000
            while not list(tmp_path.glob("runtime/jpserver-*-open.html")):
                assert server.poll() is None and time.monotonic() < deadline, "Lab did not start"
                time.sleep(0.2)
            (notice,) = tmp_path.glob("runtime/jpserver-*.json")
            url = json.loads(notice.read_text())["url"]
            yield f"{url}lab/tree/{CHAPTER.name}?token={token}"
        finally:
            server.terminate()


def test_theorems_and_maths_render_and_live_widgets_respond(browser, lab):
    with browser.new_page(viewport={"width": 1280, "height": 900}) as page:
        page.set_default_timeout(PATIENCE)
        page.goto(lab)
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'"
        )
        still = page.get_by_alt_text("The questions needed fall")
        expect(still).to_be_visible(timeout=PATIENCE)
        assert still.evaluate("picture => picture.naturalHeight") > 200
        page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")

        prose = page.locator(".jp-MarkdownCell .myst")
        for title in (r"Theorem\s4\.1", r"Exercise\s4\.2"):
            block = prose.locator("aside, details").filter(has_text=re.compile(title))
            expect(block.first).to_be_visible()
        expect(prose.filter(has_text=re.compile(r"numbering:|enumerator"))).to_have_count(0)
        expect(prose.locator(".katex, mjx-container").first).to_be_visible()
        expect(prose.locator(".katex-error, mjx-merror")).to_have_count(0)
        expect(prose.filter(has_text=":::")).to_have_count(0)
        expect(prose.filter(has_text=re.compile(r"Proof\s\d"))).to_have_count(0)
        expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
        expect(page.locator(".jp-RenderedImage img").first).to_be_visible()

        slider = page.locator(".widget-slider .noUi-handle")
        widget = page.locator(".widget-vbox").filter(has=slider).first
        figure = widget.locator("iframe")
        drawn = figure.content_frame.locator("#view:has(.part)")
        before, source = drawn.evaluate(DRAWN), figure.get_attribute("srcdoc")
        widget.locator(slider).first.press("ArrowRight")
        expect(figure).not_to_have_attribute("srcdoc", source, timeout=PATIENCE)
        assert drawn.evaluate(DRAWN) != before
        panel, numbers, patch = (
            page.locator(".widget-vbox").filter(has_text="Start again").nth(n) for n in range(3)
        )
        answer_a_panel(panel)
        answer_with_numbers(numbers)
        answer_a_patch(patch)
        report = page.locator(".ipbook-report")
        expect(report).to_contain_text("$a$ and $b$")
        expect(report.locator("mjx-container, b, i")).to_have_count(0)
        expect(report.locator("summary").first).to_contain_text("▸")

        expect(page.get_by_text("sailor 1.00")).to_be_hidden()  # a solution's output
        page.locator(".jp-showHiddenCellsButton").nth(2).click()
        expect(page.get_by_text("sailor 1.00")).to_be_visible()

        page.get_by_role("link", name="that is at least").click()
        page.wait_for_function(
            "jupyterapp.shell.currentWidget.content.activeCell?.model.id === 'thm-information'"
        )


def answer_a_panel(oracle):
    status = oracle.get_by_role("status")
    expect(status).to_have_text("Question 1: signs", timeout=PATIENCE)
    expect(oracle.locator(":scope > .widget-vbox > .widget-html")).to_have_text(
        ["fever", "$a$ <b>rash"]
    )
    expect(oracle.get_by_role("radio", checked=True)).to_have_count(0)
    for choice in oracle.get_by_role("radio", name="yes").all():
        choice.check()
    oracle.get_by_role("button", name="Answer").click()
    expect(status).to_contain_text("My answer is <i>pox</i> $x$.", timeout=PATIENCE)
    expect(oracle.locator("tr").first).to_contain_text("<i>pox</i> $x$")
    oracle.get_by_role("button", name="Start again").click()
    expect(status).to_have_text("Question 1: signs", timeout=PATIENCE)


def answer_with_numbers(oracle):
    status = oracle.get_by_role("status")
    expect(status).to_have_text("Question 1: height", timeout=PATIENCE)
    oracle.get_by_role("textbox").press_sequentially("2.75")
    oracle.get_by_role("button", name="Answer").dblclick(delay=100)
    expect(oracle).to_contain_text("Give an answer", timeout=PATIENCE)
    expect(oracle).to_contain_text("height: 2.75")
    expect(status).to_have_text("Question 2: width")
    oracle.get_by_role("button", name="Skip").click()
    expect(oracle).to_contain_text("width: skipped", timeout=PATIENCE)
    oracle.get_by_role("button", name="Back").click()
    expect(status).to_have_text("Question 2: width", timeout=PATIENCE)


def answer_a_patch(oracle):
    oracle.get_by_title("pixel at row 1, column 0").click()
    oracle.get_by_role("button", name="The rest are 0").click()
    oracle.get_by_role("button", name="Answer").click()
    expect(oracle.get_by_role("status")).to_contain_text("My answer is c.", timeout=PATIENCE)
