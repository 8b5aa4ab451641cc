// Elements, and numbers written as text.

const byId = (id) => document.getElementById(id);

/** An element. Strings among the children become text, never markup. */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child));
  return node;
}

/** A button. Its id lets it keep the keyboard's focus when the step is drawn again. */
function button(id, text, onclick) {
  return Object.assign(element("button", "", text), { id, type: "button", onclick });
}

const note = (text) => text && element("p", "note", text);
const operator = (text) => element("span", text.length > 1 ? "operator words" : "operator", text);
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const subscript = (index) => (index.length ? `[${index.join(", ")}]` : "");
const tuple = (shape) => (shape.length ? `(${shape.join(", ")}${shape.length === 1 ? "," : ""})` : "scalar");
const gradientLabel = (label) => (label.length > 2 ? `d_${label}` : `d${label}`);

function format(number, digits = 4) {
  if (!Number.isFinite(number)) return String(number).replace("Infinity", "∞").replace("-", "−");
  const rounded = Number(number.toPrecision(digits));
  const plain = rounded === 0 || (Math.abs(rounded) >= 10 ** -Math.min(3, digits) && Math.abs(rounded) < 1e6);
  return (plain ? String(rounded) : rounded.toExponential()).replace(/^-/, "−");
}

/** A number in about four characters, for a small cell of a map whose largest is `peak`. */
function abbreviate(number, peak) {
  if (!Number.isFinite(number) || number === 0 || peak < 0.01) return format(number, 1);
  if (peak >= 10) return format(number, 2);
  return number
    .toFixed(peak < 0.1 ? 3 : 2)
    .replace(/^(-?)0/, "$1")
    .replace("-", "−");
}

const MOST_TERMS = 4;

/**
 * The line "entry = 1 from here + 2 from there = 3". Each term is [number, source], and `total` is the engine's number.
 * `rest` names whatever else adds to the total, and that gets the difference. Without it, the terms must add up.
 */
function equation(entry, terms, total, rest) {
  const sum = terms.reduce((soFar, [number]) => soFar + number, 0);
  const shown = terms.length > MOST_TERMS ? [[sum, plural(terms.length, "cell")]] : [...terms];
  if (rest) shown.push([total - sum, rest]);
  const parts = shown.map(([number, source], position) => {
    const sign = position === 0 ? "" : number < 0 ? " − " : " + ";
    const size = element("b", "", format(position === 0 ? number : Math.abs(number)));
    return element("span", "term", sign, size, ` from ${source}`);
  });
  const result = shown.length !== 1 && element("b", "total", format(total));
  return element("p", "equation", `${entry} = `, ...parts, shown.length > 1 && " = ", result);
}

/** The parts of a sum that are not on show, as one phrase. Parts that are false are left out. */
const theRest = (...parts) => parts.filter(Boolean).join(" and ");
const theOther = (count, noun) => count > 0 && `the other ${count === 1 ? noun : plural(count, noun)}`;
const NOT_HELD = "entries that this page does not hold";
