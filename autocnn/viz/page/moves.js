// Ops that only move entries, such as a reshape, an index or a connection table. Their gradient moves δ back.

const linksByOp = new Map();

/**
 * A function that gives the entries linked to an entry, as pairs of a slot and an index.
 * `op.links` has the shape of one side. Each of its numbers counts from 1 through the entries of the other side.
 */
function linksOf(op) {
  if (linksByOp.has(op)) return linksByOp.get(op);
  const links = arrayOf(op.links);
  const [own, others] = op.gathers ? [OUTPUT, op.moved] : [0, [OUTPUT]];
  const starts = new Map();
  let count = 1;
  for (const slot of others) {
    starts.set(slot, count);
    count += sizeOf(arrayAt(op, slot).shape);
  }
  const places = new Map(); // for each number, where `links` holds it
  links.values.forEach((number, offset) => {
    if (!places.has(number)) places.set(number, []);
    places.get(number).push(offset);
  });
  const linked = (slot, index) => {
    if (slot !== own) {
      const offsets = places.get(starts.get(slot) + ravel(index, arrayAt(op, slot).shape)) ?? [];
      return offsets.map((offset) => [own, indexAt(links, unravel(offset, links.kept))]);
    }
    const number = entryOf(links, index);
    const other = others.findLast((each) => starts.get(each) <= number);
    return other === undefined ? [] : [[other, unravel(number - starts.get(other), arrayAt(op, other).shape)]];
  };
  linksByOp.set(op, linked);
  return linked;
}

const isHeld = (op, [slot, index]) => entryOf(arrayAt(op, slot), index) !== undefined;

/** The pickers choose a map on the side that has more axes, and the other side shows where its entries go. */
function movedFrames(op, pick) {
  const chosen = op.moved.length === 1 && fixedAxes(arrayAt(op, 0)) > fixedAxes(arrayAt(op, OUTPUT)) ? 0 : OUTPUT;
  const frames = { [chosen]: pickedFrame(arrayAt(op, chosen), pick) };
  const plane = planeOf(arrayAt(op, chosen), frames[chosen]);
  forCells(plane, (row, column) => {
    for (const [slot, index] of linksOf(op)(chosen, plane.index(row, column))) {
      if (!frames[slot] && isHeld(op, [slot, index])) frames[slot] = frameThrough(arrayAt(op, slot), index);
    }
  });
  for (const slot of slotsOf(op).filter((each) => !op.moved.includes(each)))
    frames[slot] ??= pickedFrame(arrayAt(op, slot), pick);
  return frames;
}

function showMoves(container, op, cards) {
  const { backward } = cards;
  const say = addReadout(container);
  const flowingArray = (slot) => arrayOf(operandAt(op, slot)[backward ? "grad" : "value"]);
  const entry = (slot, index) => {
    const { label } = operandAt(op, slot);
    return (backward ? gradientLabel(label) : label) + subscript(index);
  };
  const isComputed = (slot) => (slot === OUTPUT) !== backward;

  /** The entry that this pass computes, as the sum of those linked to it. */
  const explain = (slot, index) => {
    const linked = linksOf(op)(slot, index);
    const held = linked.filter((link) => isHeld(op, link));
    const terms = held.map(([other, place]) => [entryOf(flowingArray(other), place), entry(other, place)]);
    const links = arrayOf(op.links);
    const isSum = (slot === OUTPUT) !== op.gathers; // Only on this side can an entry have several links.
    const lacksSamples = links.batched && !arrayAt(op, slot).batched && PACK.samples.length < PACK.batch;
    const incomplete = held.length < linked.length || (isSum && (isCropped(links) || lacksSamples));
    const total = entryOf(flowingArray(slot), index);
    const explained = terms.length === 1 && terms[0][0] === total;
    cards.mark({ [slot]: [index], ...(held.length && { [held[0][0]]: held.map(([, place]) => place) }) });
    const line = equation(entry(slot, index), terms, total, incomplete && !explained && NOT_HELD);
    if (!terms.length && !incomplete)
      line.append(backward ? ": the output does not use this entry" : `: ${op.unfilled}`);
    return line;
  };

  cards.onpoint = (slot, index) => {
    if (slot !== OUTPUT && !op.moved.includes(slot)) return cards.mark({ [slot]: [index] });
    const linked = isComputed(slot) ? [[slot, index]] : linksOf(op)(slot, index);
    const [target] = linked.filter((link) => flowingArray(link[0]) && isHeld(op, link));
    if (target) return say(explain(...target));
    cards.mark({ [slot]: [index] });
    const fate = linked.length ? `goes to ${NOT_HELD}` : "goes nowhere";
    const reason = backward ? op.unfilled : "the output does not use this entry";
    say(element("p", "", `${entry(slot, index)} ${fate}${linked.length ? "" : `: ${reason}`}`));
  };
  const maps = slotsOf(op)
    .filter((slot) => slot === OUTPUT || op.moved.includes(slot))
    .map((slot) => [slot, cards.flowing(slot)]);
  const [slot, map] = maps.find(([each, shown]) => shown && each !== OUTPUT) ?? maps[0];
  const hasLink = (row, column) => linksOf(op)(slot, map.plane.index(row, column)).some((link) => isHeld(op, link));
  return map && { map, cell: strongestOf(map.plane, hasLink).cell };
}
