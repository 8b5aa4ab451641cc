// The geometry of a window that slides over a map, for convolution and pooling.
// The "wide" side is the map that the window slides over. The "narrow" side has one cell for each position of the window.

const spanOf = ({ size, dilation }, axis) => (size[axis] - 1) * dilation[axis] + 1;

/** Where cell `tap` of the window lies in the wide map when the window is at `position`. It may be in the padding. */
const underTap = ({ stride, padding, dilation }, position, tap) =>
  position.map((i, axis) => i * stride[axis] - padding[axis] + tap[axis] * dilation[axis]);

/** The positions at which the window covers this cell of the wide map. */
function positionsOver(window, cell) {
  const { size, stride, padding, dilation, output } = window;
  const position = (tap) => cell.map((i, axis) => (i + padding[axis] - tap[axis] * dilation[axis]) / stride[axis]);
  return [...indicesOf(size)]
    .map(position)
    .filter((each) => isInside(each, output))
    .reverse();
}

/**
 * Frames for both sides, given the sample and the channel of each.
 * Where the page holds only a corner of a map, both are cropped to the windows that lie in that corner.
 */
function windowFrames(window, wide, wideLead, narrow, narrowLead) {
  const { stride, padding, input, output } = window;
  const [wideHeld, narrowHeld] = [wide.kept.slice(2), narrow.kept.slice(2)];
  const positions = narrowHeld.map((count, axis) => {
    const fitting = Math.floor((wideHeld[axis] + padding[axis] - spanOf(window, axis)) / stride[axis]) + 1;
    return wideHeld[axis] < input[axis] ? Math.min(count, Math.max(1, fitting)) : count;
  });
  const cells = positions.map((count, axis) => {
    const reached = (count - 1) * stride[axis] - padding[axis] + spanOf(window, axis);
    return count < output[axis] ? Math.max(1, reached) : input[axis];
  });
  return { wide: { lead: wideLead, most: cells }, narrow: { lead: narrowLead, most: positions } };
}

/** The outline of a window at `corner`: one box, or one for each cell if they lie apart. */
function windowBoxes(corner, [rows, columns], spacing) {
  if ((spacing[0] === 1 && spacing[1] === 1) || rows * columns > 100) {
    return [[...corner, (rows - 1) * spacing[0] + 1, (columns - 1) * spacing[1] + 1]];
  }
  return [...indicesOf([rows, columns])].map((tap) => tap.map((i, axis) => corner[axis] + i * spacing[axis]));
}

const clampedTo = ({ rows, columns }, cell) =>
  [rows, columns].map((size, axis) => Math.max(0, Math.min(size - 1, Math.round(cell[axis]))));
const smallFigure = (map) => (map.figure.classList.add("small"), map.figure);
