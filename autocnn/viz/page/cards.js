// What every step shows: a card for the output and for each input, with its values and, going backward, its gradient.

const MOST_INPUTS = 12;
const MOST_SHARES = 3;

class Cards {
  /** `values` and `grads` get the main heatmaps by slot. A view sets `onpoint` to hear which entry is pointed at. */
  constructor(step, frames, backward) {
    Object.assign(this, { step, frames, backward, values: {}, grads: {}, all: [] });
    this.onpoint = (slot, index) => this.mark({ [slot]: [index] });
  }

  /** A heatmap of array number `id`, which has the shape of the operand at `slot`. */
  heatmap(slot, id, kind, label, caption) {
    const map = new Heatmap(planeOf(arrayOf(id), this.frames[slot]), kind, label, caption);
    map.onpoint = (cell) => this.onpoint(slot, map.plane.index(...cell));
    this.all.push([slot, map]);
    return map;
  }

  /** Outline the given indices of each slot in all its heatmaps, and nothing else. */
  mark(indicesBySlot) {
    for (const [slot, map] of this.all) map.markEntries(indicesBySlot[slot] ?? []);
  }

  /** The heatmap whose entries the pass computes at `slot`: values going forward, and gradients going backward. */
  flowing(slot) {
    return (this.backward ? this.grads : this.values)[slot];
  }

  show(container) {
    const { step, backward } = this;
    const output = [this.card(OUTPUT)];
    const inputs = step.inputs.slice(0, MOST_INPUTS).map((_, slot) => this.card(slot));
    if (step.inputs.length > MOST_INPUTS)
      inputs.push(note(`and ${plural(step.inputs.length - MOST_INPUTS, "more input")}`));
    const side = (title, cards) => element("div", "side", element("h3", "", title), element("div", "cards", ...cards));
    const [coming, going] = backward ? [output, inputs] : [inputs, output];
    container.replaceChildren(side("COMING IN", coming), operator("→"), side("GOING OUT", going));
  }

  card(slot) {
    const operand = operandAt(this.step, slot);
    const tensor = TENSORS[operand.tensor];
    const name = element("p", "name", `${tensor.name} `, element("small", "", tuple(arrayOf(operand.value).shape)));
    const card = (...content) => {
      const made = element("div", "card", name, ...content);
      made.dataset.slot = slot;
      return made;
    };
    if (!this.frames[slot])
      return card(note("None of the entries that the page holds of it belong to the map on show."));
    if (tensor.lost) {
      const tiles = element("div", "tiles", ...(this.backward ? this.gradientTiles(slot, operand, tensor) : []));
      return card(tiles, note("No op kept these values, and they would come out differently if computed again."));
    }
    const role = slot === OUTPUT ? "output" : tensor.maker === null ? "" : "input";
    this.values[slot] = this.heatmap(slot, operand.value, "value", operand.label, role);
    if (!this.backward) return card(element("div", "tiles", this.values[slot].figure));
    const tiles = element("div", "tiles", this.values[slot].figure, ...this.gradientTiles(slot, operand, tensor));
    const notes = slot === OUTPUT ? arrivalNotes(operand, tensor) : departureNotes(this.step, operand, tensor);
    return card(tiles, ...notes);
  }

  gradientTiles(slot, { label, grad, received }, tensor) {
    if (grad === null) return [];
    const tile = (id, caption) => this.heatmap(slot, id, "grad", gradientLabel(label), caption);
    const shares = slot === OUTPUT ? tensor.shares : tensor.shares.slice(0, received);
    const complete = shares.length === tensor.shares.length;
    const whole = slot === OUTPUT ? "δ in" : tensor.maker === null ? "gradient" : "δ out";
    const hookRuns = tensor.hooked && complete && (slot === OUTPUT || tensor.maker === null);
    const tiles = [];
    if (tensor.shares.length > 1) {
      const listed = shares.length > MOST_SHARES ? shares.slice(-1) : shares;
      const terms = listed.map((share) => tile(share.grad, `from step ${stepNumber(share.op, this.step)}`));
      if (listed !== shares) terms.unshift(tile(shares.at(-2).sum, `from ${shares.length - 1} earlier uses`));
      const total = terms.length > 1 && tile(shares.at(-1).sum, complete ? "their sum" : "sum so far");
      const sum = terms.flatMap((term, position) => [position > 0 && operator("+"), term.figure]);
      tiles.push(element("div", "sum", ...sum, total && operator("="), total && total.figure));
      this.grads[slot] = slot === OUTPUT ? total : terms.at(-1);
    } else if (slot !== OUTPUT || !hookRuns) {
      this.grads[slot] = tile(grad, whole);
      tiles.push(this.grads[slot].figure);
    }
    if (hookRuns) {
      const hooked = tile(tensor.grad, "after its hook");
      tiles.push(hooked.figure);
      if (slot === OUTPUT) this.grads[slot] = hooked;
    }
    return tiles;
  }
}

function healthNotes({ trouble, norm, cancelled }) {
  return [
    trouble && element("p", "badge trouble", `${trouble} gradient, norm ${norm}`),
    cancelled && note("Its terms cancel: this is zero but for rounding."),
  ];
}

function arrivalNotes({ grad }, tensor) {
  const count = tensor.shares.length;
  return [
    tensor.maker === 0 && note("The pass starts at ∂E/∂E = 1."),
    grad === null && note("No gradient reached this op, so it sends none."),
    count > 1 && element("p", "badge", `the sum of ${count} contributions`),
    ...healthNotes(tensor),
  ];
}

function departureNotes(step, { needs, grad, received }, tensor) {
  if (grad === null) return [note(!needs ? "needs no gradient" : step.output.grad !== null && "was sent no gradient")];
  const count = tensor.shares.length;
  const tally = `${received} of ${count} contributions received`;
  if (received === count) return [count > 1 && element("p", "badge", tally), ...healthNotes(tensor)];
  const next = `Step ${stepNumber(tensor.shares[received].op, step)} sends the next.`;
  const why =
    tensor.maker === null
      ? ""
      : ` Step ${stepNumber(tensor.maker, step)} must wait for all, so the order is topological.`;
  return [element("p", "badge waiting", tally), note(next + why)];
}
