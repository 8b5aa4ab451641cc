// The graph as a list that can be searched: a row for each layer, data at the top, and an arc for each edge that skips rows.

const ROW = 30; // The height of a row, and the width left of the rows, in the units of the arcs' drawing
const GUTTER = 44;
const outline = { rows: [], opened: undefined };
const search = byId("search");

/** A layer is listed by its name. A lone op is listed by the user's name for its result, or else by its own. */
function titlesOf(layer) {
  const { name, kind, ops } = LAYERS[layer];
  const { module, output } = OPS[ops[0]];
  const result = TENSORS[output.tensor];
  if (name || result.named) return { title: name || result.name, detail: kind };
  return { title: kind, detail: module && `in ${module}` };
}

/** The rows from top to bottom. Layer number `opened` also gets a row for each of its ops. */
function rowsOf(opened) {
  const rows = [];
  const listed = new Set();
  for (const [layer, { name, ops }] of [...LAYERS.entries()].reverse()) {
    const inputs = ops.flatMap((op) => OPS[op].inputs.map((input) => input.tensor));
    for (const tensor of inputs.filter((each) => TENSORS[each].listed)) {
      if (!listed.has(tensor))
        rows.push({ id: `tensor-${tensor}`, kind: "leaf", title: TENSORS[tensor].name, layer, tensor, ops: [] });
      listed.add(tensor);
    }
    const weights = inputs.filter((each) => TENSORS[each].maker === null && !TENSORS[each].listed);
    const rowOf = (op) => ({ layer, tensor: OPS[op].output.tensor, ops: [op] });
    const isOpen = layer === opened && ops.length > 1;
    const whole = { ...rowOf(ops[0]), id: `layer-${layer}`, kind: "layer", weights, ...titlesOf(layer) };
    if (!isOpen) rows.push({ ...whole, ops });
    else
      rows.push(
        ...ops
          .toReversed()
          .map((op) => ({ ...rowOf(op), id: `op-${op}`, kind: "op", title: OPS[op].title, detail: `in ${name}`, op })),
      );
  }
  return rows;
}

function buildOutline(opened) {
  const rows = rowsOf(opened);
  for (const row of rows) {
    const tensors = [row.tensor, ...(row.weights ?? [])].map((tensor) => TENSORS[tensor]);
    const trouble = tensors.find((tensor) => tensor.trouble)?.trouble;
    const shape = tuple(tensors[0].shape);
    const { detail } = row;
    row.tally = element("i", "tally");
    row.button = button(row.id, element("b", "", row.title), () =>
      row.kind === "op" ? goToOp(row.op) : goToLayer(row.layer),
    );
    row.button.append(element("span", "", detail || shape), row.tally);
    row.button.className = `row ${row.kind}`;
    row.button.classList.toggle("trouble", Boolean(trouble));
    row.button.title = [row.title, detail, shape, tensors[0].norm && `gradient norm ${tensors[0].norm}`, trouble]
      .filter(Boolean)
      .join("\n");
    row.words = [
      row.title,
      detail,
      trouble,
      ...row.ops.map((op) => OPS[op].title),
      ...tensors.map((tensor) => tensor.name),
    ]
      .join(" ")
      .toLowerCase();
  }
  byId("rows").replaceChildren(drawEdges(rows), ...rows.map((row) => row.button));
  Object.assign(outline, { rows, opened });
  filterOutline();
}

function drawEdges(rows) {
  const svgElement = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const svg = svgElement("svg");
  svg.setAttribute("viewBox", `0 0 ${3 * GUTTER} ${rows.length * ROW}`);
  const rowOfTensor = new Map(
    rows.flatMap((row, i) => [row.tensor, ...row.ops.map((op) => OPS[op].output.tensor)].map((tensor) => [tensor, i])),
  );
  rows.forEach((row, lower) => {
    const uppers = new Set(row.ops.flatMap((op) => OPS[op].inputs.map((input) => rowOfTensor.get(input.tensor))));
    row.edges = [...uppers]
      .filter((upper) => upper < lower)
      .map((upper) => {
        const [top, bottom] = [(upper + 0.5) * ROW, (lower + 0.5) * ROW];
        const bulge = GUTTER - Math.min(GUTTER * 1.25, 14 * Math.sqrt(lower - upper));
        const arc = `M${GUTTER} ${top} C${bulge} ${top} ${bulge} ${bottom} ${GUTTER} ${bottom}`;
        const path = svg.appendChild(svgElement("path"));
        path.setAttribute("d", lower - upper === 1 ? `M${2 * GUTTER} ${top} V${bottom}` : arc);
        return path;
      });
  });
  return svg;
}

/** Mark where the pass has come to. `ops` are those of the step on show. */
function followInOutline(ops, opened, backward) {
  if (opened !== outline.opened) buildOutline(opened);
  const [first, last] = [ops[0], ops.at(-1)];
  for (const row of outline.rows) {
    const current = row.ops.includes(first);
    const { shares } = TENSORS[row.tensor];
    const received = backward ? shares.filter((share) => share.op <= last).length : 0;
    const waiting = received > 0 && received < shares.length && !current;
    const done = backward ? row.ops[0] <= last : row.ops[0] >= first;
    row.button.classList.toggle("done", done);
    row.button.classList.toggle("waiting", waiting);
    row.button.setAttribute("aria-current", current);
    row.tally.textContent = waiting ? `${received} of ${shares.length}` : "";
    for (const edge of row.edges) edge.setAttribute("class", current ? "current" : done ? "done" : "");
  }
  scrollToCurrentRow();
}

function scrollToCurrentRow() {
  const pane = byId("graph");
  const row = pane.querySelector('[aria-current="true"]:not([hidden])');
  if (!row) return;
  const [box, frame] = [row.getBoundingClientRect(), pane.getBoundingClientRect()];
  const margin = Math.min(3 * box.height, frame.height / 3);
  if (box.top < frame.top + margin || box.bottom > frame.bottom - margin)
    pane.scrollTop += (box.top + box.bottom - frame.top - frame.bottom) / 2;
}

function filterOutline() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const row of outline.rows) row.button.hidden = !words.every((word) => row.words.includes(word));
  byId("rows").classList.toggle("filtered", words.length > 0);
  byId("no-match").hidden = outline.rows.some((row) => !row.button.hidden);
}

search.oninput = () => (filterOutline(), scrollToCurrentRow());
search.onkeydown = (event) => {
  if (event.key !== "Enter") return;
  const found = outline.rows.filter((row) => !row.button.hidden);
  const current = found.findIndex((row) => row.button.getAttribute("aria-current") === "true");
  const exact = found.find((row, i) => i !== current && row.title === search.value.trim());
  (exact ?? found[(current + 1) % found.length])?.button.click();
};
