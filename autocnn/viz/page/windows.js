// Convolution and pooling: a window that moves over a map, by itself or under the pointer.

const motion = { playing: !matchMedia("(prefers-reduced-motion: reduce)").matches, timer: 0, ofKernel: false };
const operator = (text, breaks) => element("span", breaks ? "operator break" : "operator", text);
const small = (map) => (map.figure.classList.add("small"), map.figure);

/** Call `visit` on each cell of `grid` in turn, from `start`. Returns the function that a pointer steers it with. */
function sweep(grid, start, visit) {
  let [cell, held] = [start, false];
  visit(...cell);
  motion.timer = setInterval(() => {
    if (!motion.playing || held) return;
    const next = (cell[0] * grid.columns + cell[1] + 1) % (grid.rows * grid.columns);
    cell = [Math.floor(next / grid.columns), next % grid.columns];
    visit(...cell);
  }, 700);
  return (pointed) => {
    held = pointed !== null;
    if (!held) return;
    cell = [grid.rows, grid.columns].map((size, axis) => Math.max(0, Math.min(size - 1, Math.round(pointed[axis]))));
    visit(...cell);
  };
}

function toolbar(...items) {
  const play = element("button", "play");
  const label = () => (play.textContent = motion.playing ? "Pause the window" : "Slide the window");
  play.onclick = () => ((motion.playing = !motion.playing), label());
  label();
  return element("div", "tabs", ...items, play);
}

/** `plane`, of the true size `extent`, with its cells `spacing` apart from `offset` on, and padding all around. */
function padded(plane, extent, size, offset, spacing) {
  return rearranged(plane, ...size, (...cell) => {
    const source = cell.map((i, axis) => (i - offset[axis]) / spacing[axis]);
    return source.every((i, axis) => Number.isInteger(i) && i >= 0 && i < extent[axis]) ? source : null;
  });
}

/** The outline of a window at `corner`: one box, or one for each cell if they lie apart. */
function windowBoxes(corner, [rows, columns], spacing) {
  if ((spacing[0] === 1 && spacing[1] === 1) || rows * columns > 100) {
    return [[...corner, (rows - 1) * spacing[0] + 1, (columns - 1) * spacing[1] + 1]];
  }
  const boxes = [];
  forCells({ rows, columns }, (i, j) => boxes.push([corner[0] + i * spacing[0], corner[1] + j * spacing[1]]));
  return boxes;
}

/** Slide `filter`, of the true size `size`, over `map`. Each position gives one part of a cell of `result`. */
function correlate({ filter, size, map, result, stride, spacing, readout, source, others, start }) {
  const steer = sweep(result.plane, start, (row, column) => {
    const corner = [row * stride[0], column * stride[1]];
    let [share, complete] = [0, true];
    forCells({ rows: size[0], columns: size[1] }, (i, j) => {
      const factors = [filter.plane.at(i, j), map.plane.at(corner[0] + i * spacing[0], corner[1] + j * spacing[1])];
      complete &&= !factors.includes(undefined);
      share += factors[0] * factors[1];
    });
    map.mark(...windowBoxes(corner, size, spacing));
    result.mark([row, column]);
    const entry = result.symbol + subscript(result.plane.index(row, column));
    showSum(readout, entry, complete ? share : undefined, source, others, result.plane.at(row, column));
  });
  result.onpoint = steer;
  map.onpoint = (cell) => steer(cell && cell.map((i, axis) => (i - ((size[axis] - 1) * spacing[axis]) / 2) / stride[axis]));
}

function showConvolution(container, step, picked, maps, refresh) {
  const ofKernel = motion.ofKernel && maps.dw !== undefined;
  const tab = (text, chosen) => {
    const button = element("button", "", text);
    button.setAttribute("aria-pressed", chosen === ofKernel);
    button.onclick = () => ((motion.ofKernel = chosen), refresh());
    return button;
  };
  const [stage, readout] = [element("div", "stage"), element("p", "readout")];
  const skipped = !ofKernel && "skipped" in step && element("span", "note", "x needs no gradient, so backward skips this part.");
  container.append(toolbar(tab("δ for the input", false), maps.dw && tab("Gradient of the kernel", true), skipped), stage, readout);
  (ofKernel ? showKernelGradient : showInputGradient)(stage, readout, step, picked, maps);
}

function showInputGradient(stage, readout, step, picked, { w, dy }) {
  const { size, stride, padding, dilation, output } = step.window;
  const reach = size.map((cells, axis) => (cells - 1) * dilation[axis]);
  const dx = new Heatmap(planeFor(step, 0, step.skipped ?? step.inputs[0].grad, picked), "grad", "dx", "δ out");
  const turned = rearranged(w.plane, w.plane.rows, w.plane.columns, (row, column) => [size[0] - 1 - row, size[1] - 1 - column]);
  const filter = new Heatmap(turned, "value", "w", "rotated by 180°");
  const offset = reach.map((cells, axis) => cells - padding[axis]);
  const spread = padded(dy.plane, output, [dx.plane.rows + reach[0], dx.plane.columns + reach[1]], offset, stride);
  const map = new Heatmap(spread, "grad", "dy", stride.some((cells) => cells > 1) ? "δ in, spread and padded" : "δ in, padded");
  const kernel = new Heatmap(w.plane, "value", "w", "kernel");
  const opposite = (cell) => (cell ? [cell.map((i, axis) => size[axis] - 1 - i)] : []);
  kernel.onpoint = (cell) => filter.mark(...opposite(cell));
  filter.onpoint = (cell) => kernel.mark(...opposite(cell));
  stage.append(small(kernel), operator("↻"), small(filter), operator("slides over", true), map.figure, operator("→"), dx.figure);
  const count = arrayOf(step.output.value).shape[1] / step.groups - 1;
  const others = count ? `the other ${plural(count, "output channel")}` : "";
  const start = [Math.min(Math.floor(reach[0] / 2), dx.plane.rows - 1), 0]; // where the window hangs over the edge
  correlate({ filter, size, map, result: dx, stride: [1, 1], spacing: dilation, readout, source: "from this window", others, start });
}

function showKernelGradient(stage, readout, step, picked, { x, dy, dw }) {
  const { size, stride, padding, dilation, input, output } = step.window;
  const held = [dy.plane.rows, dy.plane.columns];
  const extent = size.map((cells, axis) => (cells - 1) * dilation[axis] + (held[axis] - 1) * stride[axis] + 1);
  const filter = new Heatmap(dy.plane, "grad", "dy", "δ in");
  const map = new Heatmap(padded(x.plane, input, extent, padding, [1, 1]), "value", "x", "input");
  const result = new Heatmap(dw.plane, "grad", "dw", "gradient");
  stage.append(filter.figure, operator("slides over", true), map.figure, operator("→"), result.figure);
  const [source, others] = ["from this window", otherSamples(step)];
  correlate({ filter, size: output, map, result, stride: dilation, spacing: stride, readout, source, others, start: [0, 0] });
}

function showPool(container, step, picked, maps) {
  const { size, stride, padding, dilation, input } = step.window;
  const winners = "winners" in step && planeFor(step, -1, step.winners, picked);
  const peak = Math.max(maps.dy.peak, maps.dx.peak); // one scale, so that a share of δ looks paler than δ
  const dy = new Heatmap(maps.dy.plane, "grad", "dy", "δ in", peak);
  const dx = new Heatmap(maps.dx.plane, "grad", "dx", winners ? "δ out, • winners" : "δ out", peak);
  const cornerOf = (...cell) => cell.map((i, axis) => i * stride[axis] - padding[axis]);
  const winnerOf = (row, column) => [Math.floor(winners.at(row, column) / size[1]), winners.at(row, column) % size[1]];
  const inMap = (corner, tap) => tap.map((i, axis) => corner[axis] + i * dilation[axis]);
  let corner = [0, 0];
  const magnified = (map, caption) => {
    const plane = rearranged(map.plane, ...size, (...tap) => {
      const cell = inMap(corner, tap);
      return cell.every((i, axis) => i >= 0 && i < input[axis]) ? cell : null;
    });
    return new Heatmap(plane, map.kind, map.symbol, caption, map.peak);
  };
  const [seen, given] = [magnified(maps.x, "in the window"), magnified(dx, "in the window")];
  if (winners) {
    forCells(dy.plane, (...cell) => dx.dots.push(inMap(cornerOf(...cell), winnerOf(...cell))));
    maps.x.dots = dx.dots;
  }
  const readout = element("p", "readout");
  const overlap = size.some((cells, axis) => (cells - 1) * dilation[axis] >= stride[axis] && step.window.output[axis] > 1);
  const title = element("span", "note", overlap ? "The windows overlap, so a cell adds up what each of them gives it." : "");
  const stage = [dy.figure, operator("→"), dx.figure, operator("magnified", true), small(seen), operator("→"), small(given)];
  container.append(toolbar(title), element("div", "stage", ...stage), readout);
  const steer = sweep(dy.plane, strongestCell(dy.plane), (row, column) => {
    corner = cornerOf(row, column);
    const delta = dy.plane.at(row, column);
    const tap = winners ? [winnerOf(row, column)] : [];
    dy.mark([row, column]);
    dx.mark(...windowBoxes(corner, size, dilation));
    seen.mark(...tap);
    given.mark(...tap);
    const winner = winners && inMap(corner, tap[0]);
    const fate = winners
      ? ` goes whole to the winner x${subscript(dx.plane.index(...winner))} = ${format(maps.x.plane.at(...winner))}; the others get 0`
      : ` is spread evenly: each cell of the window gets ${format(step.scale)} × δ = ${format(step.scale * delta)}`;
    readout.replaceChildren(`dy${subscript(dy.plane.index(row, column))} = `, element("b", "", format(delta)), fate);
  });
  dy.onpoint = steer;
  dx.onpoint = (cell) => steer(cell && cell.map((i, axis) => Math.floor((i + padding[axis]) / stride[axis])));
}
