// The controls, and the graph that follows them.

const byId = (id) => document.getElementById(id);
const MECHANISMS = { convolution: showConvolution, maxPool: showPool, meanPool: showPool, dense: showDense, softmax: showSoftmax };
const wanted = { sample: 0, channel: 0, inner: 0 }; // kept while passing layers that have fewer
const pane = byId("graph");
const svg = pane.querySelector("svg");
let current = 0;

function go(position) {
  current = Math.max(0, Math.min(STEPS.length - 1, position));
  const step = STEPS[current];
  byId("count").textContent = `Step ${current + 1} of ${STEPS.length}`;
  byId("op").textContent = step.op;
  byId("module").textContent = step.module && `in ${step.module}`;
  byId("rule").textContent = step.rule;
  byId("slider").value = current + 1;
  byId("previous").disabled = current === 0;
  byId("next").disabled = current === STEPS.length - 1;
  followInGraph();
  show();
}

function show() {
  const step = STEPS[current];
  const [mechanism, flow] = [byId("mechanism"), byId("flow")];
  const picked = offerChoices(step);
  clearInterval(motion.timer);
  tip.hidden = true;
  mechanism.replaceChildren();
  flow.classList.toggle("compact", "window" in step);
  flow.classList.toggle("crowded", step.inputs.length > 2 || step.inputs.some((input) => input.expected > 1));
  const maps = showFlow(flow, step, picked);
  (MECHANISMS[step.view] ?? showOneCell)(mechanism, step, picked, maps, show);
  redraw();
}

const redraw = () => document.querySelectorAll("figure").forEach((figure) => figure.heatmap.draw());

/** Fill the pickers with what the page holds of this step, and return what they are set to. */
function offerChoices(step) {
  const arrays = [step.output, ...step.inputs].map((tensor) => arrayOf(tensor.value));
  const stacks = arrays.filter((array) => array.shape.length > (array.batched ? 3 : 2));
  const most = (counts) => Math.max(0, ...counts);
  const counts = {
    sample: arrays.some((array) => array.batched) ? PACK.samples.length : 0,
    channel: most(stacks.map((array) => array.kept[array.batched ? 1 : 0])),
    inner: most(stacks.filter((array) => !array.batched && array.shape.length > 3).map((array) => array.kept[1])),
  };
  if (step.view === "convolution") {
    const [, x, w] = arrays;
    const groupsHeld = Math.max(1, Math.floor(x.kept[1] / w.shape[1]));
    counts.channel = Math.min(w.kept[0], (groupsHeld * w.shape[0]) / step.groups);
  }
  const picked = {};
  for (const [name, count] of Object.entries(counts)) {
    picked[name] = Math.max(0, Math.min(wanted[name], count - 1));
    const option = (_, i) => new Option(name === "sample" ? PACK.samples[i] : i, i, false, i === picked[name]);
    byId(name).replaceChildren(...Array.from({ length: count }, option));
    byId(name).disabled = count < 2;
  }
  return picked;
}

function followInGraph() {
  const done = new Set();
  const waiting = new Map();
  for (const step of STEPS.slice(0, current + 1)) {
    done.add(step.output.node);
    for (const { node, received, expected } of step.inputs) {
      if (received < expected && node !== step.output.node) waiting.set(node, `${received} of ${expected}`);
      else if (received) waiting.delete(node);
    }
  }
  const active = byId(STEPS[current].output.node);
  svg.querySelectorAll(".tally").forEach((tally) => tally.remove());
  for (const node of svg.querySelectorAll(".node")) {
    node.classList.toggle("current", node === active);
    node.classList.toggle("done", done.has(node.id));
    node.classList.toggle("waiting", waiting.has(node.id));
    if (waiting.has(node.id)) {
      const { x, y, width } = node.getBBox();
      const tally = document.createElementNS(svg.namespaceURI, "text");
      for (const [name, value] of Object.entries({ class: "tally", x: x + width - 22, y: y + 3 })) tally.setAttribute(name, value);
      tally.textContent = waiting.get(node.id);
      node.parentNode.append(tally);
    }
  }
  for (const edge of svg.querySelectorAll(".edge:not(.constant)")) {
    const [first, last] = edge.getAttribute("class").match(/\d+/g).map(Number);
    edge.classList.toggle("ahead", first > current + 1);
    edge.classList.toggle("current", first === current + 1 || last === current + 1);
  }
  const [box, frame] = [active.getBoundingClientRect(), pane.getBoundingClientRect()];
  pane.scrollBy((box.left + box.right - frame.left - frame.right) / 2, (box.top + box.bottom - frame.top - frame.bottom) / 2);
}

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  redraw();
}

byId("slider").max = STEPS.length;
byId("slider").oninput = (event) => go(event.target.value - 1);
byId("previous").onclick = () => go(current - 1);
byId("next").onclick = () => go(current + 1);
for (const name of Object.keys(wanted)) {
  byId(name).onchange = (event) => ((wanted[name] = Number(event.target.value)), show());
}
document.onkeydown = (event) => {
  const [back, forth] = [current - 1, current + 1]; // a presenter's clicker sends the page keys
  const target = { ArrowLeft: back, PageUp: back, ArrowRight: forth, PageDown: forth, Home: 0, End: Infinity }[event.key];
  if (target === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  go(target);
};
svg.onclick = (event) => {
  const id = event.target.closest(".node")?.id;
  const own = STEPS.findIndex((step) => step.output.node === id);
  const position = own >= 0 ? own : STEPS.findLastIndex((step) => step.inputs.some((input) => input.node === id));
  if (position >= 0) go(position);
};

// The graph shrinks to fit its pane only while it stays legible; after that the pane scrolls.
const naturalWidth = svg.viewBox.baseVal.width;
svg.style.width = `clamp(${naturalWidth / 21}rem, 100%, ${naturalWidth / 12}rem)`;
const limits = [
  PACK.samples.length < PACK.batch && `${PACK.samples.length} of the ${PACK.batch} samples (a weight's gradient sums them all)`,
  PACK.arrays.some(({ kept, shape, batched }) => kept.some((size, axis) => size < shape[axis] && (axis || !batched))) &&
    "the first channels, rows and columns of large tensors",
].filter(Boolean);
byId("held").textContent = limits.length ? `The page holds ${limits.join(" and ")}.` : "";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
byId("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");
const goToLink = () => go((parseInt(location.hash.slice(1), 10) || 1) - 1);
addEventListener("hashchange", goToLink);
addEventListener("resize", () => (followInGraph(), redraw()));
setTheme(prefersDark.matches);
goToLink();
