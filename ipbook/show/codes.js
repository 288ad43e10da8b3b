// The figure of codes.code_explorer. There are too many settings to store, so it merges here.
const weights = Array.from({ length: 100 }, (_, i) => i + 1);
controls.style.cssText = "display:grid;grid-template-columns:repeat(auto-fit,minmax(min(28%,170px),1fr));gap:4px 14px";
const sliders = data.names.map((label, i) => control({ label, names: weights, start: data.weights[i] - 1 }, () => redraw()));
const presets = add(controls, "div", { class: "presets" });
for (const [name, preset] of Object.entries(data.presets))
  add(presets, "button", {}, name).onclick = () => (sliders.forEach((slider, i) => slider.set(preset[i] - 1)), redraw());
const [treeBox, boundBox, verdict] = ["plot", "plot", "text"].map((kind) => add(view, "div", { class: `part ${kind}` }));
verdict.ariaLive = "polite";

// Huffman's tree. `cost` sums the weights of the merges, which is the total depth.
function merge(leaves) {
  const groups = [...leaves];
  while (groups.length > 1) {
    const [a, b] = groups.sort((a, b) => a.weight - b.weight).splice(0, 2), weight = a.weight + b.weight;
    groups.push({ weight, cost: a.cost + b.cost + weight, children: [b, a] });
  }
  return groups[0];
}

function drawTree(root) {
  const count = data.names.length, width = Math.min(treeBox.clientWidth, 380), step = (width - 140) / (count - 1);
  const svg = draw(treeBox, "svg", { width, height: 28 * count, role: "img", "aria-label": "Huffman's tree" });
  let row = 0;
  (function place(node, word) {
    const x = 8 + step * word.length;
    if (!node.children) {
      const y = 28 * row++ + 14, percent = Math.round((100 * node.weight) / root.weight) || "<1";
      draw(svg, "rect", { x, y: y - 4, width: 8, height: 8, fill: COLOURS[1] });
      draw(svg, "text", { x: x + 13, y: y + 4, style: "font-size:13px" }, `${node.name} ${percent}% · ${word}`);
      return y;
    }
    const [top, bottom] = node.children.map((child, digit) => place(child, word + digit)), y = (top + bottom) / 2;
    draw(svg, "path", { d: `M${x + step},${top}H${x}V${bottom}H${x + step}`, fill: "none", stroke: COLOURS[6], "stroke-width": 1.5 });
    draw(svg, "circle", { cx: x, cy: y, r: 5, fill: "var(--accent)" });
    return y;
  })(root, "");
}

redraw = () => {
  const root = merge(sliders.map((slider, i) => ({ name: data.names[i], weight: weights[slider.value], cost: 0 })));
  const p = sliders.map((slider) => weights[slider.value] / root.weight), length = root.cost / root.weight;
  const entropy = p.reduce((sum, chance) => sum - chance * Math.log2(chance), 0), most = Math.log2(p.length);
  const marks = [
    { kind: "band", x: [0, most], low: [0, most], y: [1, most + 1], label: "H to H + 1" },
    { kind: "points", x: [entropy], y: [length], size: 6, label: "Huffman's code" },
  ];
  const bound = { x: "Entropy, H (bits)", y: "Mean questions", xlim: [0, most], ylim: [0, most + 1], marks };
  treeBox.replaceChildren(), boundBox.replaceChildren();
  drawTree(root), PARTS.plot(bound, boundBox, [bound]);
  verdict.textContent = `The entropy is ${entropy.toFixed(3)} bits, and the best strategy asks ${length.toFixed(3)} questions.`;
};
redraw();
