// The engine's arrays, and the flat views of them that a heatmap draws. An index is always the engine's own.

const embedded = (id) => JSON.parse(byId(id).textContent);
const { tensors: TENSORS, ops: OPS, layers: LAYERS } = embedded("steps");
const PACK = embedded("arrays");
const decoded = new Map();

/** Array number `id`. The page holds its leading corner `kept`. A batched one has a row for each of PACK.samples. */
function arrayOf(id) {
  if (id === null || id === undefined) return null;
  if (!decoded.has(id)) {
    const { data, type, ...rest } = PACK.arrays[id];
    const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
    const Type = { u1: Uint8Array, u4: Uint32Array, f4: Float32Array, f8: Float64Array }[type];
    decoded.set(id, { ...rest, values: new Type(bytes.buffer) });
  }
  return decoded.get(id);
}

const sizeOf = (shape) => shape.reduce((size, length) => size * length, 1);
const ravel = (index, shape) => index.reduce((offset, i, axis) => offset * shape[axis] + i, 0);
const unravel = (offset, shape) =>
  shape.map((length, axis) => Math.floor(offset / sizeOf(shape.slice(axis + 1))) % length);
const sameList = (a, b) => a.length === b.length && a.every((item, position) => item === b[position]);
const isInside = (index, shape) => index.every((i, axis) => Number.isInteger(i) && i >= 0 && i < shape[axis]);
const isCropped = ({ kept, shape, batched }) =>
  kept.some((length, axis) => length < shape[axis] && (axis > 0 || !batched));

/** These two turn an index into a place in the held corner, and back. They differ only in the sample's number. */
const placeOf = (array, index) => (array.batched ? [PACK.samples.indexOf(index[0]), ...index.slice(1)] : index);
const indexAt = (array, place) => (array.batched ? [PACK.samples[place[0]], ...place.slice(1)] : place);

/** One entry, or undefined if the page does not hold it. */
function entryOf(array, index) {
  const place = placeOf(array, index);
  return isInside(place, array.kept) ? array.values[ravel(place, array.kept)] : undefined;
}

/**
 * A plane has `rows` and `columns`, the number `at` a cell, the `index` of a cell, and the `cellOf` an index.
 * This one fixes the first axes of `array` at `lead`. What remains is a matrix, a vector or one number.
 * A vector is wrapped into rows. `most` crops the axes that remain.
 */
function planeOf(array, { lead, most = [] }) {
  const free = array.kept.slice(lead.length).map((length, axis) => Math.min(length, most[axis] ?? length));
  const length = free[0] ?? 1;
  const columns = free[1] ?? (length <= 12 ? 1 : Math.ceil(Math.sqrt(length)));
  const rows = free.length === 2 ? length : Math.ceil(length / (columns || 1));
  const index = (row, column) => {
    const rest = free.length === 2 ? [row, column] : free.map(() => row * columns + column);
    return lead.length ? [...lead, ...rest] : indexAt(array, rest);
  };
  const ranges = free.map((size, axis) => {
    const isSamples = array.batched && lead.length + axis === 0;
    return size < array.shape[lead.length + axis] && !isSamples ? `:${size}` : ":";
  });
  return {
    rows,
    columns,
    index,
    at: (row, column) => entryOf(array, index(row, column)),
    cellOf(wanted) {
      const rest = placeOf(array, wanted).slice(lead.length);
      if (!sameList(wanted.slice(0, lead.length), lead) || !isInside(rest, free)) return null;
      return free.length === 2 ? rest : unravel(rest[0] ?? 0, [rows, columns]);
    },
    slice: lead.length || ranges.some((range) => range !== ":") ? subscript([...lead, ...ranges]) : "",
  };
}

/** A plane whose cell (row, column) shows cell `locate(row, column)` of `plane`, or padding if that is null. */
function rearranged(plane, [rows, columns], locate) {
  return {
    rows,
    columns,
    index: (row, column) => plane.index(...locate(row, column)),
    at(row, column) {
      const cell = locate(row, column);
      return cell ? plane.at(...cell) : null;
    },
    slice: plane.slice,
  };
}

/** Each [row, column] of a plane, or each index of any other shape. */
function* indicesOf(shape) {
  for (let offset = 0, size = sizeOf(shape); offset < size; offset++) yield unravel(offset, shape);
}

function forCells({ rows, columns }, visit) {
  for (let row = 0; row < rows; row++) for (let column = 0; column < columns; column++) visit(row, column);
}

/** The cell with the largest finite magnitude, among those that `accept` allows, and that magnitude. */
function strongestOf(plane, accept = () => true) {
  let strongest = { cell: [0, 0], size: -1 };
  forCells(plane, (row, column) => {
    const size = Math.abs(plane.at(row, column));
    if (size > strongest.size && size < Infinity && accept(row, column)) strongest = { cell: [row, column], size };
  });
  return { cell: strongest.cell, size: Math.max(0, strongest.size) };
}
