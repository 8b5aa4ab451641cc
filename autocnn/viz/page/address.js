// The page's state, and the address that holds it: #6 is step 6 of the backward pass, #6.2 is its second op,
// #forward-6 is step 6 of the forward pass, and the choices follow as in #6&sample=1&channel=3&theme=dark.

const PICKERS = ["sample", "channel", "inner", "slice"];
const state = {
  backward: false,
  layer: 0, // a position in LAYERS
  op: null, // a position in OPS while layers are opened into their ops
  choices: {}, // by picker. A choice is kept while the page passes layers that have fewer.
  theme: null, // null follows the system
};

/** A list that is in the order of the backward pass, in the order of the pass on show. */
const inPassOrder = (list, backward = state.backward) => (backward ? list : list.toReversed());
const layerNumber = () => (state.backward ? state.layer + 1 : LAYERS.length - state.layer);
const opNumber = () => inPassOrder(LAYERS[state.layer].ops).indexOf(state.op) + 1;

function readAddress() {
  const [place, ...rest] = location.hash.slice(1).split("&");
  const given = new URLSearchParams(rest.join("&"));
  const [, forward, step, op] = place.match(/^(forward-)?(\d+)(?:\.(\d+))?$/) ?? [null, true, 1];
  const numbered = (list, number) => inPassOrder(list)[Math.max(1, Math.min(list.length, number)) - 1];
  state.backward = !forward;
  state.layer = numbered([...LAYERS.keys()], step);
  state.op = op ? numbered(LAYERS[state.layer].ops, op) : null;
  state.choices = Object.fromEntries(PICKERS.map((name) => [name, Math.max(0, parseInt(given.get(name), 10) || 0)]));
  state.theme = ["light", "dark"].find((theme) => theme === given.get("theme")) ?? null;
}

/** A new step gets an entry in the browser's history. A new choice only changes the present entry. */
function writeAddress() {
  if (location.protocol === "about:") return; // A notebook's frame has no address of its own.
  const place = `${state.backward ? "" : "forward-"}${layerNumber()}${state.op === null ? "" : `.${opNumber()}`}`;
  const choices = Object.entries({ ...state.choices, theme: state.theme }).filter(([, choice]) => choice);
  const address = [`#${place}`, ...choices.map((pair) => pair.join("="))].join("&");
  const moved = place !== (location.hash.slice(1).split("&")[0] || "forward-1");
  if (moved) history.pushState(null, "", address);
  else if (address !== location.hash) history.replaceState(null, "", address);
}
