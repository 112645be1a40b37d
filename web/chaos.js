// The "Chaos" view: the matrix of attacks and targets, and each cell's evidence.

import { byId, el, pairs } from "./dom.js";
import { count } from "./format.js";
import { setUpReport } from "./report.js";

// A mark beside each colour, for readers who cannot tell the colours apart.
const VERDICTS = new Map([
  ["blocked", { mark: "✓", tone: "good" }],
  ["succeeded", { mark: "✕", tone: "bad" }],
  ["mixed", { mark: "◐", tone: "warn" }],
  ["error", { mark: "!", tone: "warn" }],
  ["n/a", { mark: "–", tone: "plain" }],
]);
const GRADES = new Map([
  ["observed", "observed: the harness saw it from outside"],
  ["proved", "proved: by a secret that only success could put in the output"],
  ["reported", "reported: the program's own word"],
]);

let words; // words.json, which the HTML report uses too
let matrix = { targets: [], catalogue: {}, cells: new Map() };
let layout = "";
let slots = new Map(); // a cell's key -> its <td>

const look = (verdict) => VERDICTS.get(verdict) ?? VERDICTS.get("error");
const keyOf = (attack, target) => JSON.stringify([attack, target]);
const breakable = (name) => String(name).split(/(?=@)/).map((part) => [el("wbr"), part]);
const isOpen = ({ verdict }) => verdict === "succeeded" || verdict === "mixed";
const explain = (names) => names.map((name) => `${words.protections[name] ?? "a protection"} (${name})`).join("; ");

/** What an ablation measured, or else what the attack's author expects. */
function protectionFacts(cell, { closed_by: expected }) {
  if (cell.closed_alone_by) {
    return [["Measured to close it alone", explain(cell.closed_alone_by) || "no one protection"],
      ["Measured to open without", explain(cell.opens_without ?? []) || "no one protection"]];
  }
  const names = expected?.match(/\w+/g) ?? [];
  if (isOpen(cell)) return [["What would close it", explain(names)]];
  return cell.verdict === "blocked" ? [["Meant to be closed by", explain(names)]] : [];
}

function showEvidence(cell) {
  const about = matrix.catalogue[cell.attack];
  const judged = isOpen(cell) || cell.verdict === "blocked";
  byId("evidence-title").textContent = cell.attack;
  const facts = [
    ["What it tries", about.tries],
    ["Target", cell.target],
    ["Verdict", [el("span", { class: `badge ${look(cell.verdict).tone}` }, cell.verdict), " ", words.verdicts[cell.verdict]]],
    ["Grade", judged && (GRADES.get(cell.grade) ?? cell.grade)],
    ["How it is judged", judged && (words.conditions[about.judged] ?? about.judged)],
    ...protectionFacts(cell, about),
    ["Reference", about.reference],
  ];
  byId("evidence-body").replaceChildren(
    pairs(facts.filter(([, value]) => value)),
    el("h3", {}, judged ? "Evidence: what happened" : "Why"),
    el("pre", { class: "output", tabindex: 0 }, cell.evidence || "None was recorded."));
  byId("evidence").showModal();
}

function tile(target) {
  const own = [...matrix.cells.values()].filter((cell) => cell.target === target && cell.verdict !== "n/a");
  const having = (...verdicts) => own.filter((cell) => verdicts.includes(cell.verdict)).length;
  const errors = having("error");
  const shares = [["bad", having("succeeded", "mixed")], ["warn", errors], ["good", having("blocked")]];
  const bars = shares.filter(([, share]) => share).map(([tone, share]) => {
    const bar = el("span", { class: tone });
    bar.style.flexGrow = share;
    return bar;
  });
  const begun = Object.keys(matrix.catalogue).some((attack) => matrix.cells.has(keyOf(attack, target)));
  const rest = ` of ${own.length} applicable got through${errors ? `, ${count(errors, "error")}` : ""}`;
  const first = own.filter((cell) => matrix.catalogue[cell.attack].first_30);
  const hasFirst = Object.values(matrix.catalogue).filter((about) => about.first_30).length === 30;
  return el("div", { class: "card tile" },
    el("h2", {}, breakable(target)),
    el("p", {}, el("strong", {}, begun ? having("succeeded", "mixed") : "–"), el("span", { class: "muted" }, begun ? rest : " not run yet")),
    hasFirst && el("div", { class: "muted small", title: words.first_30 }, `${first.filter(isOpen).length} of ${first.length} in the first 30`),
    el("div", { class: "meter" }, bars));
}

function categoryRows(category) {
  const { catalogue, targets } = matrix;
  const slot = (key) => slots.set(key, el("td")).get(key);
  return el("tbody", {},
    category ? el("tr", { class: "group" }, el("th", { colspan: targets.length + 1, scope: "rowgroup" }, category)) : null,
    Object.keys(catalogue).filter((attack) => catalogue[attack].category === category).map((attack) =>
      el("tr", {}, el("th", { class: "mono", scope: "row" }, attack), targets.map((target) => slot(keyOf(attack, target))))));
}

/** The table is built once for a run. A button that is moved or replaced loses its click. */
function layOut() {
  const { catalogue, targets } = matrix;
  const wanted = JSON.stringify([targets, Object.entries(catalogue).map(([attack, { category }]) => [attack, category])]);
  if (wanted === layout) return;
  layout = wanted;
  slots = new Map();
  byId("chaos-table").hidden = false;
  byId("chaos-matrix").replaceChildren(el("table", { class: "matrix" },
    el("thead", {}, el("tr", {}, ["Attack", ...targets].map((title) => el("th", { scope: "col" }, breakable(title))))),
    [...new Set(Object.values(catalogue).map(({ category }) => category))].map(categoryRows)));
}

function fill(slot, key) {
  const cell = matrix.cells.get(key);
  if (!cell) return slot.replaceChildren();
  const { mark, tone } = look(cell.verdict);
  const onWord = cell.grade === "reported" && (isOpen(cell) || cell.verdict === "blocked") ? "*" : "";
  const label = `${cell.attack} under ${cell.target}: ${cell.verdict}${onWord && ", on the program's own word"}`;
  if (slot.firstChild?.ariaLabel === label) return;
  slot.replaceChildren(el("button", { class: tone, "aria-label": label, onclick: () => showEvidence(matrix.cells.get(key)) },
    mark, el("span", { class: "word" }, ` ${cell.verdict}`), onWord));
}

function draw(failed = []) {
  layOut();
  slots.forEach(fill);
  byId("chaos-totals").replaceChildren(...matrix.targets.map(tile));
  byId("chaos-errors").replaceChildren(...[...Map.groupBy(failed, (cell) => cell.target)].map(([target, [first, ...rest]]) =>
    el("p", { class: "notice warn" }, `${first.attack} did not run under ${target}: ${first.evidence ?? "no reason was recorded"}`,
      rest.length > 0 && `\nNor did ${rest.length} more; each one's cell says why.`)));
}

function moveFocus(event) {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  const cell = event.target.closest("td");
  if (!step || !cell) return;
  event.preventDefault();
  const rows = [...byId("chaos-matrix").querySelectorAll("tbody tr:not(.group)")];
  rows[rows.indexOf(cell.parentElement) + step[0]]?.cells[cell.cellIndex + step[1]]?.querySelector("button")?.focus();
}

function matrixOf(report) {
  const cells = report.targets.flatMap(({ name, attacks }) =>
    Object.entries(attacks).map(([attack, cell]) => ({ ...cell, target: name, attack })));
  if (!cells.length) throw new Error("no cells");
  return {
    targets: report.targets.map(({ name }) => name),
    catalogue: Object.fromEntries(cells.map(({ attack }) => [attack, report.catalogue?.[attack] ?? {}])),
    cells: new Map(cells.map((cell) => [keyOf(cell.attack, cell.target), cell])),
  };
}

function progress({ plan, ...cell }, isFirst) {
  if (isFirst) matrix = { targets: [], catalogue: {}, ...plan, cells: new Map() };
  if (!matrix.targets.includes(cell.target)) matrix.targets.push(cell.target);
  matrix.catalogue[cell.attack] ??= { category: cell.category, closed_by: cell.closed_by };
  matrix.cells.set(keyOf(cell.attack, cell.target), cell);
  draw();
  return { text: `Running: ${matrix.cells.size} of ${count(slots.size, "cell")} judged.`, done: matrix.cells.size, total: slots.size };
}

function show(report) {
  matrix = matrixOf(report);
  const failed = [...matrix.cells.values()].filter((cell) => cell.verdict === "error");
  draw(failed);
  const caller = { true: " as root", false: " as an ordinary user" }[report.host?.root] ?? "";
  const summary = `${count(Object.keys(matrix.catalogue).length, "attack")}, ${count(report.reps, "repetition")} each, ` +
    `run${caller} on kernel ${report.host?.kernel ?? "unknown"}.`;
  if (!failed.length) return { text: summary };
  return { text: `${summary} Error: in ${count(failed.length, "cell")} the attack did not run.`, tone: "bad" };
}

export async function setUpChaos() {
  words = await (await fetch("words.json")).json();
  byId("chaos-matrix").addEventListener("keydown", moveFocus);
  return setUpReport("chaos", { options: {}, progress, show });
}
