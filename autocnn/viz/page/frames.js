// Which part of each tensor a step shows, so that the parts belong together.
// A frame is what `planeOf` takes. A step has one for its output, at OUTPUT, and one for each input, at its position.

const OUTPUT = -1;
const slotsOf = (step) => [OUTPUT, ...step.inputs.keys()];
const operandAt = (step, slot) => (slot === OUTPUT ? step.output : step.inputs[slot]);
const arrayAt = (step, slot) => arrayOf(operandAt(step, slot).value);
const fixedAxes = ({ shape, batched }) => Math.max(shape.length - 2, batched && shape.length > 1 ? 1 : 0);
const frameThrough = (array, index) => ({ lead: index.slice(0, fixedAxes(array)) });

/** `pick(name, count)` offers `count` choices in the picker of that name, and returns the chosen one. */
function framesOf(step, pick) {
  if (step.view === "convolution") return convolutionFrames(step, pick);
  if (step.view === "pool") return poolFrames(step, pick);
  if (step.view === "moves") return movedFrames(step, pick);
  if (step.view === "entrywise") return broadcastFrames(step, pick);
  return Object.fromEntries(slotsOf(step).map((slot) => [slot, pickedFrame(arrayAt(step, slot), pick)]));
}

/** The first index of a stack of maps. Inside a 3-D layer it runs over slices, and not over the batch. */
const pickSample = (array, pick) =>
  array.batched ? PACK.samples[pick("sample", array.kept[0])] : pick("slice", array.kept[0]);

/** The frame that the pickers choose. An axis of length 1 uses up no picker, so a (1, C, 1, 1) bias follows the channel. */
function pickedFrame(array, pick) {
  const pickers = array.batched ? ["channel", "slice"] : ["channel", "inner", "slice"];
  const lead = array.kept.slice(0, fixedAxes(array)).map((count, axis) => {
    if (axis === 0 && array.batched) return pickSample(array, pick);
    const skipped = pickers.length === 0 || (array.shape[axis] === 1 && !array.batched);
    return skipped ? 0 : pick(pickers.shift(), count);
  });
  return { lead };
}

/** The entry of an array of this shape that broadcasting carries to `index`. */
const broadcastFrom = (index, shape) => shape.map((length, axis) => (length > 1 ? index.at(axis - shape.length) : 0));

function broadcastFrames(step, pick) {
  const y = arrayAt(step, OUTPUT);
  const frames = { [OUTPUT]: pickedFrame(y, pick) };
  const first = planeOf(y, frames[OUTPUT]).index(0, 0);
  for (const slot of step.inputs.keys()) {
    const array = arrayAt(step, slot);
    frames[slot] = frameThrough(array, broadcastFrom(first, array.shape));
  }
  return frames;
}
