// The controls, and drawing the step that they choose.

const VIEWS = {
  convolution: showConvolution,
  pool: showPool,
  dense: showDense,
  softmax: showSoftmax,
  moves: showMoves,
  layer: showLayer,
};
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const isNarrow = matchMedia("(max-width: 820px)");

/** Every place that Next stops at: the forward pass and then the backward one, by layer or by op. */
function stops() {
  const places =
    state.op === null ? LAYERS.map((_, layer) => ({ layer, op: null })) : OPS.map(({ layer }, op) => ({ layer, op }));
  return [false, true].flatMap((backward) => inPassOrder(places, backward).map((place) => ({ ...place, backward })));
}

const currentStop = () =>
  stops().findIndex((stop) => ["backward", "layer", "op"].every((key) => stop[key] === state[key]));

/** Browsers refuse very many changes of the address, so it is written only once a drag or a held key has `settled`. */
function go(place, settled = true) {
  Object.assign(state, place);
  Object.assign(pointer, { aimed: null, held: null });
  render();
  if (settled) writeAddress();
}

const goToStop = (position, settled) => go(stops().at(Math.max(0, Math.min(position, stops().length - 1))), settled);
const goToOp = (op) => go({ layer: OPS[op].layer, op });
const goToLayer = (layer) => go({ layer, op: state.op === null ? null : inPassOrder(LAYERS[layer].ops)[0] });

function render() {
  const focused = document.activeElement.id;
  const { backward, layer, op } = state;
  const step = op === null ? stepOfLayer(layer) : OPS[op];
  const isDark = state.theme ? state.theme === "dark" : prefersDark.matches;
  Object.assign(document.documentElement.dataset, {
    theme: isDark ? "dark" : "light",
    pass: backward ? "backward" : "forward",
  });
  showHeading(step);
  followInOutline(op === null ? LAYERS[layer].ops : [op], op === null ? null : layer, backward);

  const counts = Object.fromEntries(PICKERS.map((name) => [name, 0]));
  const pick = (name, count) => {
    counts[name] = Math.max(counts[name], count);
    return chosenAmong(name, count);
  };
  const cards = new Cards(step, framesOf(step, pick), backward);
  cards.show(byId("flow"));
  byId("mechanism").replaceChildren();
  const start = cards.flowing(OUTPUT) && (VIEWS[step.view] ?? showEntrywise)(byId("mechanism"), step, cards, pick);
  offerChoices(counts);
  resumePointer(start);
  fitToScreen();
  if (focused && document.activeElement.id !== focused) (byId(focused) ?? byId("open")).focus({ preventScroll: true });
}

function showHeading(step) {
  const { backward, layer, op } = state;
  const { name, kind, ops } = LAYERS[layer];
  const [position, count] = [currentStop(), stops().length];
  const isOpen = op !== null && ops.length > 1;
  byId("count").textContent = `Step ${layerNumber()}${isOpen ? `.${opNumber()}` : ""} of ${LAYERS.length}`;
  byId("op").textContent = op === null && ops.length > 1 ? kind : step.title;
  byId("module").textContent = isOpen ? `op ${opNumber()} of ${ops.length} in ${name}` : name || step.module;
  byId("rule").textContent = backward ? [step.rule, ...(step.broadcasts ?? [])].join(" ") : step.forward;
  byId("open").textContent = op === null ? `Open its ${ops.length} ops` : "Step by layer";
  byId("open").hidden = op === null && ops.length === 1;
  byId("forward").setAttribute("aria-pressed", !backward);
  byId("backward").setAttribute("aria-pressed", backward);
  byId("previous").setAttribute("aria-disabled", position === 0);
  byId("next").setAttribute("aria-disabled", position === count - 1);
  Object.assign(byId("slider"), { max: count, value: position + 1 });
}

/** The position of the wanted choice among `count`. The sample is remembered by its number in the batch. */
function chosenAmong(name, count) {
  const wanted = name === "sample" ? PACK.samples.indexOf(state.choices.sample) : state.choices[name];
  return Math.max(0, Math.min(wanted, count - 1));
}

function offerChoices(counts) {
  for (const [name, count] of Object.entries(counts)) {
    const numberAt = (i) => (name === "sample" ? PACK.samples[i] : i);
    const option = (_, i) => new Option(numberAt(i), numberAt(i), false, i === chosenAmong(name, count));
    byId(name).replaceChildren(...Array.from({ length: count }, option));
    byId(name).disabled = count < 2;
  }
  byId("slice").parentNode.hidden = counts.slice < 2;
}

/** Shrink the maps until the whole step is on the screen. A phone scrolls instead. */
function fitToScreen() {
  const main = document.querySelector("main");
  const resize = (size) => main.style.setProperty("--fitted", `${size}rem`);
  const isTooWide = (part) => part.scrollWidth > part.clientWidth;
  let [fits, tooLarge] = [4.5, 16];
  while (!isNarrow.matches && tooLarge - fits > 1) {
    const size = (fits + tooLarge) / 2;
    resize(size);
    if (main.scrollHeight > main.clientHeight || [...main.children].some(isTooWide)) tooLarge = size;
    else fits = size;
  }
  resize(fits);
  heatmaps().forEach((map) => map.drawSoon());
}

function choose(change) {
  change();
  render();
  writeAddress();
}

byId("slider").oninput = (event) => goToStop(event.target.value - 1, false);
byId("slider").onchange = writeAddress;
byId("previous").onclick = () => goToStop(currentStop() - 1);
byId("next").onclick = () => goToStop(currentStop() + 1);
byId("forward").onclick = () => goToStop(0);
byId("backward").onclick = () => goToStop(stops().length / 2);
byId("open").onclick = () => go({ op: state.op === null ? inPassOrder(LAYERS[state.layer].ops)[0] : null });
byId("theme").onclick = () =>
  choose(() => (state.theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark"));
for (const name of PICKERS)
  byId(name).onchange = (event) => choose(() => (state.choices[name] = Number(event.target.value)));

document.onkeydown = (event) => {
  const [back, forth] = [currentStop() - 1, currentStop() + 1]; // A presenter's clicker sends the page keys.
  const steps = { ArrowLeft: back, PageUp: back, ArrowRight: forth, PageDown: forth };
  const ends = event.target.tagName === "SELECT" ? {} : { Home: 0, End: Infinity }; // A picker has its own ends.
  const position = { ...steps, ...ends }[event.key];
  if (position === undefined || event.target === search || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  goToStop(position, !event.repeat);
};
document.onkeyup = writeAddress;
prefersDark.onchange = render;
addEventListener("resize", fitToScreen);
addEventListener("hashchange", () => (readAddress(), go({}, false)));

const limits = theRest(
  PACK.samples.length < PACK.batch &&
    `${PACK.samples.length} of the ${PACK.batch} samples (a weight's gradient sums them all)`,
  PACK.arrays.some(isCropped) && "the first channels, rows and columns of large tensors",
);
byId("held").textContent = limits && `The page holds ${limits}.`;
readAddress();
render();
