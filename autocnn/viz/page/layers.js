// Layers. LAYERS and OPS are both in the order of the backward pass, and a layer is a run of ops.

const MOST_IN_CHAIN = 5;
LAYERS.forEach((layer, number) => layer.ops.forEach((op) => (OPS[op].layer = number)));

/** The backward step in which op number `op` runs, such as "4". Seen from that layer itself, it is "4.2". */
function stepNumber(op, seenFrom) {
  const { layer } = OPS[op];
  const { ops } = LAYERS[layer];
  return layer === seenFrom.layer && ops.length > 1 ? `${layer + 1}.${ops.indexOf(op) + 1}` : `${layer + 1}`;
}

const isMadeIn = (layer, { tensor }) => OPS[TENSORS[tensor].maker]?.layer === layer;

/** A closed layer in the form of an op. Its inputs are the tensors that its ops read from outside it. */
function stepOfLayer(number) {
  const { ops: numbers, kind } = LAYERS[number];
  const ops = numbers.map((op) => OPS[op]);
  const [last] = ops;
  // A convolution whose other ops only prepare its kernels, as a connection table's do, is best shown as itself.
  const weighs = ["convolution", "dense"].includes(last.view) && !isMadeIn(number, last.inputs[0]);
  if (ops.length === 1 || weighs) return last;
  const outside = new Map();
  for (const input of ops.flatMap((op) => op.inputs)) {
    const isData = input.needs || arrayOf(input.value).batched;
    if (isData && !isMadeIn(number, input)) outside.set(input.tensor, input); // The last use has received the most.
  }
  const isWeight = (input) => TENSORS[input.tensor].maker === null && input.needs && !arrayOf(input.value).batched;
  const all = [...outside.values()].reverse();
  const data = all
    .filter((input) => !isWeight(input))
    .map((input, position) => ({ ...input, label: `x${position || ""}` }));
  const weights = all
    .filter(isWeight)
    .map((input) => ({ ...input, label: TENSORS[input.tensor].name.split(".").at(-1) }));
  const about = LAYERS[number].about.replaceAll("`", "");
  return {
    title: kind,
    layer: number,
    view: "layer",
    forward: `${about} It runs ${ops.length} ops.`,
    rule: `${about} δ passes back through its ${ops.length} ops.`,
    output: { ...last.output, label: "y" },
    inputs: [...data, ...weights],
  };
}

/** The ops on the longest way from a layer's output back to its input, each with the input that the way takes. */
function mainPath(number) {
  const path = [];
  for (let op = LAYERS[number].ops[0]; OPS[op]?.layer === number; op = TENSORS[path.at(-1).input.tensor].maker) {
    const rank = (input) => 2 * sizeOf(arrayOf(input.value).shape) + isMadeIn(number, input);
    const data = OPS[op].inputs.filter((input) => arrayOf(input.value).batched);
    const [input] = (data.length ? data : [...OPS[op].inputs]).sort((a, b) => rank(b) - rank(a));
    path.push({ op, input });
  }
  return path;
}

/** What flows through the layer, op by op. A click on an op opens the layer there. */
function showLayer(container, step, cards, pick) {
  const { backward } = cards;
  const opener = (op, withRule) => {
    const made = button(`open-${op}`, OPS[op].title, () => goToOp(op));
    return element("div", "link", made, withRule && note(backward ? OPS[op].rule : OPS[op].forward));
  };
  const tile = (id, caption) => {
    const array = arrayOf(id);
    return (
      array &&
      new Heatmap(planeOf(array, pickedFrame(array, pick)), backward ? "grad" : "value", backward ? "δ" : "", caption)
    );
  };
  const path = mainPath(step.layer);
  if (path.length > MOST_IN_CHAIN) {
    const ops = backward ? LAYERS[step.layer].ops : LAYERS[step.layer].ops.toReversed();
    container.append(element("div", "stage", ...ops.map((op) => opener(op, false))));
    return;
  }
  const flowing = (operand) => (backward ? operand.grad : operand.value);
  const captions = path.map(({ op }) => `${backward ? "after" : "before"} ${OPS[op].title}`);
  const maps = [
    tile(flowing(step.output), backward ? "in" : "output"),
    ...path.map(({ input }, i) => tile(flowing(input), captions[i])),
  ];
  const chain = [maps[0]?.figure, ...path.flatMap(({ op }, i) => [opener(op, true), maps[i + 1]?.figure])];
  container.append(element("div", "stage chain", ...(backward ? chain : chain.reverse())));
}
