// Draws the layers, and lets the reader pan and zoom. A deep graph is folded into columns that fill the view.

const NODE = { width: 132, height: 36 };
const PITCH = { x: 148, y: 56 };
const BAND = { margin: 10, label: 30 }; // a part's label runs up its left edge
const GUTTER = 56;
const LARGEST_SCALE = 2.5;
const SCALE_FOR_NAMES = 0.6;
const SCALE_FOR_OPERATORS = 0.25;
const DRAG_THRESHOLD = 4;

function shape(parent, tag, attributes, text) {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return parent.appendChild(element);
}

function shortened(text, length) {
  const letters = [...text];
  return letters.length <= length ? text : "…" + letters.slice(1 - length).join("");
}

// Where each column stands, for the height of column that shows the whole graph largest.
function fold(layers, view) {
  const lanesInRow = [];
  for (const layer of layers) {
    const last = layer.readers.reduce((row, reader) => Math.max(row, layers[reader].row), layer.row);
    for (let row = layer.row; row <= last; row++) lanesInRow[row] = Math.max(lanesInRow[row] ?? 1, layer.lane + 1);
  }
  let best = { scale: 0, rows: 1, columns: [], width: 1, height: 1 };
  for (let count = 1; count <= Math.min(lanesInRow.length, 200); count++) {
    const rows = Math.ceil(lanesInRow.length / count);
    const columns = [];
    let x = 0;
    for (let first = 0; first < lanesInRow.length; first += rows) {
      const lanes = Math.max(...lanesInRow.slice(first, first + rows).map((lanes) => lanes ?? 1));
      const width = BAND.label + lanes * PITCH.x + BAND.margin;
      columns.push({ x, width });
      x += width + GUTTER;
    }
    const [width, height] = [x - GUTTER, rows * PITCH.y];
    const scale = Math.min(1, view.width / width, view.height / height);
    if (scale > best.scale) best = { scale, rows, columns, width, height };
  }
  return best;
}

class GraphView {
  constructor(svg, layers, parts, onPick) {
    this.svg = svg;
    this.layers = layers;
    this.folding = fold(layers, { width: svg.clientWidth || 1000, height: svg.clientHeight || 600 });
    this.scene = shape(svg, "g", { id: "scene" });
    parts.forEach((part) => this.drawPart(part));
    this.edges = layers.map((layer) => shape(this.scene, "path", { class: "edge", d: this.edgesOf(layer) }));
    this.nodes = layers.map((layer, index) => this.drawLayer(layer, index));
    this.listen(onPick);
    this.fit();
  }

  columnOf(row) {
    return Math.floor(row / this.folding.rows);
  }

  laneX(column, lane) {
    return this.folding.columns[column].x + BAND.label + (lane + 0.5) * PITCH.x;
  }

  centre({ row, lane }) {
    return { x: this.laneX(this.columnOf(row), lane), y: ((row % this.folding.rows) + 0.5) * PITCH.y };
  }

  drawPart(part) {
    const { rows, columns } = this.folding;
    for (let column = this.columnOf(part.top); column <= this.columnOf(part.bottom); column++) {
      const first = Math.max(part.top - column * rows, 0);
      const count = Math.min(part.bottom - column * rows, rows - 1) - first + 1;
      const box = { x: columns[column].x, y: first * PITCH.y + 2, width: columns[column].width, height: count * PITCH.y - 4 };
      const band = shape(this.scene, "g", { class: `band ${part.place}` });
      shape(band, "title", {}, part.title);
      shape(band, "rect", { ...box, rx: 8 });
      const transform = `translate(${box.x + 22} ${box.y + box.height / 2}) rotate(-90)`;
      shape(band, "text", { transform }, count > 2 ? part.title : part.shortTitle);
    }
  }

  // One trunk down the layer's lane, through as many columns as it takes, and a branch to each reader.
  edgesOf(layer) {
    if (!layer.readers.length) return "";
    const readers = layer.readers.map((reader) => this.layers[reader]);
    const gap = PITCH.y - NODE.height;
    const forkOf = (reader) => this.centre(reader).y - NODE.height / 2 - gap;
    const last = readers.reduce((a, b) => (b.row > a.row ? b : a));
    const start = this.centre(layer);
    let path = `M${start.x} ${start.y + NODE.height / 2}`;
    for (let column = this.columnOf(layer.row); column < this.columnOf(last.row); column++) {
      const spread = 16 + 6 * (layer.lane % 5);
      const gutter = this.folding.columns[column + 1].x - GUTTER + spread;
      path += `V${this.folding.height + spread}H${gutter}V${-spread}H${this.laneX(column + 1, layer.lane)}`;
    }
    path += `V${forkOf(last)}`;
    for (const reader of readers) {
      const [from, to, y] = [this.laneX(this.columnOf(reader.row), layer.lane), this.centre(reader).x, forkOf(reader)];
      path += `M${from} ${y}C${from} ${y + gap} ${to} ${y} ${to} ${y + gap}`;
    }
    return path;
  }

  drawLayer(layer, index) {
    const { x, y } = this.centre(layer);
    const node = shape(this.scene, "g", { class: `node ${layer.kind}`, "data-layer": index, transform: `translate(${x} ${y})` });
    shape(node, "title", {}, `${layer.op} ${layer.name}`);
    const length = layer.op.length > 12 ? "long" : layer.op.length > 7 ? "medium" : "short";
    const rx = ["accelerated", "demoted"].includes(layer.kind) ? 4 : NODE.height / 2; // the shape tells them apart without colour
    shape(node, "rect", { x: -NODE.width / 2, y: -NODE.height / 2, ...NODE, rx });
    shape(node, "text", { class: `op ${length}` }, shortened(layer.op, 19));
    shape(node, "text", { class: "name", y: 12 }, shortened(layer.name, 20));
    return node;
  }

  place(x, y, scale) {
    this.view = { x, y, scale };
    this.scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.svg.dataset.detail = scale >= SCALE_FOR_NAMES ? "names" : scale >= SCALE_FOR_OPERATORS ? "operators" : "none";
  }

  centreOn(point, scale) {
    this.place(this.svg.clientWidth / 2 - point.x * scale, this.svg.clientHeight / 2 - point.y * scale, scale);
  }

  get fittingScale() {
    const { width, height } = this.folding;
    return Math.min(1.2, this.svg.clientWidth / (width + 100), this.svg.clientHeight / (height + 100));
  }

  fit() {
    this.centreOn({ x: this.folding.width / 2, y: this.folding.height / 2 }, this.fittingScale);
  }

  reveal(index) {
    this.centreOn(this.centre(this.layers[index]), Math.max(this.view.scale, 1));
  }

  zoom(factor, x = this.svg.clientWidth / 2, y = this.svg.clientHeight / 2) {
    const scale = Math.min(LARGEST_SCALE, Math.max(this.fittingScale / 2, this.view.scale * factor));
    const ratio = scale / this.view.scale;
    this.place(x - (x - this.view.x) * ratio, y - (y - this.view.y) * ratio, scale);
  }

  pan(right, down) {
    this.place(this.view.x + right, this.view.y + down, this.view.scale);
  }

  listen(onPick) {
    const svg = this.svg;
    let drag = null;
    svg.addEventListener("wheel", (event) => {
      event.preventDefault();
      const box = svg.getBoundingClientRect();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      this.zoom(Math.exp(-pixels / 400), event.clientX - box.left, event.clientY - box.top);
    }, { passive: false });
    svg.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      drag = { x: event.clientX, y: event.clientY, travel: 0, node: event.target.closest(".node") };
      svg.setPointerCapture(event.pointerId);
    });
    svg.addEventListener("pointermove", (event) => {
      if (!drag) return;
      const [right, down] = [event.clientX - drag.x, event.clientY - drag.y];
      drag = { ...drag, x: event.clientX, y: event.clientY, travel: drag.travel + Math.hypot(right, down) };
      this.pan(right, down);
    });
    svg.addEventListener("pointerup", () => {
      if (drag?.node && drag.travel < DRAG_THRESHOLD) onPick(Number(drag.node.dataset.layer));
      drag = null;
    });
    svg.addEventListener("pointercancel", () => (drag = null));
    const keys = {
      "+": () => this.zoom(1.5), "=": () => this.zoom(1.5), "-": () => this.zoom(1 / 1.5), 0: () => this.fit(),
      ArrowLeft: () => this.pan(80, 0), ArrowRight: () => this.pan(-80, 0),
      ArrowUp: () => this.pan(0, 80), ArrowDown: () => this.pan(0, -80),
    };
    svg.addEventListener("keydown", (event) => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      keys[event.key]();
    });
  }
}
