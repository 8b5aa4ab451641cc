// The views that explain one entry in a line: ops that work entry by entry, dense layers and cross-entropy.
// A view fills `container` and returns what `resumePointer` takes.

function addReadout(container, hint) {
  const readout = element("div", "readout");
  container.append(...[note(hint), readout].filter(Boolean));
  return (...lines) => readout.replaceChildren(...lines.filter(Boolean));
}

/** The line "At [0, 3]: x = 1  y = 2" for pairs of a name and a number. Numbers that are not held are left out. */
function numbersAt(index, pairs) {
  const held = pairs.filter(([, number]) => number !== undefined);
  const parts = held.map(([name, number]) => element("span", "pair", `${name} = `, element("b", "", format(number))));
  return element("p", "numbers", `At ${subscript(index)}: `, ...parts.flatMap((part) => [part, " "]));
}

/** The numbers at one cell of the output, beside those of the inputs that line up with it. */
function showEntrywise(container, step, cards) {
  const { shape } = arrayAt(step, OUTPUT);
  const linesUp = (slot) => step.view === "entrywise" || sameList(arrayAt(step, slot).shape, shape);
  const slots = slotsOf(step).filter((slot) => cards.values[slot] && linesUp(slot));
  const lead = cards.flowing(OUTPUT);
  if (!lead || slots.length < 2 || sizeOf(shape) < 2) return;
  const say = addReadout(container);
  const sourceOf = (slot, index) => broadcastFrom(index, arrayAt(step, slot).shape);
  const shown = [...indicesOf([lead.plane.rows, lead.plane.columns])]
    .filter((cell) => lead.plane.at(...cell) !== undefined)
    .map((cell) => lead.plane.index(...cell));
  const usesOf = (slot, source) => shown.filter((index) => sameList(sourceOf(slot, index), source));

  const broadcastSum = (slot, source) => {
    const { parts, grad } = step.inputs[slot];
    const terms = usesOf(slot, source).map((index) => [entryOf(arrayOf(parts), index), subscript(index)]);
    const others = sizeOf(shape) / sizeOf(arrayOf(grad).shape) - terms.length;
    return equation(cards.grads[slot].entry(source), terms, entryOf(arrayOf(grad), source), theOther(others, "use"));
  };

  cards.onpoint = (pointed, entry) => {
    const index = slots.includes(pointed) && usesOf(pointed, entry)[0];
    if (!index) {
      const maps = [cards.values[pointed], cards.grads[pointed]].filter(Boolean);
      cards.mark({ [pointed]: [entry] });
      return say(
        numbersAt(
          entry,
          maps.map(({ label, plane }) => [label, plane.at(...plane.cellOf(entry))]),
        ),
      );
    }
    const [pairs, sums] = [[], []];
    for (const slot of slots) {
      const { label, value, grad, parts } = operandAt(step, slot);
      const source = sourceOf(slot, index);
      pairs.push([label, entryOf(arrayOf(value), source)]);
      if (!cards.grads[slot]) continue;
      const isShare = slot !== OUTPUT && TENSORS[step.inputs[slot].tensor].shares.length > 1;
      const name = gradientLabel(label);
      if (parts === undefined)
        pairs.push([isShare ? `this step's part of ${name}` : name, entryOf(arrayOf(grad), source)]);
      else pairs.push([`this cell's part of ${name}`, entryOf(arrayOf(parts), index)]);
      if (parts !== undefined && entryOf(arrayOf(grad), source) !== undefined) sums.push(broadcastSum(slot, source));
    }
    cards.mark(Object.fromEntries(slots.map((slot) => [slot, [sourceOf(slot, index)]])));
    say(numbersAt(index, pairs), ...sums);
  };
  return { map: lead };
}

/** The sum of a[indexInA(i)] * b[indexInB(i)] for each i below `count`, as far as the page holds them. */
function dotProduct(count, a, indexInA, b, indexInB) {
  let [sum, held] = [0, 0];
  for (; held < count; held++) {
    const factors = [entryOf(a, indexInA(held)), entryOf(b, indexInB(held))];
    if (factors.includes(undefined)) break;
    sum += factors[0] * factors[1];
  }
  return { sum, products: plural(held, "product"), rest: held < count && NOT_HELD };
}

/** A dense layer. Each of y, dx and dw is a sum of products of the other two. */
function showDense(container, step, cards) {
  const { values, grads, backward } = cards;
  const [x, w, bias] = step.inputs.map((input) => arrayOf(input.value));
  const [outputs, inputs] = w.shape;
  const sample = values[OUTPUT].plane.index(0, 0)[0];
  const dy = arrayOf(step.output.grad);
  const total = (map, index) => map.plane.at(...map.plane.cellOf(index));

  const explainOutput = ([n, unit]) => {
    const { sum, products, rest } = dotProduct(
      inputs,
      w,
      (i) => [unit, i],
      x,
      (i) => [n, i],
    );
    const terms = [[sum, `${products} ${values[1].label} × ${values[0].label}`]];
    if (bias) terms.push([entryOf(bias, [unit]), values[2].entry([unit])]);
    cards.mark({ [OUTPUT]: [[n, unit]], 2: [[unit]] });
    values[1].mark(...(unit < w.kept[0] ? [[unit, 0, 1, w.kept[1]]] : []));
    return equation(values[OUTPUT].entry([n, unit]), terms, total(values[OUTPUT], [n, unit]), rest);
  };
  const explainInput = ([n, unit]) => {
    const { sum, products, rest } = dotProduct(
      outputs,
      dy,
      (j) => [n, j],
      w,
      (j) => [j, unit],
    );
    cards.mark({ 0: [[n, unit]] });
    values[1].mark(...(unit < w.kept[1] ? [[0, unit, w.kept[0], 1]] : []));
    return equation(
      grads[0].entry([n, unit]),
      [[sum, `${products} δ × ${values[1].label}`]],
      total(grads[0], [n, unit]),
      rest,
    );
  };
  const explainWeight = ([j, i]) => {
    const [delta, input] = [entryOf(dy, [sample, j]), entryOf(x, [sample, i])];
    const term = [delta * input, `δ ${format(delta)} × ${values[0].label} ${format(input)}`];
    cards.mark({ [OUTPUT]: [[sample, j]], 0: [[sample, i]], 1: [[j, i]] });
    return equation(grads[1].entry([j, i]), [term], total(grads[1], [j, i]), theOther(x.shape[0] - 1, "sample"));
  };
  const explainBias = ([unit]) => {
    const term = [entryOf(dy, [sample, unit]), grads[OUTPUT].entry([sample, unit])];
    cards.mark({ [OUTPUT]: [[sample, unit]], 2: [[unit]] });
    return equation(grads[2].entry([unit]), [term], total(grads[2], [unit]), theOther(x.shape[0] - 1, "sample"));
  };

  const explainers = backward ? [explainInput, explainWeight, explainBias] : { [OUTPUT]: explainOutput };
  const hint = backward
    ? "Point at a weight: its gradient is the δ at its output times the x at its input."
    : "Point at an output: it is its row of weights times the inputs, plus its bias.";
  const say = addReadout(container, hint);
  cards.onpoint = (slot, index) => {
    if (explainers[slot] && cards.flowing(slot)) say(explainers[slot](index));
    else cards.mark({ [slot]: [index] });
  };
  return { map: backward ? (grads[1] ?? grads[0] ?? grads[2]) : values[OUTPUT] };
}

/** Softmax with cross-entropy: δ is the probability less the target. */
function showSoftmax(container, step, cards) {
  const lead = cards.flowing(0);
  if (!lead) return;
  const say = addReadout(
    container,
    "Point at a class. The targets below are t times the sample's weight, which is 1/N in a mean over N samples.",
  );
  cards.onpoint = (slot, index) => {
    if (slot === OUTPUT) return;
    const [probability, t, weight] = step.factors.map((id) => entryOf(arrayOf(id), index));
    cards.mark({ 0: [index], 1: [index] });
    if (!cards.backward)
      return say(
        numbersAt(index, [
          [lead.label, entryOf(arrayAt(step, 0), index)],
          ["softmax", probability],
          ["t", t],
        ]),
      );
    const formula = `(softmax ${format(probability)} − t ${format(t)}) × weight ${format(weight)}`;
    say(equation(lead.entry(index), [[(probability - t) * weight, formula]]));
  };
  return { map: lead, cell: strongestOf(cards.values[1].plane).cell };
}
