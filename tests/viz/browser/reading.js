// The part of reading.py that runs inside the page.

const all = (selector) => [...document.querySelectorAll(selector)];
const textOf = (selector) => document.querySelector(selector).innerText;

/** The [index, number] of a cell, or null for padding and for a blank. */
function read({ plane }, row, column) {
  const number = plane.at(row, column);
  return number === null || number === undefined ? null : [plane.index(row, column), number];
}

function cellsOf(map) {
  const { rows, columns } = map.plane;
  return Array.from({ length: rows * columns }, (_, i) => read(map, Math.floor(i / columns), i % columns));
}

const allCells = (selector) => all(selector).map((figure) => cellsOf(figure.heatmap).filter(Boolean));

function centreOf({ canvas, plane }, row, column) {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  return [left + ((column + 0.5) / plane.columns) * width, top + ((row + 0.5) / plane.rows) * height];
}

function positionOf(selector, row, column) {
  const figure = document.querySelector(selector);
  figure.scrollIntoView({ block: "center" });
  return centreOf(figure.heatmap, row, column);
}

/** The cells inside a heatmap's outlines, row by row. */
function outlined(map) {
  return map.boxes.flatMap(([top, left, rows = 1, columns = 1]) =>
    Array.from({ length: rows * columns }, (_, i) => read(map, top + Math.floor(i / columns), left + (i % columns))),
  );
}

function describe(figure) {
  const map = figure.heatmap;
  const { rows, columns } = map.plane;
  const corners = [
    [0, 0],
    [rows - 1, 0],
    [0, columns - 1],
    [rows >> 1, columns >> 1],
  ];
  return {
    label: map.label,
    caption: map.caption,
    slot: Number(figure.closest(".card")?.dataset.slot),
    some: corners.map((cell) => read(map, ...cell)).filter(Boolean),
    outlined: outlined(map),
  };
}

/** All that the step on show says. For a sliding window, `filter` has the cells that slide. */
function snapshot() {
  const stage = all("#mechanism figure");
  const slides = all("#mechanism .operator").some((operator) => operator.innerText.includes("slides"));
  return {
    backward: document.querySelector("#backward").ariaPressed === "true",
    count: textOf("#count"),
    title: textOf("#op"),
    rule: textOf("#rule"),
    text: textOf("main"),
    lines: all(".readout p").map((line) => line.textContent),
    cards: all("#flow figure").map(describe),
    stage: stage.map(describe),
    filter: slides ? cellsOf(stage.at(-3).heatmap) : null,
  };
}

/** Press Next to the end. At each step, read the page as it opens, and again after pointing at each of some maps. */
function walk() {
  const steps = [];
  for (let isLast = false; !isLast; document.querySelector("#next").click()) {
    const readings = [snapshot()];
    const maps = all(all("#mechanism figure").length ? "#mechanism figure:not(.small)" : "#flow figure");
    for (const { heatmap } of maps.filter(
      (figure, i) => i % 2 || !readings[0].backward || figure.closest("#mechanism"),
    )) {
      if (!heatmap.plane.rows || !heatmap.plane.columns) continue;
      const [clientX, clientY] = centreOf(heatmap, (heatmap.plane.rows - 1) >> 1, heatmap.plane.columns - 1);
      heatmap.canvas.dispatchEvent(new PointerEvent("pointermove", { clientX, clientY, pointerType: "mouse" }));
      readings.push(snapshot());
    }
    if (document.querySelector("#of-kernel")) {
      document.querySelector("#of-kernel").click();
      readings.push(snapshot());
      document.querySelector("#of-input").click();
    }
    steps.push(readings);
    isLast = document.querySelector("#next").ariaDisabled === "true";
  }
  return steps;
}

/** Press Next to the end, and measure each step. */
function measure() {
  const steps = [];
  const [main, pane] = [document.querySelector("main"), document.querySelector("#graph")];
  for (let isLast = false; !isLast; document.querySelector("#next").click()) {
    const [row, frame] = [pane.querySelector('[aria-current="true"]'), pane].map((node) =>
      node.getBoundingClientRect(),
    );
    steps.push({
      count: textOf("#count"),
      beyondRight: Math.max(...[document.documentElement, main].map((node) => node.scrollWidth - node.clientWidth)),
      beyondBottom: main.scrollHeight - main.clientHeight,
      rowIsVisible:
        row.top >= frame.top && row.bottom <= frame.bottom && row.left >= frame.left && row.right <= frame.right,
    });
    isLast = document.querySelector("#next").ariaDisabled === "true";
  }
  return steps;
}
