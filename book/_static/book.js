// What the site needs beyond its theme: equations that fit, signs of scrolling, readable search.
const SMALLEST = 0.75; // an equation that would have to shrink further scrolls instead

function fit(equation) {
  const formula = equation.querySelector("mjx-math");
  if (!formula || !equation.clientWidth) return;
  formula.style.fontSize = "";
  const scale = (formula.parentElement.clientWidth - 4) / formula.offsetWidth;
  if (scale < 1) formula.style.fontSize = `${100 * Math.max(scale, SMALLEST)}%`;
}

// Phones hide their scroll bars, so say when a table or an equation goes on past the edge.
function signpost(box) {
  const parts = [box, ...box.querySelectorAll("div, pre, mjx-container")];
  const clipped = parts.filter((part) => !part.closest("details:not([open])")).some(
    (part) => part.scrollWidth > part.clientWidth + 2 && /auto|scroll/.test(getComputedStyle(part).overflowX),
  );
  if (box.previousElementSibling?.matches(".scroll-sign")) box.previousElementSibling.remove();
  if (clipped) box.insertAdjacentHTML("beforebegin", '<div class="scroll-sign" aria-hidden="true">Scroll sideways →</div>');
}

addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  const watcher = new ResizeObserver((changes) =>
    requestAnimationFrame(() => changes.forEach(({ target }) => (target.matches(".math") && fit(target), signpost(target)))),
  );
  const boxes = "div.math, .pst-scrollable-table-container, .text_html, .cell_output .highlight";
  document.querySelectorAll(`article :is(${boxes})`).forEach((box) => watcher.observe(box));
});

// A search result quotes its page's text, which holds formulas as TeX. Keep only the plain ones.
document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search === "undefined") return;
  const htmlToText = Search.htmlToText;
  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    page.querySelectorAll("iframe, summary, .onlyprint").forEach((part) => part.remove());
    for (const formula of page.querySelectorAll(".math")) {
      const tex = formula.textContent.trim().slice(2, -2);
      formula.textContent = /[\\_^{]/.test(tex) ? "[formula]" : tex;
    }
    return htmlToText(page.documentElement.outerHTML, anchor);
  };
});
