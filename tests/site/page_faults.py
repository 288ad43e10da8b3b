"""What can be wrong with a built page, as a reader finds it in a browser."""

import json
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

SUB_PATH = "/some/folder/"
DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 360, "height": 740}

# Clicks the middle of each solution's words, as a reader does, and lists those that stay shut.
UNFOLD = """[...document.querySelectorAll('.toggle-hidden > .admonition-title')].filter(title => {
    title.scrollIntoView({block: 'center', behavior: 'instant'});
    const {left, top, height} = title.getBoundingClientRect();
    document.elementFromPoint(left + 90, top + height / 2).click();
    return title.parentNode.matches('.toggle-hidden');
}).map(title => title.innerText)"""
NO_COPY_BUTTON = """[...document.querySelectorAll('article pre')]
    .filter(pre => !pre.parentNode.querySelector('.copybtn')).map(pre => pre.textContent)"""
UNSIGNED = """[...document.querySelectorAll('article :is(table, img, div.math mjx-math)')]
    .filter(part => part.checkVisibility() && part.getBoundingClientRect().right > innerWidth)
    .filter(part => !part.closest('.scroll-sign + *')).map(part => part.textContent.slice(0, 60))"""
TINY_TEXT = """[...document.querySelectorAll('svg text')].some(text => {
    const {a, b} = text.getScreenCTM();
    return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b) < 11;
})"""
SHRUNKEN = """[...document.querySelectorAll('article img[src*=svg]:not([width])')]
    .filter(chart => chart.width < 0.85 * chart.naturalWidth).map(chart => chart.alt)"""
BAD_MATHS = """[...document.querySelectorAll('article .math')]
    .filter(m => !m.querySelector('mjx-container')
        || m.querySelector('mjx-merror, [mathcolor=red]'))
    .map(m => m.textContent)"""
RAW_MARKUP = r"""[...document.querySelectorAll('article p')]
    .filter(p => !p.closest('.cell_output'))
    .map(p => [...p.childNodes].filter(n => n.nodeType === Node.TEXT_NODE).map(n => n.data).join())
    .filter(text => /:::|\$\$|\\[a-z]{2,}|\]\(/.test(text))"""
DRAWN = """view => view.innerHTML
    + [...view.querySelectorAll('canvas')].map(canvas => canvas.toDataURL()).join()"""
THREE_FRAMES = "async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame) }"
SPILLS = "document.documentElement.scrollWidth > document.documentElement.clientWidth + 1"
FITS = "Math.abs(document.querySelector('main').offsetHeight - innerHeight) < 3"


class Handler(SimpleHTTPRequestHandler):
    """Serves below SUB_PATH only, so a link that assumes the host's root is not found."""

    def translate_path(self, path):
        inside = path.startswith(SUB_PATH)
        return super().translate_path(path.removeprefix(SUB_PATH) if inside else "/nothing-here")

    def log_message(self, *_):
        pass


@contextmanager
def serve(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{SUB_PATH}"
        finally:
            server.shutdown()


def page_faults(browser, site, name):
    faults = []

    def refuse(route):
        faults.append(f"outside request: {route.request.url}")
        route.abort()

    with browser.new_page(viewport=DESKTOP) as page:
        page.route(lambda url: not url.startswith(site), refuse)
        page.on("pageerror", lambda error: faults.append(f"script error: {error}"))
        page.on("response", lambda got: got.ok or faults.append(f"not found: {got.url}"))
        page.goto(f"{site}{name}.html")
        page.evaluate("window.MathJax?.startup?.promise")
        faults += [f"does not open: {title}" for title in page.evaluate(UNFOLD)]
        faults += [f"no copy button: {code[:60]}" for code in page.evaluate(NO_COPY_BUTTON)]
        faults += [f"maths not typeset: {tex}" for tex in page.evaluate(BAD_MATHS)]
        faults += [f"markup shown as text: {text}" for text in page.evaluate(RAW_MARKUP)]
        faults += download_faults(page)
        for size in (DESKTOP, PHONE):
            page.set_viewport_size(size)
            if page.evaluate(SPILLS):
                faults.append(f"scrolls sideways at {size['width']} pixels")
        page.evaluate(THREE_FRAMES)
        faults += [f"clipped, with no sign of it: {text}" for text in page.evaluate(UNSIGNED)]
        faults += [f"shrunk until unreadable: {alt}" for alt in page.evaluate(SHRUNKEN)]
        for figure in page.query_selector_all("iframe.ipbook-figure"):
            title = figure.get_attribute("title")
            figure.scroll_into_view_if_needed()
            faults += [f"{fault} ({title})" for fault in figure_faults(figure.content_frame())]
    return faults


def download_faults(page):
    links = page.eval_on_selector_all("a.btn-download-source-button", "as => as.map(a => a.href)")
    files = [page.request.get(link) for link in links if link.endswith(".ipynb")]
    if not any(file.ok and json.loads(file.body())["cells"] for file in files):
        yield "offers no notebook to download"


def figure_faults(frame):
    """Use each control from the keyboard. The figure must change, and fit its frame."""
    view = frame.locator("#view")
    if not view.inner_html():
        yield "draws nothing"
        return
    frame.wait_for_function(FITS)
    controls = frame.locator("#controls").locator("input, select, button").all()
    for number, control in reversed(list(enumerate(controls, 1))):  # a first button may reset
        if not changes(control, view):
            yield f"control {number} changes nothing"
    if frame.evaluate(SPILLS):
        yield "is too wide for a phone"
    if frame.evaluate(TINY_TEXT):
        yield "has text too small for a phone"
    if frame.locator(".rows:has(b):not(:has(+ .legend))").count():
        yield "highlights a bar without saying why"


def changes(control, view):
    before = view.evaluate(DRAWN)
    kind, start = control.evaluate("control => [control.type, control.value]")
    if kind not in ("range", "select-one"):
        control.press("Space")
        return view.evaluate(DRAWN) != before
    for there, back in (("ArrowUp", "ArrowDown"), ("ArrowDown", "ArrowUp")):
        control.press(there)
        after = view.evaluate(DRAWN)
        if control.input_value() != start:
            control.press(back)
        if after != before:
            return True
    return False
