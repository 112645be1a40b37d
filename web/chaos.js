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

let cells = [];

const look = (verdict) => VERDICTS.get(verdict) ?? VERDICTS.get("error");
const distinct = (list, key) => [...new Set(list.map((cell) => cell[key]))];

function showEvidence(cell) {
  byId("evidence-title").textContent = cell.attack;
  const facts = [
    ["Attempt", cell.tries],
    ["Target", cell.target],
    ["Verdict", el("span", { class: `badge ${look(cell.verdict).tone}` }, cell.verdict)],
    ["Grade", GRADES.get(cell.grade) ?? cell.grade],
    ["Judging", cell.judged],
    ["Closed by", cell.closed_by],
  ];
  byId("evidence-body").replaceChildren(
    pairs(facts.filter(([, value]) => value)),
    el("h3", {}, "Evidence"),
    el("pre", { class: "output", tabindex: 0 }, cell.evidence || "None was recorded."));
  byId("evidence").showModal();
}

function tile(target) {
  const own = cells.filter((cell) => cell.target === target && cell.verdict !== "n/a");
  const having = (...verdicts) => own.filter((cell) => verdicts.includes(cell.verdict)).length;
  const errors = having("error");
  const shares = [["bad", having("succeeded", "mixed")], ["warn", errors], ["good", having("blocked")]];
  const bars = shares.filter(([, share]) => share).map(([tone, share]) => {
    const bar = el("span", { class: tone });
    bar.style.flexGrow = share;
    return bar;
  });
  return el("div", { class: "card tile" },
    el("h2", {}, target),
    el("p", {}, el("strong", {}, having("succeeded", "mixed")),
      el("span", { class: "muted" }, ` of ${own.length} applicable got through${errors ? `, ${count(errors, "error")}` : ""}`)),
    el("div", { class: "meter" }, bars));
}

function cellButton(cell) {
  if (!cell) return null;
  const { mark, tone } = look(cell.verdict);
  const label = `${cell.attack} under ${cell.target}: ${cell.verdict}`;
  // Kept on the cell, so that focus survives each redraw of a live run.
  return (cell.button ??= el("button", { class: tone, "aria-label": label, onclick: () => showEvidence(cell) },
    mark, el("span", { class: "word" }, ` ${cell.verdict}`)));
}

function categoryRows(category, targets) {
  const own = cells.filter((cell) => cell.category === category);
  const find = (attack, target) => own.find((cell) => cell.attack === attack && cell.target === target);
  return el("tbody", {},
    category ? el("tr", { class: "group" }, el("th", { colspan: targets.length + 1, scope: "rowgroup" }, category)) : null,
    distinct(own, "attack").map((attack) =>
      el("tr", {}, el("th", { class: "mono", scope: "row" }, attack),
        targets.map((target) => el("td", {}, cellButton(find(attack, target)))))));
}

function draw() {
  const focused = document.activeElement;
  const targets = distinct(cells, "target");
  byId("chaos-totals").replaceChildren(...targets.map(tile));
  byId("chaos-matrix").hidden = !cells.length;
  byId("chaos-matrix").replaceChildren(el("table", { class: "matrix" },
    el("thead", {}, el("tr", {}, ["Attack", ...targets].map((title) => el("th", { scope: "col" }, title)))),
    distinct(cells, "category").map((category) => categoryRows(category, targets))));
  if (byId("chaos-matrix").contains(focused)) focused.focus({ preventScroll: true });
}

function moveFocus(event) {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  const cell = event.target.closest("td");
  if (!step || !cell) return;
  event.preventDefault();
  const rows = [...byId("chaos-matrix").querySelectorAll("tbody tr:not(.group)")];
  rows[rows.indexOf(cell.parentElement) + step[0]]?.cells[cell.cellIndex + step[1]]?.querySelector("button")?.focus();
}

function cellsOf(report) {
  return report.targets.flatMap(({ name, attacks }) =>
    Object.entries(attacks).map(([attack, { verdict, grade, evidence }]) => {
      const { category, tries, judged, closed_by } = report.catalogue?.[attack] ?? {};
      return { target: name, attack, verdict, grade, evidence, category, tries, judged, closed_by };
    }));
}

export function setUpChaos(offer) {
  byId("chaos-matrix").addEventListener("keydown", moveFocus);
  setUpReport("chaos", offer.chaos_allowed, {
    start() {
      cells = [];
      draw();
      return "Starting the arena…";
    },
    progress(cell) {
      cells.push(cell);
      draw();
      return `Running: ${count(cells.length, "cell")} judged so far.`;
    },
    show(report) {
      cells = cellsOf(report);
      draw();
      return `${count(distinct(cells, "attack").length, "attack")}, ${count(report.reps, "repetition")} each, ` +
        `on kernel ${report.host?.kernel ?? "unknown"}.`;
    },
  });
}
