// The engine's arrays, and the flat views of them that a heatmap draws.

const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
const STEPS = embedded("steps");
const PACK = embedded("arrays");
const decoded = new Map();

/** Array number `id`. The page holds its leading corner `kept`; a batched one has a row for each of PACK.samples. */
function arrayOf(id) {
  if (id === null || id === undefined) return null;
  if (!decoded.has(id)) {
    const { data, type, ...rest } = PACK.arrays[id];
    const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
    const Type = { u1: Uint8Array, f4: Float32Array, f8: Float64Array }[type];
    decoded.set(id, { ...rest, values: new Type(bytes.buffer) });
  }
  return decoded.get(id);
}

/** One entry, or undefined if the page does not hold it. */
function entryOf(array, index) {
  if (index.some((i, axis) => i < 0 || i >= array.kept[axis])) return undefined;
  return array.values[index.reduce((offset, i, axis) => offset * array.kept[axis] + i, 0)];
}

/**
 * A plane has `rows`, `columns`, `at(row, column)` and `index(row, column)`, the latter into the engine's array.
 * This one fixes the leading axes at `picks`. What remains is a matrix, or a vector wrapped into rows.
 */
function planeOf(array, picks) {
  const rank = array.shape.length;
  const fixed = Math.max(rank - 2, array.batched && rank > 1 ? 1 : 0);
  const lead = array.kept.slice(0, fixed).map((size, axis) => Math.max(0, Math.min(picks[axis] ?? 0, size - 1)));
  const free = array.kept.slice(fixed);
  const length = free[0] ?? 1;
  const columns = free[1] ?? (length <= 12 ? 1 : Math.ceil(Math.sqrt(length)));
  const rows = free.length === 2 ? length : Math.ceil(length / columns);
  const held = (row, column) => [...lead, ...(free.length === 2 ? [row, column] : free.map(() => row * columns + column))];
  const named = (index) => index.map((i, axis) => (axis === 0 && array.batched ? PACK.samples[i] : i));
  const ranges = free.map((size, axis) => (size < array.shape[fixed + axis] && !(array.batched && rank === 1) ? `:${size}` : ":"));
  return {
    rows, columns, lead,
    at: (row, column) => (free.length === 2 || column < columns ? entryOf(array, held(row, column)) : undefined),
    index: (row, column) => named(held(row, column)),
    slice: fixed || ranges.some((range) => range !== ":") ? `[${[...named(lead), ...ranges].join(", ")}]` : "",
  };
}

/** A plane whose cell (row, column) shows cell `locate(row, column)` of `plane`, or padding if that is null. */
function rearranged(plane, rows, columns, locate) {
  return {
    rows, columns, slice: plane.slice,
    at(row, column) {
      const cell = locate(row, column);
      return cell ? plane.at(...cell) : null;
    },
    index: (row, column) => plane.index(...locate(row, column)),
  };
}

/** The largest finite magnitude, which sets the colour scale. */
function peakOf(plane) {
  let peak = 0;
  forCells(plane, (row, column) => {
    const size = Math.abs(plane.at(row, column));
    if (size > peak && size < Infinity) peak = size;
  });
  return peak;
}

function forCells({ rows, columns }, visit) {
  for (let row = 0; row < rows; row++) for (let column = 0; column < columns; column++) visit(row, column);
}

function format(number, digits = 4) {
  if (number === undefined) return "?";
  if (!Number.isFinite(number)) return String(number).replace("Infinity", "∞").replace("-", "−");
  const rounded = Number(number.toPrecision(digits));
  const plain = rounded === 0 || (Math.abs(rounded) >= 10 ** -Math.min(3, digits) && Math.abs(rounded) < 1e6);
  return (plain ? String(rounded) : rounded.toExponential()).replace(/^-/, "−");
}

/** A number in about four characters, for a small cell of a map whose largest is `peak`. */
function abbreviate(number, peak) {
  if (!Number.isFinite(number) || number === 0 || peak < 0.01) return format(number, 1);
  return peak >= 10 ? format(number, 2) : number.toFixed(peak < 0.1 ? 3 : 2).replace(/^(-?)0/, "$1").replace("-", "−");
}

const subscript = (index) => (index.length ? `[${index.join(", ")}]` : "");
const tuple = (shape) => (shape.length ? `(${shape.join(", ")}${shape.length === 1 ? "," : ""})` : "scalar");
