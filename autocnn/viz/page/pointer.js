// Which cell the step explains: the one under the mouse, one held by a click or a tap, or where the window has slid to.

const SLIDE_MILLISECONDS = 700;
const tip = byId("tip");
const pointer = {
  aimed: null, // { key, cell }. A key names a heatmap, and still does when the step is drawn for another channel.
  held: null, // the same, for the cell that was clicked
  hovering: false,
  playing: !matchMedia("(prefers-reduced-motion: reduce)").matches,
  timer: 0,
};

const heatmaps = () => [...document.querySelectorAll("figure")].map((figure) => figure.heatmap);
const keyOf = (map) => `${map.figure.closest("section").id} ${map.label} ${map.caption}`;
const isSliding = () => pointer.playing && !pointer.held;

function aim(map, cell) {
  pointer.aimed = { key: keyOf(map), cell };
  map.onpoint(cell);
}

/** Aim at a remembered cell, and say whether it is on show. */
function aimAgain(remembered) {
  const map = remembered && heatmaps().find((each) => keyOf(each) === remembered.key);
  const found = map && map.plane.at(...remembered.cell) !== undefined;
  if (found) aim(map, remembered.cell);
  return found;
}

function listenToPointer(map) {
  const { canvas } = map;
  let byTouch = false;
  const point = ({ clientX, clientY }) => {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    const along = (fraction, count) => Math.max(0, Math.min(count - 1, Math.floor(fraction * count)));
    const cell = [along((clientY - top) / height, map.plane.rows), along((clientX - left) / width, map.plane.columns)];
    const number = map.plane.at(...cell);
    hideNumber();
    if (number === undefined) return false;
    const text = number === null ? "padding" : `${map.entry(map.plane.index(...cell))} = ${format(number, 7)}`;
    if (byTouch)
      map.foot.textContent = text; // A floating tip would stay, and cover other cards.
    else showTip(text, clientX, clientY);
    aim(map, cell);
    return true;
  };
  canvas.onpointerdown =
    canvas.onpointerenter =
    canvas.onpointermove =
      (event) => {
        byTouch = event.pointerType === "touch";
        pointer.hovering = !byTouch;
        if (!byTouch && event.type === "pointermove") point(event);
      };
  canvas.onclick = (event) => {
    if (point(event)) pointer.held = pointer.aimed;
    labelSlideButton();
  };
  canvas.onpointerleave = () => {
    if (byTouch) return;
    pointer.hovering = false;
    hideNumber();
    aimAgain(pointer.held);
  };
}

function showTip(text, x, y) {
  Object.assign(tip, { hidden: false, textContent: text });
  tip.style.left = `${Math.max(4, Math.min(x + 14, innerWidth - tip.offsetWidth - 4))}px`;
  tip.style.top = `${Math.max(4, y - tip.offsetHeight - 12)}px`;
}

function hideNumber() {
  tip.hidden = true;
  for (const map of heatmaps()) map.foot.textContent = map.footnote;
}

function slideButton() {
  return button("slide", "", () => {
    Object.assign(pointer, { playing: !isSliding(), held: null, hovering: false });
    hideNumber();
    labelSlideButton();
  });
}

function labelSlideButton() {
  if (byId("slide")) byId("slide").textContent = isSliding() ? "Pause the window" : "Slide the window";
}

/**
 * Take over a step that has just been drawn. Its view names the `map` and the `cell` to begin with, if it has any.
 * If the view `slides`, the cell moves along that map by itself.
 */
function resumePointer({ map, cell, slides } = {}) {
  clearInterval(pointer.timer);
  pointer.hovering = false;
  tip.hidden = true;
  labelSlideButton();
  if (!map?.plane.rows || !map.plane.columns) return;
  if (!aimAgain(pointer.held ?? pointer.aimed)) aim(map, cell ?? strongestOf(map.plane).cell);
  if (!slides) return;
  const shape = [map.plane.rows, map.plane.columns];
  pointer.timer = setInterval(() => {
    if (isSliding() && !pointer.hovering) aim(map, unravel(ravel(map.boxes[0] ?? [0, 0], shape) + 1, shape));
  }, SLIDE_MILLISECONDS);
}
