// Pooling: the window on the input, and the same window magnified.

function poolFrames(op, pick) {
  const [x, y] = [arrayAt(op, 0), arrayAt(op, OUTPUT)];
  const lead = [pickSample(x, pick), pick("channel", x.kept[1])];
  const { wide, narrow } = windowFrames(op.window, x, lead, y, lead);
  return { 0: wide, [OUTPUT]: narrow };
}

/** A pool's arithmetic, on whole indices. A max pool has `winners`, and any other has a `scale`. */
function poolArithmetic(op, cards) {
  const { window, scale } = op;
  const [x, y, dx, dy, winners] = [
    op.inputs[0].value,
    op.output.value,
    op.inputs[0].grad,
    op.output.grad,
    op.winners,
  ].map(arrayOf);
  const inputUnder = (index, tap) => [...index.slice(0, 2), ...underTap(window, index.slice(2), tap)];
  const winnerOf = (index) => inputUnder(index, unravel(entryOf(winners, index), window.size));
  const scaled = (name, number) => (scale === 1 || winners ? name : `${format(scale)} × ${name} ${format(number)}`);

  /** The line for one output, from the cells in its window. */
  function explainOutput(index) {
    const entry = cards.values[OUTPUT].entry(index);
    if (winners) return equation(entry, [[entryOf(y, index), `the winner ${cards.values[0].entry(winnerOf(index))}`]]);
    const cells = [...indicesOf(window.size)]
      .map((tap) => inputUnder(index, tap))
      .filter((cell) => isInside(cell, x.shape));
    const held = cells.map((cell) => entryOf(x, cell)).filter((number) => number !== undefined);
    const sum = held.reduce((soFar, number) => soFar + number, 0);
    const term = [scale * sum, scaled(`the sum of ${plural(held.length, "cell")}${scale === 1 ? "" : ","}`, sum)];
    return equation(entry, [term], entryOf(y, index), held.length < cells.length && "the cells beyond the crop");
  }

  /** The windows that send δ to one input, and the line that adds up what they send. */
  function explainInput(index) {
    const covering = positionsOver(window, index.slice(2)).map((position) => [...index.slice(0, 2), ...position]);
    const held = covering.filter((each) => entryOf(dy, each) !== undefined);
    const senders = winners ? held.filter((each) => sameList(winnerOf(each), index)) : held;
    const terms = senders.map((each) => [
      (scale ?? 1) * entryOf(dy, each),
      scaled(cards.grads[OUTPUT].entry(each), entryOf(dy, each)),
    ]);
    const rest = held.length < covering.length && "the windows beyond the crop";
    const line = equation(cards.grads[0].entry(index), terms, entryOf(dx, index), rest);
    if (!terms.length && !rest)
      line.append(covering.length ? ": this cell won no window" : ": no window covers this cell");
    return { covering: held, senders, line };
  }

  /** The sentence that says where one δ goes. */
  function fateOf(index) {
    const delta = entryOf(dy, index);
    const fate = winners
      ? ` goes whole to the winner ${cards.values[0].entry(winnerOf(index))}; the others get 0`
      : ` goes to each cell of the window${scale === 1 ? "" : ` as ${format(scale)} × δ = ${format(scale * delta)}`}`;
    return element("p", "fate", `${cards.grads[OUTPUT].entry(index)} = `, element("b", "", format(delta)), fate);
  }

  return { winnerOf: winners && winnerOf, explainOutput, explainInput, fateOf };
}

function showPool(container, op, cards) {
  const { backward } = cards;
  const { window } = op;
  const { winnerOf, explainOutput, explainInput, fateOf } = poolArithmetic(op, cards);
  const peak = Math.max(cards.flowing(OUTPUT).peak, cards.flowing(0).peak); // On one scale, a share of δ looks paler than δ.
  const copyOf = (map, caption) => map.copy(caption, map.plane, peak);
  const narrow = copyOf(cards.flowing(OUTPUT), backward ? "δ in" : "output");
  const wide = copyOf(cards.flowing(0), `${backward ? "δ out" : "input"}${winnerOf ? ", • winners" : ""}`);
  const windowOn = ({ plane }, position) =>
    rearranged(
      plane,
      window.size.map((length, axis) => Math.min(length, [plane.rows, plane.columns][axis] + 2 * window.padding[axis])),
      (...tap) => {
        const cell = underTap(window, position, tap);
        return isInside(cell, window.input) ? cell : null;
      },
    );
  const sources = backward ? [cards.values[0], wide] : [wide];
  const magnified = sources.map((map) => map.copy("in the window", windowOn(map, [0, 0])));
  const winnerCell = (position) => winnerOf && wide.plane.cellOf(winnerOf(narrow.plane.index(...position)));
  wide.dots = cards.values[0].dots = [...indicesOf([narrow.plane.rows, narrow.plane.columns])]
    .map(winnerCell)
    .filter(Boolean);

  const overlap = window.size.some((_, axis) => spanOf(window, axis) > window.stride[axis] && window.output[axis] > 1);
  const hint =
    backward && overlap && note("The windows overlap, so a cell adds up what each of them gives it. Point at one.");
  const [first, second] = magnified.map(smallFigure);
  const stage = backward
    ? [narrow.figure, operator("→"), wide.figure, operator("magnified"), first, operator("→"), second]
    : [wide.figure, operator("magnified"), first, operator("→"), narrow.figure];
  container.append(element("div", "tabs", hint, slideButton()), element("div", "stage", ...stage));
  const say = addReadout(container);

  const moveWindow = (position) => {
    const [corner, winner] = [underTap(window, position, [0, 0]), winnerCell(position)];
    narrow.mark(position);
    wide.mark(...windowBoxes(corner, window.size, window.dilation));
    magnified.forEach((map, number) => {
      map.boxes = winner ? [winner.map((i, axis) => (i - corner[axis]) / window.dilation[axis])] : [];
      map.replace(windowOn(sources[number], position));
    });
  };
  narrow.onpoint = (position) => {
    const index = narrow.plane.index(...position);
    moveWindow(position);
    cards.mark({ [OUTPUT]: [index] });
    say(backward ? fateOf(index) : explainOutput(index));
  };
  wide.onpoint = (cell) => {
    const nearest = clampedTo(
      narrow.plane,
      cell.map((i, axis) => Math.floor((i + window.padding[axis]) / window.stride[axis])),
    );
    if (!backward) return narrow.onpoint(nearest);
    const index = wide.plane.index(...cell);
    const { covering, senders, line } = explainInput(index);
    moveWindow([...senders, ...covering].map(narrow.plane.cellOf).find(Boolean) ?? nearest);
    narrow.markEntries(senders);
    wide.mark(...wide.boxes, cell);
    cards.mark({ [OUTPUT]: senders, 0: [index] });
    say(line);
  };
  magnified.forEach((map) => (map.onpoint = () => {}));
  cards.onpoint = (slot, index) => {
    const map = slot === OUTPUT ? narrow : wide;
    map.onpoint(map.plane.cellOf(index));
  };
  return { map: narrow, slides: true };
}
