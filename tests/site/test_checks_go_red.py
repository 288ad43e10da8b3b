"""The book's own Makefile and checks, on a one-page book with a fault put in."""

import shutil
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from notebook_faults import ROOT, notebook_faults
from page_faults import PHONE, UNSIGNED, page_faults, serve
from playwright.sync_api import expect

FIGURES = """
from IPython.display import SVG
from ipbook.show import panels
from ipbook.show.interactive import Slider, explore

display(explore(lambda n: panels.text(str(n)), n=Slider("n", range(3)), alt="sound"))
display(explore(lambda n: panels.text("still"), n=Slider("n", range(3)), alt="stuck"))
display(explore(lambda: panels.bars("ab", [1, 2], title="Bars", highlight=0), alt="orange"))
display(SVG('<svg xmlns="http://www.w3.org/2000/svg" width="700" height="9"/>'))
"""
WIDE = f"""
$$
{" + ".join("x" * 13)}
$$ (shrinks)

$$
{" + ".join("x" * 20)}
$$

| {"W" * 60} |
|---|
| a |
"""


class Book:
    def __init__(self, folder):
        self.folder, self.page = folder, folder / "book/index.ipynb"
        for part in ("book/_ext", "book/_static"):
            shutil.copytree(ROOT / part, folder / part)
        (folder / "tests").mkdir()
        for part in ("Makefile", "_config.yml", "tests/nbval.cfg"):
            shutil.copy(ROOT / part, folder / part)
        (folder / "_toc.yml").write_text("format: jb-book\nroot: book/index\n")

    def write(self, prose, code):
        cells = [new_markdown_cell(f"# Title\n\n{prose}"), new_code_cell(code)]
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), self.page)

    def make(self, target):
        """What a target prints if it fails, and nothing if it passes."""
        command = ["make", target, f"BIN={sys.prefix}/bin", "READY=", "JOBS=1"]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        return done.stdout + done.stderr if done.returncode else ""

    def faults_in(self, browser):
        assert self.make("book") == ""
        with serve(self.folder / "_build/html") as site:
            return page_faults(browser, site, "book/index")


@pytest.fixture
def book(tmp_path):
    return Book(tmp_path)


def test_an_unexecuted_notebook_and_a_changed_number(book):
    book.write("", "print(3 / 2)")
    assert "not executed" in notebook_faults(nbformat.read(book.page, 4))[0]
    assert book.make("refresh") == ""
    assert notebook_faults(nbformat.read(book.page, 4)) == []
    assert book.make("nbval") == ""
    book.page.write_text(book.page.read_text().replace("3 / 2", "5 / 2"))
    assert "Cell outputs differ" in book.make("nbval")


def test_a_cell_that_needs_a_file_of_the_repository(book):
    book.write("", "open('_static/book.css')")
    assert "FileNotFoundError" in book.make("book")


def test_a_dead_cross_reference(book):
    book.write("See [the proof](#nowhere).", "")
    assert "target not found: 'nowhere'" in book.make("site")


def test_faults_that_only_a_browser_shows(book, browser):
    prose = r"$x^2$ is fine, unlike $\frac{1$ and $\nosuchmacro$. <script>nothing()</script>"
    book.write(f"{prose}\n{WIDE}", FIGURES)
    assert [fault.split(":")[0] for fault in book.faults_in(browser)] == [
        "script error",
        "maths not typeset",
        "maths not typeset",
        "shrunk until unreadable",
        "control 1 changes nothing (stuck)",
        "highlights a bar without saying why (orange)",
    ]
    with browser.new_page(viewport=PHONE) as page:
        page.goto((book.folder / "_build/html/book/index.html").as_uri())
        expect(page.locator(".scroll-sign")).to_have_count(2, timeout=30_000)
        assert "font-size" in page.locator("#equation-shrinks mjx-math").get_attribute("style")
        page.evaluate("document.querySelectorAll('.scroll-sign').forEach(sign => sign.remove())")
        assert len(page.evaluate(UNSIGNED)) == 2
