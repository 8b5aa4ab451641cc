// Convolution. Its output and both its gradients are each one map sliding over another.
// A transposed convolution is the same with the two sides exchanged.

let showsKernelGradient = false;
const sidesOf = (op) => (op.transposed ? { wide: OUTPUT, narrow: 0 } : { wide: 0, narrow: OUTPUT });

function convolutionFrames(op, pick) {
  const sides = sidesOf(op);
  const [wide, narrow, w] = [sides.wide, sides.narrow, 1].map((slot) => arrayAt(op, slot));
  const [narrowPicker, widePicker] = op.transposed ? ["inner", "channel"] : ["channel", "inner"];
  const perGroup = w.shape[0] / op.groups;
  const groupsHeld = Math.max(1, Math.floor(wide.kept[1] / w.shape[1]));
  const first = pick(narrowPicker, Math.min(w.kept[0], groupsHeld * perGroup));
  const second = pick(widePicker, w.kept[1]);
  const sample = pickSample(wide, pick);
  const wideChannel = Math.floor(first / perGroup) * w.shape[1] + second;
  const frames = windowFrames(op.window, wide, [sample, wideChannel], narrow, [sample, first]);
  return { [sides.wide]: frames.wide, [sides.narrow]: frames.narrow, 1: { lead: [first, second] }, 2: { lead: [] } };
}

/** `plane`, whose true size is `extent`, with its cells `spacing` apart from `offset` on and padding all around. */
function padded(plane, extent, size, offset, spacing) {
  return rearranged(plane, size, (...cell) => {
    const source = cell.map((i, axis) => (i - offset[axis]) / spacing[axis]);
    return isInside(source, extent) ? source : null;
  });
}

/**
 * Let `filter`, whose true size is `size`, slide over `map`. Each position gives one term of a cell of `result`.
 * `others` names the remaining terms, except for those in `known`.
 */
function correlate({ filter, size, map, result, stride, spacing, say, others, known = [] }) {
  result.onpoint = (cell) => {
    const corner = cell.map((i, axis) => i * stride[axis]);
    const shown = [filter.plane.rows, filter.plane.columns];
    let [sum, complete] = [0, sameList(shown, size)];
    forCells(filter.plane, (i, j) => {
      const factors = [filter.plane.at(i, j), map.plane.at(corner[0] + i * spacing[0], corner[1] + j * spacing[1])];
      if (factors.includes(undefined)) complete = false;
      else sum += factors[0] * factors[1];
    });
    map.mark(...windowBoxes(corner, shown, spacing));
    result.mark(cell);
    const rest = theRest(others, !complete && "the cells beyond the crop");
    say(
      equation(
        result.entry(result.plane.index(...cell)),
        [[sum, "this window"], ...known],
        result.plane.at(...cell),
        rest,
      ),
    );
  };
  map.onpoint = (cell) => {
    const middle = [filter.plane.rows, filter.plane.columns].map((length, axis) => ((length - 1) * spacing[axis]) / 2);
    result.onpoint(
      clampedTo(
        result.plane,
        cell.map((i, axis) => (i - middle[axis]) / stride[axis]),
      ),
    );
  };
}

/** From the wide side to the narrow one: the kernel slides over the padded map. */
function slideKernel(stage, window, kernel, wide, result, sum) {
  const { size, stride, padding, dilation, input } = window;
  const reach = [result.plane.rows, result.plane.columns].map(
    (count, axis) => (count - 1) * stride[axis] + spanOf(window, axis),
  );
  const map = wide.copy(padding.some(Boolean) ? "padded" : "", padded(wide.plane, input, reach, padding, [1, 1]));
  const filter = kernel.copy("kernel");
  stage.append(smallFigure(filter), operator("slides over"), map.figure, operator("→"), result.figure);
  correlate({ filter, size, map, result, stride, spacing: dilation, ...sum });
  return [0, 0];
}

/** From the narrow side to the wide one: the kernel, rotated, slides over the map with zeros around and between its cells. */
function slideRotatedKernel(stage, window, kernel, narrow, result, sum) {
  const { size, stride, padding, dilation, output } = window;
  const overhang = size.map((_, axis) => spanOf(window, axis) - 1);
  const offset = overhang.map((cells, axis) => cells - padding[axis]);
  const spread = padded(
    narrow.plane,
    output,
    [result.plane.rows + overhang[0], result.plane.columns + overhang[1]],
    offset,
    stride,
  );
  const map = narrow.copy(stride.some((cells) => cells > 1) ? "spread and padded" : "padded", spread);
  const opposite = (...cell) => cell.map((i, axis) => size[axis] - 1 - i);
  const upright = kernel.copy("kernel");
  const filter = kernel.copy(
    "rotated by 180°",
    rearranged(kernel.plane, [kernel.plane.rows, kernel.plane.columns], opposite),
  );
  upright.onpoint = (cell) => (upright.mark(cell), filter.mark(opposite(...cell)));
  filter.onpoint = (cell) => upright.onpoint(opposite(...cell));
  stage.append(
    smallFigure(upright),
    operator("↻"),
    smallFigure(filter),
    operator("slides over"),
    map.figure,
    operator("→"),
    result.figure,
  );
  correlate({ filter, size, map, result, stride: [1, 1], spacing: dilation, ...sum });
  return clampedTo(result.plane, [Math.floor(overhang[0] / 2), 0]); // Here the window hangs over the edge.
}

/** The kernel's gradient: the narrow side slides over the wide one. */
function slideMap(stage, window, narrow, wide, result, sum) {
  const { stride, padding, dilation, input, output } = window;
  const reach = [narrow.plane.rows, narrow.plane.columns].map(
    (count, axis) => (count - 1) * stride[axis] + spanOf(window, axis),
  );
  const filter = narrow.copy("");
  const map = wide.copy(padding.some(Boolean) ? "padded" : "", padded(wide.plane, input, reach, padding, [1, 1]));
  stage.append(filter.figure, operator("slides over"), map.figure, operator("→"), result.figure);
  correlate({ filter, size: output, map, result, stride: dilation, spacing: stride, ...sum });
  return [0, 0];
}

function showConvolution(container, op, cards) {
  const { backward, frames, values, grads } = cards;
  const [window, kernel, w] = [op.window, values[1], arrayAt(op, 1)];
  const ofKernel = backward && showsKernelGradient && 1 in grads;
  const tab = (id, text, chosen) => {
    const made = button(id, text, () => ((showsKernelGradient = chosen), render()));
    made.setAttribute("aria-pressed", chosen === ofKernel);
    return made;
  };
  const tabs = backward
    ? [tab("of-input", "δ for the input", false), grads[1] && tab("of-kernel", "Gradient of the kernel", true)]
    : [];
  const skipped =
    backward && !ofKernel && !grads[0] && note(`${values[0].label} needs no gradient, so backward skips this part.`);
  const stage = element("div", "stage");
  container.append(element("div", "tabs", ...tabs, skipped, slideButton()), stage);
  const say = addReadout(container, absentKernelNote(op, frames[1].lead, ofKernel));

  if (ofKernel) {
    const [narrow, wide] = op.transposed ? [values[0], grads[OUTPUT]] : [grads[OUTPUT], values[0]];
    const others = theOther(arrayAt(op, 0).shape[0] - 1, arrayAt(op, 0).batched ? "sample" : "slice");
    const result = grads[1].copy(grads[1].caption);
    return { map: result, cell: slideMap(stage, window, narrow, wide, result, { say, others }), slides: true };
  }
  const source = backward ? grads[OUTPUT] : values[0];
  const result = backward
    ? new Heatmap(
        planeOf(arrayOf(op.inputs[0].grad ?? op.skipped), frames[0]),
        "grad",
        gradientLabel(values[0].label),
        "δ out",
      )
    : values[OUTPUT].copy("output");
  const widens = backward !== op.transposed;
  const channels = widens ? w.shape[0] / op.groups : w.shape[1];
  const others = theOther(channels - 1, backward ? "output channel" : "input channel");
  const channel = frames[OUTPUT].lead.slice(1, 2);
  const known = !backward && values[2] ? [[entryOf(arrayAt(op, 2), channel), values[2].entry(channel)]] : [];
  cards.mark({ 2: [channel] });
  const slide = widens ? slideRotatedKernel : slideKernel;
  return { map: result, cell: slide(stage, window, kernel, source, result, { say, others, known }), slides: true };
}

function absentKernelNote(op, [first, second], ofKernel) {
  if (!op.connected || entryOf(arrayOf(op.connected), [first, second]) !== 0) return "";
  const consequence = ofKernel
    ? "There is no weight to take this gradient, so it is dropped."
    : "This kernel is always zero.";
  return `The connection table leaves out input channel ${second} for channel ${first}. ${consequence}`;
}
