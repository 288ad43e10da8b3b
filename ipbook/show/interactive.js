// Draws the parts of panels.py. Text always goes in as text nodes, never as markup.
const controls = document.getElementById("controls"), view = document.getElementById("view");
let redraw = () => {}; // called when the width or the theme changes

// The page around us hands over a port: we send our height, and it sends its text colour.
addEventListener("message", ({ ports: [port] }) => {
  if (!port) return;
  const main = document.querySelector("main");
  let width = main.offsetWidth;
  port.onmessage = ({ data }) => {
    const dark = Number(data.match(/\d+/g)[1]) > 128;
    if (dark !== isDark()) document.documentElement.classList.toggle("dark"), redraw();
  };
  const measure = () => port.postMessage(Math.ceil(main.getBoundingClientRect().height));
  new ResizeObserver(measure).observe(main);
  addEventListener("resize", () => {
    if (width !== main.offsetWidth) (width = main.offsetWidth), redraw();
  });
  redraw(), measure();
});
const isDark = () => document.documentElement.classList.contains("dark");

const maker = (space) => (parent, tag, attributes = {}, text = "") => {
  const node = parent.appendChild(document.createElementNS(`http://www.w3.org/${space}`, tag));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
};
const add = maker("1999/xhtml"), draw = maker("2000/svg");

// A labelled slider or list over `names`. Its value is an index.
function control({ label, names, start = 0, select = false }, changed) {
  const box = add(controls, "label", {}, label), shown = add(box, "output");
  const input = select ? add(box, "select") : add(box, "input", { type: "range", max: names.length - 1 });
  if (select) names.forEach((name, value) => add(input, "option", { value }, name));
  const name = () => select || input.setAttribute("aria-valuetext", (shown.textContent = names[input.value]));
  input.setAttribute("aria-label", label);
  input.autocomplete = "off"; // or the Back button would move it without telling us
  input.set = (value) => ((input.value = value), name());
  input.set(start);
  input.oninput = () => (name(), changed());
  return input;
}

// An axis over `values`: its ticks, and the share of the way along it at which a value lies.
function axis(values, limits) {
  let [low, high] = limits ?? [Infinity, -Infinity];
  if (!limits) {
    for (const v of values) if (v !== null) (low = Math.min(low, v)), (high = Math.max(high, v));
    if (low > high) low = high = 0;
    const margin = 0.04 * (high - low) || 0.5;
    (low -= low === 0 && high > 0 ? 0 : margin), (high += margin);
  }
  const rough = (high - low) / 6, power = 10 ** Math.floor(Math.log10(rough));
  let step = power * [1, 2, 5, 10].find((m) => m * power >= rough);
  if (values.every((v) => v % 1 === 0) && high - low > 2) step = Math.ceil(step);
  const ticks = [];
  for (let i = Math.ceil(low / step - 1e-9); i <= high / step + 1e-9; i++) ticks.push(+(i * step).toPrecision(6));
  return { ticks, share: (v) => (v === null ? NaN : (v - low) / (high - low)) };
}

// The palette's blue is too dim on a dark page, so there both of its blues are lighter.
const lit = (colour) => (isDark() && { [COLOURS[0]]: "#4aa3e8", [COLOURS[5]]: "#bfe3f9" }[colour]) || colour;
// Close to cividis, which the still figures use.
const HEAT = [[0, 34, 78], [124, 123, 120], [254, 232, 56]];
const shade = (v) => HEAT[1].map((mid, c) => mid + Math.abs(2 * v - 1) * (HEAT[v < 0.5 ? 0 : 2][c] - mid));
const unpack = (runs) => Array.from(runs.replace(/(\D)(\d+)/g, (_, c, n) => c.repeat(n)), (c) => (c.charCodeAt() - 97) / 15);

// So that colour is not all that tells series apart: a disc, a triangle, a square, and so on.
const SHAPES = [[16, 0], [3, 0], [4, 0.5], [3, 0.5], [4, 0]]; // corners, and a turn as a share of a side
function marker([x, y], size, series) {
  const [n, turn] = SHAPES[series % SHAPES.length], r = size * (1 + 3 / n ** 2);
  const angles = Array.from({ length: n }, (_, k) => (2 * Math.PI * (k + turn)) / n);
  return `M${angles.map((a) => [x + r * Math.sin(a), y - r * Math.cos(a)]).join("L")}z`;
}

// Each kind of part draws itself into `box`. `family` is the same part in every frame.
const PARTS = {
  text(part, box) {
    add(box, "div", {}, part.words ?? "");
  },
  svg(part, box) {
    box.insertAdjacentHTML("beforeend", part.markup);
  },
  table(part, box) {
    const table = add(box, "table");
    part.rows.forEach((entries, i) => {
      const row = add(table, "tr", i - 1 === part.highlight ? { class: "highlight" } : {});
      for (const entry of entries) add(row, i ? "td" : "th", {}, entry);
    });
  },
  bars(part, box, family) {
    const limit = part.limit ?? (family.reduce((most, p) => Math.max(most, ...p.y), 0) || 1);
    const rows = add(box, "div", { class: "rows" });
    part.labels.forEach((label, i) => {
      add(rows, "span", {}, label);
      const fill = i === part.highlight ? COLOURS[1] : "var(--accent)";
      const style = `width:${Math.max(0, (100 * part.y[i]) / limit)}%;background:${fill}`;
      add(add(rows, "div", { class: "track" }), "div", { style });
      add(rows, i === part.highlight ? "b" : "span", {}, part.shown[i]);
    });
    if (!part.legend || part.highlight === undefined) return;
    const entry = add(add(box, "div", { class: "legend" }), "span");
    draw(draw(entry, "svg", { width: 14, height: 10 }), "rect", { width: 14, height: 10, fill: COLOURS[1] });
    entry.append(part.legend);
  },
  image(part, box) {
    const [height, width, channels] = part.shape, zoom = Math.ceil(520 / width);
    const size = { width: width * zoom, height: height * zoom, role: "img", "aria-label": part.title ?? "Image" };
    const pen = add(box, "canvas", size).getContext("2d");
    const [pixels, seen, heat] = [part.pixels, part.seen, part.heat].map((runs) => runs && unpack(runs));
    for (let i = 0; i < width * height; i++) {
      const rgb = channels ? pixels.slice(3 * i, 3 * i + 3) : Array(3).fill(1 - pixels[i]);
      const coats = [`rgb(${rgb.map((v) => 255 * v)})`];
      if (seen && !seen[i]) coats.push("rgba(186,196,208,0.84)");
      if (heat) coats.push(`rgba(${shade(heat[i])},0.9)`);
      for (pen.fillStyle of coats) pen.fillRect((i % width) * zoom, Math.floor(i / width) * zoom, zoom, zoom);
    }
    part.boxes.forEach(([row, column, down, across], i) => {
      [pen.strokeStyle, pen.lineWidth] = i === part.boxes.length - 1 ? [COLOURS[3], 7] : [COLOURS[0], 3];
      pen.strokeRect(column * zoom, row * zoom, across * zoom, down * zoom);
    });
  },
  plot(part, box, family) {
    const kin = family.filter((p) => p.x === part.x && p.y === part.y);
    const all = [...new Set(kin.flatMap((p) => p.marks))];
    const across = axis(all.flatMap((m) => m.x), part.xlim);
    const up = axis(all.flatMap((m) => m.y.concat(m.low ?? [])), part.ylim);
    const left = 28 + 7 * Math.max(2, ...up.ticks.map((t) => `${t}`.length));
    const width = Math.max(160, Math.min(box.clientWidth, part.square ? 380 : 640)), w = width - left - 14;
    const h = part.square ? w : Math.round(Math.min(250, Math.max(180, 0.5 * w)));
    const svg = draw(box, "svg", { width, height: h + 48, role: "img", "aria-label": `${part.y} against ${part.x}` });
    const frame = draw(svg, "g", { transform: `translate(${left},8)`, "text-anchor": "middle" });
    const X = (v) => w * across.share(v), Y = (v) => h * (1 - up.share(v));
    for (const t of up.ticks) {
      draw(frame, "path", { d: `M0,${Y(t)}H${w}`, stroke: "var(--faint)" });
      draw(frame, "text", { x: -6, y: Y(t) + 4, "text-anchor": "end" }, t);
    }
    for (const t of across.ticks) {
      draw(frame, "path", { d: `M${X(t)},${h}v4`, stroke: COLOURS[6] });
      draw(frame, "text", { x: X(t), y: h + 17 }, t);
    }
    draw(frame, "path", { d: `M0,0V${h}H${w}`, stroke: COLOURS[6], fill: "none" });
    draw(frame, "text", { x: w / 2, y: h + 35 }, part.x);
    draw(frame, "text", { transform: `translate(${12 - left},${h / 2})rotate(-90)` }, part.y);
    draw(draw(frame, "clipPath", { id: `clip${w}x${h}` }), "rect", { x: -5, y: -5, width: w + 10, height: h + 10 });
    const area = draw(frame, "g", { "clip-path": `url(#clip${w}x${h})` }), legend = add(box, "div", { class: "legend" });
    let used = 0;
    for (const mark of part.marks) {
      const colour = lit(mark.colour ?? (mark.kind === "rule" ? COLOURS[6] : COLOURS[used++ % COLOURS.length]));
      const spots = (ys) => mark.x.map((x, i) => [X(x), Y(ys[i])]), fine = ([x, y]) => isFinite(x + y);
      const stroke = { stroke: colour, fill: "none", "stroke-width": mark.kind === "rule" ? 1.5 : 2.5, "stroke-linejoin": "round", "stroke-dasharray": mark.dashed ? "6 4" : "" };
      const fill = { fill: colour, opacity: mark.kind === "band" ? 0.25 : mark.x.length > 50 ? (isDark() ? 0.85 : 0.65) : 1 };
      const path = (ps) => ps.map((p, i) => (fine(p) ? (i && fine(ps[i - 1]) ? "L" : "M") + p : "")).join("");
      const peers = part.marks.filter((m) => m.label && m.kind === mark.kind && !m.dashed), series = peers.indexOf(mark);
      const dot = (spot, size) => marker(spot, size, Math.max(series, 0));
      const d = {
        line: () => path(spots(mark.y)),
        rule: () => (isFinite(X(mark.x[0])) ? `M${X(mark.x[0])},0V${h}` : isFinite(Y(mark.y[0])) ? `M0,${Y(mark.y[0])}H${w}` : ""),
        band: () => path([...spots(mark.y), ...spots(mark.low).reverse()].filter(fine)),
        points: () => spots(mark.y).filter(fine).map((p) => dot(p, mark.size)).join(""),
      }[mark.kind]();
      const stroked = mark.kind === "line" || mark.kind === "rule";
      draw(area, "path", { d, ...(stroked ? stroke : fill) });
      const beaded = mark.kind === "line" && series >= 0 && peers.length > 2, gap = Math.ceil(mark.x.length / 10);
      if (beaded) draw(area, "path", { d: spots(mark.y).filter((p, i) => fine(p) && i % gap === 0).map((p) => dot(p, 4)).join(""), fill: colour });
      if (!mark.label) continue;
      const entry = add(legend, "span"), key = stroked ? "M0,5H20" : mark.kind === "points" ? dot([10, 5], 4) : "M3,0h14v10H3z";
      const swatch = draw(entry, "svg", { width: 20, height: 10, overflow: "visible" });
      draw(swatch, "path", { d: key, ...(stroked ? stroke : fill) });
      if (beaded) draw(swatch, "path", { d: dot([10, 5], 4), fill: colour });
      entry.append(mark.label);
    }
  },
};

// Shows the frame that the controls select. Frames are in row-major order of the controls.
function explore({ frames, pool, controls: specs }) {
  const open = (part) => {
    if (part === null || typeof part !== "object") return part;
    if ("@" in part) return pool[part["@"]];
    for (const key in part) part[key] = open(part[key]);
    return part;
  };
  pool.forEach(open), open(frames);
  const inputs = specs.map((spec) => control(spec, () => redraw()));
  redraw = () => {
    const at = () => inputs.reduce((at, input, i) => at * specs[i].names.length + +input.value, 0);
    const last = inputs.at(-1);
    if (last?.type === "range") { // it ends where its frames do
      const first = at() - last.value;
      last.max = frames.slice(first, first + specs.at(-1).names.length).findLastIndex(Boolean);
      last.set(last.value);
    }
    const frame = frames[at()];
    while (view.children.length > frame.length) view.lastChild.remove();
    const boxes = frame.map((part, i) => {
      const box = view.children[i] ?? add(view, "div");
      box.className = `part ${part.kind}`;
      box.ariaLive = part.kind === "text" ? "polite" : "off";
      box.replaceChildren();
      return box;
    });
    frame.forEach((part, i) => {
      if (part.title) add(boxes[i], "div", { class: "title" }, part.title);
      PARTS[part.kind](part, boxes[i], frames.map((f) => f?.[i]).filter((p) => p?.kind === part.kind));
    });
  };
  redraw();
}
