"""Re-execute notebooks in place, `JOBS` at a time, keeping nothing that differs from run to run.

Usage: python book/_ext/refresh.py NOTEBOOK...
"""

import base64
import io
import os
import re
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nbformat
from for_lab import adapt, chapter_of
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from PIL import Image
from playwright.sync_api import sync_playwright
from pybtex.database import parse_file
from pybtex.plugin import find_plugin

STILL = '<p class="ipbook-still">'
FITS = "Math.abs(document.querySelector('main').offsetHeight - innerHeight) < 3"


def execute(notebook):
    """Run the cells in an empty folder, as after a download, without bars or full benchmarks."""
    client = NotebookClient(notebook, timeout=600, record_timing=False, store_widget_state=False)
    client.coalesce_streams = True
    client.extra_arguments = ["--log-level=ERROR", "--HistoryManager.hist_file=:memory:"]
    with tempfile.TemporaryDirectory() as folder:
        client.execute(cwd=folder, env=os.environ | {"TQDM_DISABLE": "1", "IPBOOK_DATA": ""})
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    for data in shown(notebook, "image/png"):
        data["image/png"] = shrink(base64.b64decode(data["image/png"]))


def shown(notebook, kind):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return [output.data for output in outputs if kind in output.get("data", {})]


def shrink(png):
    """The picture in 256 colours, which takes a third of the room in the repository."""
    picture, stored = Image.open(io.BytesIO(png)), io.BytesIO()
    picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(stored, "png")
    return base64.b64encode(stored.getvalue()).decode()


def add_stills(notebook, earlier):
    """Follow each interactive figure with a picture of it, for notebooks that run no scripts."""
    known = {html.partition(STILL)[0]: html for html in earlier if STILL in html}
    for data in shown(notebook, "text/html"):
        if (figure := data["text/html"]).startswith('<iframe class="ipbook-figure"'):
            data["text/html"] = known.get(figure) or figure + still(figure)


def still(figure):
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        path = path or playwright.chromium.executable_path
        if not Path(path).exists():
            print("Without Chromium, a changed figure gets no still picture.")
            return ""
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 720, "height": 1200})
        page.set_default_timeout(120_000)
        page.set_content(figure)
        page.frames[1].wait_for_function(FITS)
        png = shrink(page.locator("iframe").screenshot())
    alt = re.search(r'title="([^"]*)"', figure)[1]
    return (
        f'{STILL}<img alt="{alt}" src="data:image/png;base64,{png}"><br>'
        "<em>A still picture. Run the cells to use its controls.</em></p>"
    )


def list_references(path):
    """Rewrite all but the first cell of the page, from the works that the book cites."""
    book = path.resolve().parents[1]
    pages = "".join(page.read_text("utf-8") for page in book.rglob("*.ipynb"))
    cited = set(re.findall(r"references\.ipynb#(?:cell-id=)?([\w-]+)\)", pages))
    works = [w for key, w in parse_file(book / "references.bib").entries.items() if key in cited]
    notebook = nbformat.read(path, as_version=4)
    notebook.cells[1:] = [
        nbformat.v4.new_markdown_cell(f"({w.key})=\n{w.text.render_as('markdown')}", id=w.key)
        for w in find_plugin("pybtex.style.formatting", "plain")().format_entries(works)
    ]
    nbformat.write(notebook, path)


def refresh(path):
    """Rewrite one notebook. If a cell raises, leave the file as it was and return the error."""
    start = time.monotonic()
    notebook = nbformat.read(path, as_version=4)
    earlier = [data["text/html"] for data in shown(notebook, "text/html")]
    try:
        execute(notebook)
    except CellExecutionError as error:
        return f"{path}: {error}"
    add_stills(notebook, earlier)
    adapt(notebook, chapter_of(path))
    nbformat.write(notebook, path)
    print(f"{time.monotonic() - start:4.0f} s  {path}", flush=True)
    return None


if __name__ == "__main__":
    paths = [Path(name) for name in sys.argv[1:]]
    for path in paths:
        if path.name == "references.ipynb":
            list_references(path)
    with ProcessPoolExecutor(int(os.environ.get("JOBS", 2))) as pool:
        errors = [error for error in pool.map(refresh, paths) if error]
    sys.exit("\n".join(errors) or None)
