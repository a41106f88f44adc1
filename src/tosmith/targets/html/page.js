// Fills the page from the report. What comes from the model is only ever set as text, never as markup.

const report = JSON.parse(document.getElementById("report").textContent);
const KINDS = { accelerated: "accelerated", demoted: "past the limit", host: "host", undocumented: "undocumented" };
const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en-US");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function abbreviated(count, units) {
  const power = [3, 2, 1].find((power) => count >= 1000 ** power) ?? 0;
  return `${power ? (count / 1000 ** power).toFixed(1) : count} ${units[power]}`.trim();
}

const badge = (kind, text = KINDS[kind]) => element("span", `badge ${kind}`, text);
const cell = (...children) => element("td", "", ...children);
const small = (text) => element("small", "", text);
const work = (count) => abbreviated(count, ["", "k", "M", "G"]);
const placeOf = (part) => (part === null ? "host" : `subgraph ${part + 1}`);

const layers = report.layers.map((layer) => {
  const demoted = layer.rule === "subgraph-limit" || (layer.verdict === "accelerated" && layer.part === null);
  const kind = demoted ? "demoted" : layer.verdict;
  const words = [layer.name, layer.op, layer.reason, layer.remedy, ...layer.outputs].join("\n").toLowerCase();
  return { ...layer, kind, words };
});
let selected = null;

function showSummary() {
  document.title = byId("heading").textContent = `${report.model || "The model"} on ${report.target}`;
  byId("outcome").textContent = report.rejected ? "rejected" : "accepted";
  byId("outcome").classList.toggle("rejected", report.rejected);
  const placed = layers.filter((layer) => layer.part !== null).length;
  const share = `${(Math.floor(report.accelerated_share * 1000) / 10).toFixed(1)}%`; // 100% only if it is all
  const total = `${work(report.accelerated_multiply_adds)} of ${work(report.multiply_adds)}`;
  const figures = [
    ["Subgraphs", number(report.subgraphs), report.limit === null ? "no limit" : `the limit is ${report.limit}`],
    report.multiply_adds ? ["Multiply-adds accelerated", share, total] : ["Accelerated", share, "of the layers"],
    ["Layers accelerated", number(placed), `of ${number(layers.length)}`],
    ["Between host and accelerator", abbreviated(report.crossing_bytes, ["bytes", "kB", "MB", "GB"]), "in each run"],
  ];
  for (const [term, value, remark] of figures) {
    byId("figures").append(element("div", "", element("dt", "", term), element("dd", "", value, small(remark))));
  }
  byId("notes").append(...report.notes.map((note) => element("li", "", note)));
  byId("compiler").hidden = !Object.keys(report.options).length;
  byId("options").textContent = JSON.stringify(report.options, null, 4);
}

function showCauses() {
  const row = (title, { reason, remedy, source }, affects) =>
    element("tr", "", cell(...title), cell(reason, small(source)), cell(remedy), element("td", "tight", ...affects));
  const showFault = (fault) => {
    const title = [fault.rule.replaceAll("-", " "), small(fault.rejects ? "rejects the model" : "a warning")];
    byId("causes").append(row(title, fault, ["the whole model"]));
  };
  report.faults.filter((fault) => fault.rejects).forEach(showFault);
  report.causes.forEach((cause, index) => {
    const button = element("button", "", counted(cause.layers.length, "layer"));
    button.addEventListener("click", () => {
      setFilter(String(index));
      byId("stage").scrollIntoView({ block: "center" });
    });
    const kind = cause.rule === "subgraph-limit" ? "demoted" : cause.verdict;
    const cost = cause.multiply_adds ? `${work(cause.multiply_adds)} multiply-adds` : "";
    byId("causes").append(row([cause.title, " ", badge(kind)], cause, [button, small(cost)]));
    byId("cause").append(new Option(cause.title, index));
  });
  report.faults.filter((fault) => !fault.rejects).forEach(showFault);
  byId("why").hidden = !byId("causes").children.length;
}

function showKinds() {
  for (const [kind, label] of Object.entries(KINDS)) {
    const count = layers.filter((layer) => layer.kind === kind).length;
    if (!count) continue;
    byId("legend").append(badge(kind, `${label}: ${number(count)}`));
    byId("kind").append(new Option(label, kind));
  }
}

function rowOf(layer, index) {
  const tight = (content) => element("td", "tight", content);
  const cost = element("td", "number", layer.multiply_adds ? number(layer.multiply_adds) : "");
  const cells = [cell(layer.name), tight(layer.op), tight(badge(layer.kind)), tight(placeOf(layer.part)), cost];
  const row = element("tr", "", ...cells, cell(layer.reason), cell(layer.remedy));
  const pick = () => {
    select(index);
    graph.reveal(index);
  };
  row.tabIndex = 0;
  row.addEventListener("click", pick);
  row.addEventListener("keydown", (event) => event.key === "Enter" && pick());
  return byId("rows").appendChild(row);
}

function applyFilter() {
  const terms = byId("search").value.toLowerCase().split(/\s+/);
  const kind = byId("kind").value;
  const cause = report.causes[byId("cause").value];
  const affected = new Set(cause?.layers);
  layers.forEach((layer, index) => {
    const shown = terms.every((term) => layer.words.includes(term))
      && (!kind || layer.kind === kind)
      && (!cause || affected.has(layer.name));
    rows[index].hidden = !shown;
    graph.nodes[index].classList.toggle("faded", !shown);
  });
  byId("count").textContent = `${number(rows.filter((row) => !row.hidden).length)} of ${number(rows.length)}`;
}

function setFilter(cause) {
  [byId("search").value, byId("kind").value, byId("cause").value] = ["", "", cause];
  applyFilter();
}

function select(index) {
  for (const [which, on] of [[selected, false], [index, true]]) {
    if (which === null) continue;
    for (const each of [rows, graph.nodes, graph.edges]) each[which].classList.toggle("selected", on);
  }
  selected = index;
  byId("detail").hidden = index === null;
  if (index === null) return;
  const layer = layers[index];
  const facts = [
    ["Name", layer.name], ["Runs in", placeOf(layer.part)], ["Reason", layer.reason], ["Remedy", layer.remedy],
    ["Reads", layer.inputs.join(", ")], ["Writes", layer.outputs.join(", ")],
  ].filter(([, value]) => value);
  byId("detail-op").replaceChildren(layer.op, " ", badge(layer.kind));
  byId("detail-facts").replaceChildren(...facts.flatMap(([term, value]) => [element("dt", "", term), element("dd", "", value)]));
}

// Scrolls only the table, so that the graph stays where the reader has it.
function findRow(index) {
  if (rows[index].hidden) setFilter("");
  byId("layers").scrollTop = rows[index].offsetTop - 80;
}

showSummary();
showCauses();
showKinds();
const rows = layers.map(rowOf);
const bands = report.bands.map((band) => ({
  ...band,
  place: band.part === null ? "host" : "accelerator",
  title: placeOf(band.part),
  shortTitle: band.part === null ? "host" : `#${band.part + 1}`,
}));
const graph = new GraphView(byId("graph"), layers, bands, (index) => {
  select(index);
  findRow(index);
});
applyFilter();

for (const id of ["search", "kind", "cause"]) {
  for (const event of ["input", "change"]) byId(id).addEventListener(event, applyFilter);
}
byId("zoom-in").addEventListener("click", () => graph.zoom(1.5));
byId("zoom-out").addEventListener("click", () => graph.zoom(1 / 1.5));
byId("fit").addEventListener("click", () => graph.fit());
byId("close").addEventListener("click", () => select(null));
byId("show-row").addEventListener("click", () => {
  findRow(selected);
  rows[selected].scrollIntoView({ block: "center" });
  rows[selected].focus({ preventScroll: true });
});
