// The view that every op gets: δ coming in beside the output, and δ going out beside each input.

const MOST_INPUTS = 12;
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const gradSymbol = (symbol) => (symbol.length > 2 ? `d_${symbol}` : `d${symbol}`);

/** The leading indices to show of input number `position`, or of the output if that is -1. */
function picksFor(step, position, array, { sample, channel, inner }) {
  if (step.view === "convolution" && position === 0) {
    const [outputs, inputs] = arrayOf(step.inputs[1].value).shape;
    return [sample, Math.floor(channel / (outputs / step.groups)) * inputs + inner];
  }
  if (array.batched) return [sample, channel];
  return array.shape.length === 3 ? [channel] : [channel, inner];
}

function planeFor(step, position, id, picked) {
  const array = arrayOf(id);
  return planeOf(array, picksFor(step, position, array, picked));
}

/** Fill `container`, and return its heatmaps by symbol. */
function showFlow(container, step, picked) {
  const maps = {};
  const tile = (position, id, kind, symbol, caption) => {
    if (id === null || id === undefined) return null;
    const map = new Heatmap(planeFor(step, position, id, picked), kind, symbol, caption);
    map.shape = arrayOf(id).shape.join();
    maps[symbol in maps ? `${symbol} ${position}` : symbol] = map; // a user's op may call an input y
    return map.figure;
  };
  const card = (tensor, tiles, ...notes) => {
    const shape = element("small", "", tuple(arrayOf(tensor.value).shape));
    const trouble = tensor.trouble && element("p", "badge trouble", `${tensor.trouble} gradient, norm ${tensor.norm}`);
    const cancelled = tensor.cancelled && element("p", "note", "Its terms cancel: this is zero but for rounding.");
    const grid = element("div", tensor.received > 1 ? "tiles summed" : "tiles", ...tiles);
    return element("div", "card", element("p", "name", `${tensor.name} `, shape), grid, trouble, cancelled, ...notes);
  };
  const { output } = step;
  const coming = card(
    output,
    [tile(-1, output.value, "value", "y", "output"), tile(-1, output.grad, "grad", "dy", "δ in")],
    ...arrivalNotes(output, step === STEPS[0]),
  );
  const going = step.inputs.slice(0, MOST_INPUTS).map((input, position) => {
    const symbol = gradSymbol(input.symbol);
    const tiles = [
      tile(position, input.value, "value", input.symbol, input.step ? "input" : ""),
      tile(position, input.grad, "grad", symbol, input.step ? "δ out" : "gradient"),
      input.received > 1 && tile(position, input.sum, "grad", `Σ${symbol}`, input.received < input.expected ? "so far" : "total"),
      tile(position, input.afterHook, "grad", "grad", "after its hook"),
    ];
    return card(input, tiles, ...departureNotes(input, output.grad !== null));
  });
  const hidden = step.inputs.length - going.length;
  const side = (title, ...cards) => element("div", "side", element("h3", "", title), element("div", "cards", ...cards));
  container.replaceChildren(
    side("COMING IN", coming),
    element("span", "operator", "→"),
    side("GOING OUT", ...going, hidden && element("p", "note", `and ${plural(hidden, "more input")}`)),
  );
  for (const map of Object.values(maps)) {
    const alike = Object.values(maps).filter((other) => other.shape === map.shape);
    map.onpoint = (cell) => alike.forEach((other) => other.mark(...(cell ? [cell] : [])));
  }
  return maps;
}

function arrivalNotes({ senders, grad, hooked }, isFirst) {
  const notes = [];
  if (isFirst) notes.push(element("p", "note", "The pass starts at ∂E/∂E = 1."));
  if (grad === null) notes.push(element("p", "note", "No gradient reached this op, so it sends none."));
  if (senders.length > 1) {
    const steps = [...new Set(senders)];
    const listed = `${steps.length > 1 ? "steps" : "step"} ${steps.slice(0, 8).join(", ")}${steps.length > 8 ? " …" : ""}`;
    notes.push(element("p", "badge", `the sum of ${senders.length} contributions, from ${listed}`));
  }
  if (hooked) notes.push(element("p", "note", "This is δ after the tensor's hook."));
  return notes;
}

function departureNotes({ needs, grad, received, expected, step }, reached) {
  if (grad === null) return [element("p", "note", !needs ? "needs no gradient" : reached && "was sent no gradient")];
  if (expected < 2) return [];
  const waiting = received < expected;
  const badge = element("p", waiting ? "badge waiting" : "badge", `${received} of ${expected} contributions received`);
  const why = step ? `Step ${step} must wait for the rest: this is why the order is topological.` : "The rest will be added to it.";
  return [badge, waiting && element("p", "note", why)];
}

/** "this part + the remainder = the engine's total", or just the total where there is nothing else. */
function showSum(readout, entry, share, source, others, total) {
  const strong = (number) => element("b", "", format(number));
  readout.dataset.share = share;
  if (share === undefined) readout.replaceChildren(`${entry} = `, strong(total), "; this page does not hold all its terms");
  else if (!others) readout.replaceChildren(`${entry} = `, strong(total), ` ${source}`);
  else readout.replaceChildren(`${entry} = `, strong(share), ` ${source} ${total < share ? "−" : "+"} ${format(Math.abs(total - share))} from ${others} = `, strong(total));
}

/** What else adds to a weight's gradient beside the sample on show. */
const otherSamples = (step) => {
  const count = arrayOf(step.output.value).shape[0] - 1;
  return count ? `the other ${plural(count, "sample")}` : "";
};

/** A dense layer: each weight's gradient is the δ at one of its ends times the input at the other. */
function showDense(container, step, picked, { x, dy, w, dw }) {
  if (!dw) return;
  const readout = element("p", "readout");
  container.append(element("p", "note", "Point at a weight: its gradient is the δ at its output times the x at its input."), readout);
  const cellOf = ({ plane }, unit) => [Math.floor(unit / plane.columns), unit % plane.columns];
  w.onpoint = dw.onpoint = (cell) => {
    if (!cell) return;
    const [deltaCell, inputCell] = [cellOf(dy, cell[0]), cellOf(x, cell[1])];
    const [delta, input] = [dy.plane.at(...deltaCell), x.plane.at(...inputCell)];
    [[dy, deltaCell], [x, inputCell], [w, cell], [dw, cell]].forEach(([map, box]) => map.mark(box));
    const source = `(δ ${format(delta)} × x ${format(input)})`;
    showSum(readout, `dw${subscript(cell)}`, delta * input, source, otherSamples(step), dw.plane.at(...cell));
  };
  dw.onpoint(strongestCell(dw.plane));
}

/** Softmax with cross-entropy: δ is the probability less the target. */
function showSoftmax(container, step, picked, { logits, targets, d_logits: dx }) {
  if (!dx) return;
  const readout = element("p", "readout");
  const note = "Point at a class. The targets below are t times the sample's weight, which is 1/N in a mean over N samples.";
  container.append(element("p", "note", note), readout);
  logits.onpoint = targets.onpoint = dx.onpoint = (cell) => {
    if (!cell) return;
    const [probability, t, weight] = step.factors.map((id) => planeFor(step, 0, id, picked).at(...cell));
    [logits, targets, dx].forEach((map) => map.mark(cell));
    const formula = `(softmax ${format(probability)} − t ${format(t)}) × weight ${format(weight)}`;
    readout.replaceChildren(`d_logits${subscript(dx.plane.index(...cell))} = ${formula} = `, element("b", "", format(dx.plane.at(...cell))));
  };
  dx.onpoint(strongestCell(dx.plane));
}

/** Any op whose δ keeps its shape: the numbers at one cell, side by side. */
function showOneCell(container, step, picked, maps) {
  const alike = Object.values(maps).filter((map) => map.shape === maps.dy?.shape);
  const size = maps.dy ? maps.dy.plane.rows * maps.dy.plane.columns : 0;
  if (alike.length < 4 || size < 2) return;
  const readout = element("p", "readout");
  container.append(readout);
  const follow = (cell) => {
    if (!cell) return;
    const numbers = alike.flatMap((map) => [` \u2003${map.symbol}\u00a0=\u00a0`, element("b", "", format(map.plane.at(...cell)))]);
    readout.replaceChildren(`At ${subscript(maps.dy.plane.index(...cell))}:`, ...numbers);
    alike.forEach((map) => map.mark(cell));
  };
  alike.forEach((map) => (map.onpoint = follow));
  follow(strongestCell(maps.dy.plane));
}

function strongestCell(plane) {
  let [best, peak] = [[0, 0], 0];
  forCells(plane, (row, column) => {
    const size = Math.abs(plane.at(row, column));
    if (size > peak) [best, peak] = [[row, column], size];
  });
  return best;
}
