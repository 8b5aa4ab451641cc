// A plane of numbers as coloured cells, with marks on top.

const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const channelsOf = (name) => [1, 3, 5].map((start) => parseInt(themed(name).slice(start, start + 2), 16));

class Heatmap {
  /** `kind` is "value" or "grad". Heatmaps given one `peak` share a colour scale. */
  constructor(plane, kind, label, caption, peak = strongestOf(plane).size) {
    Object.assign(this, { plane, kind, label, caption, peak, boxes: [], dots: [], onpoint: (cell) => this.mark(cell) });
    this.canvas = element("canvas");
    this.canvas.setAttribute("role", "img");
    this.canvas.setAttribute("aria-label", `${label} ${caption}`);
    const { rows, columns } = plane;
    const aspect = columns === 1 ? Math.max(1, 4 / rows) : Math.min(Math.max(columns / rows, 0.4), 3);
    this.canvas.style.setProperty("--across", Math.min(1, aspect) || 1);
    this.canvas.style.setProperty("--down", Math.min(1, 1 / aspect) || 1);
    this.footnote = `${plane.slice} ${rows * columns > 1 && peak ? `±${format(peak, 2)}` : ""}`;
    this.foot = element("small", "", this.footnote);
    const title = element("figcaption", "", element("b", "", label), ` ${caption}`);
    this.figure = element("figure", kind, title, this.canvas, this.foot);
    this.figure.dataset.label = label;
    this.figure.heatmap = this;
    listenToPointer(this);
  }

  /** The same numbers once more, for another part of the page. */
  copy(caption, plane = this.plane, peak = this.peak) {
    return new Heatmap(plane, this.kind, this.label, caption, peak);
  }

  /** The name of the entry at `index`, such as dx[0, 3]. */
  entry(index) {
    return this.label + subscript(index);
  }

  /** Outline each of `boxes`, given as [row, column, rows = 1, columns = 1]. */
  mark(...boxes) {
    const changed = boxes.length || this.boxes.length;
    this.boxes = boxes;
    if (changed) this.drawSoon();
  }

  /** Outline the entries with these indices, as far as they are on show. */
  markEntries(indices) {
    this.mark(...indices.map((index) => this.plane.cellOf(index)).filter(Boolean));
  }

  /** Several changes before the next frame cost one drawing. */
  drawSoon() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { canvas, plane } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    if (!width || !plane.rows || !plane.columns) return;
    [canvas.width, canvas.height] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
    const pen = canvas.getContext("2d");
    pen.scale(canvas.width / width, canvas.height / height);
    const [across, down] = [width / plane.columns, height / plane.rows];
    if (this.theme !== themed("zero")) [this.theme, this.pixels] = [themed("zero"), this.paint()];
    const { pixels } = this;
    const bitmap = new OffscreenCanvas(plane.columns, plane.rows);
    bitmap.getContext("2d").putImageData(pixels, 0, 0);
    pen.imageSmoothingEnabled = Math.min(across, down) * devicePixelRatio < 1;
    pen.drawImage(bitmap, 0, 0, width, height);
    if (Math.min(across, down) >= 7) {
      pen.fillStyle = `${themed("card")}99`;
      for (let column = 1; column < plane.columns; column++) pen.fillRect(column * across - 0.5, 0, 1, height);
      for (let row = 1; row < plane.rows; row++) pen.fillRect(0, row * down - 0.5, width, 1);
    }
    if (across >= 24 && down >= 10) this.writeNumbers(pen, pixels, across, down);
    pen.fillStyle = themed("mark");
    for (const [row, column] of this.dots) {
      const radius = Math.min(across / 6, down / 6, 3.5);
      const inset = across >= 24 ? 0.15 : 0.5; // clear of the number, if there is one
      pen.beginPath();
      pen.arc((column + inset) * across, (row + inset) * down, radius, 0, 2 * Math.PI);
      pen.fill();
    }
    for (const [colour, lineWidth] of [
      ["card", 4],
      ["mark", 2],
    ]) {
      Object.assign(pen, { strokeStyle: themed(colour), lineWidth });
      for (const [row, column, rows = 1, columns = 1] of this.boxes) {
        const [left, top] = [Math.max(1, column * across), Math.max(1, row * down)];
        const [right, bottom] = [
          Math.min(width - 1, (column + columns) * across),
          Math.min(height - 1, (row + rows) * down),
        ];
        pen.strokeRect(left, top, right - left, bottom - top);
      }
    }
  }

  /** Show another plane of the same size. */
  replace(plane) {
    Object.assign(this, { plane, theme: null });
    this.drawSoon();
  }

  paint() {
    const { plane } = this;
    const names = ["zero", `${this.kind}-negative`, `${this.kind}-positive`, "padding", "non-finite"];
    const [zero, negative, positive, padding, broken] = names.map(channelsOf);
    const pixels = new ImageData(plane.columns, plane.rows);
    forCells(plane, (row, column) => {
      const number = plane.at(row, column);
      if (number === undefined) return;
      const end = number === null ? padding : !Number.isFinite(number) ? broken : number < 0 ? negative : positive;
      const share = Number.isFinite(number) ? Math.min(1, Math.abs(number) / (this.peak || 1)) ** 0.75 : 1;
      const colour = zero.map((level, channel) => level + (end[channel] - level) * share);
      pixels.data.set([...colour, 255], 4 * (row * plane.columns + column));
    });
    return pixels;
  }

  writeNumbers(pen, pixels, across, down) {
    const digits = across >= 100 ? 5 : across >= 76 ? 3 : 2;
    const size = Math.min(down * 0.8, across / (digits + 1.4), across / 10 + 8);
    Object.assign(pen, { font: `${size}px system-ui, sans-serif`, textAlign: "center", textBaseline: "middle" });
    forCells(this.plane, (row, column) => {
      const number = this.plane.at(row, column);
      if (number === null || number === undefined) return;
      const [red, green, blue] = pixels.data.subarray(4 * (row * this.plane.columns + column));
      pen.fillStyle = 0.3 * red + 0.59 * green + 0.11 * blue > 138 ? "#10141f" : "#ffffff";
      const text = digits > 2 ? format(number, digits) : abbreviate(number, this.peak);
      pen.fillText(text, (column + 0.5) * across, (row + 0.54) * down, across - 3);
    });
  }
}
