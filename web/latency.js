// The "Latency" view: every sample on one time axis, and the paired differences.

import { byId, el, svg, table } from "./dom.js";
import { count, seconds } from "./format.js";
import { setUpReport } from "./report.js";

const ROW_HEIGHT = 64;
const MOST_DOTS = 1000;

/** Interpolates between the two nearest ranks. */
function quantile(samples, share) {
  const sorted = samples.toSorted((a, b) => a - b);
  const rank = (sorted.length - 1) * share;
  const below = sorted[Math.floor(rank)];
  return below + (sorted[Math.ceil(rank)] - below) * (rank % 1);
}

/** An axis from zero with round ticks. It ends near the slowest p99, so one outlier cannot flatten the chart. */
function axis(targets) {
  const reach = Math.max(1e-6, ...targets.map((target) => quantile(target.samples_s, 0.99)));
  const magnitude = 10 ** Math.floor(Math.log10(reach / 5));
  const step = [1, 2, 5, 10].map((factor) => factor * magnitude).find((size) => reach / size <= 5);
  const ticks = Array.from({ length: Math.ceil(reach / step) + 1 }, (_, i) => i * step);
  return { ticks, x: (value) => `${Math.min(100, (value / ticks.at(-1)) * 100)}%` };
}

function strip(target, { ticks, x }) {
  const line = (className, value, inset) =>
    svg("line", { class: className, x1: x(value), x2: x(value), y1: inset, y2: ROW_HEIGHT - inset });
  // Steps of the golden ratio spread the dots evenly, and the same way each time.
  const y = (i) => 16 + ((i * 0.618034) % 1) * (ROW_HEIGHT - 32);
  return el("div", { class: "chart-row" },
    el("div", {}, el("strong", {}, target.name), el("div", { class: "muted small" }, `median ${seconds(target.median_s)}`)),
    svg("svg", { height: ROW_HEIGHT, role: "img", "aria-label": `Samples of ${target.name}` },
      ticks.map((tick) => line("grid", tick, 0)),
      target.samples_s.slice(0, MOST_DOTS).map((value, i) => svg("circle", { class: "sample", cx: x(value), cy: y(i), r: 3 })),
      line("median", target.median_s, 8)));
}

function chart(targets) {
  const scale = axis(targets);
  const labels = scale.ticks.map((tick) => svg("text", { x: scale.x(tick), y: 15 }, tick ? seconds(tick) : "0"));
  return el("div", { class: "card chart" },
    targets.map((target) => strip(target, scale)),
    el("div", { class: "chart-row" }, el("span"), svg("svg", { height: 22, "aria-hidden": "true" }, labels)),
    el("p", { class: "muted small" }, "Each dot is one run and the bar is the median. Slower runs than the axis shows lie on its end."));
}

const number = (title) => ({ title, class: "number" });

const percentiles = (targets) =>
  table([{ title: "Target" }, number("Median"), number("p95"), number("p99")],
    targets.map(({ name, median_s: median, p95_s: p95, p99_s: p99, samples_s: samples }) =>
      [name, seconds(median), seconds(p95 ?? quantile(samples, 0.95)), seconds(p99 ?? quantile(samples, 0.99))]));

const isBounded = (pair) => pair.ci95_s?.every((end) => typeof end === "number");
const interval = (pair) => (isBounded(pair) ? pair.ci95_s.map(seconds).join(" to ") : "–");

/** The command's own sentence, where the report has it. */
function conclusion(pair) {
  if (pair.conclusion) return pair.conclusion;
  if (!isBounded(pair)) return "Nothing can be concluded from so few rounds.";
  if (pair.ci95_s[0] > 0) return `${pair.a} is slower.`;
  if (pair.ci95_s[1] < 0) return `${pair.a} is faster.`;
  return `No difference was found, though one under ${seconds(pair.min_detectable_s)} could have been missed.`;
}

const differences = (pairs) =>
  table([{ title: "Pair" }, number("Difference"), { title: "95% interval", class: "number optional" }, { title: "Conclusion" }],
    pairs.map((pair) => [`${pair.a} − ${pair.b}`, seconds(pair.estimate_s), interval(pair), conclusion(pair)]));

function prices(whole, pairs, without) {
  const differs = (pair) => isBounded(pair) && (pair.ci95_s[0] > 0 || pair.ci95_s[1] < 0);
  return [
    el("h2", { class: "caption" }, `What each protection adds to ${whole}`),
    table([{ title: "Protection" }, number("Cost"), number("95% interval"), { title: "Detectable", class: "number optional" }],
      pairs.map((pair) =>
        [without.get(pair.b), `${seconds(pair.estimate_s)}${differs(pair) ? " *" : ""}`, interval(pair), seconds(pair.min_detectable_s)])),
    el("p", { class: "muted small inset" }, pairs.some(isBounded)
      ? "* The interval excludes 0; by chance alone, one row in 20 does. Protections share work, so their costs do not add up."
      : conclusion(pairs[0])),
  ];
}

function show(report) {
  const without = new Map(report.targets.filter((target) => target.without).map((target) => [target.name, target.without]));
  const targets = report.targets.filter((target) => target.samples_s.length && !target.without);
  const compared = report.pairs.filter((pair) => !without.has(pair.b));
  const priced = Map.groupBy(report.pairs.filter((pair) => without.has(pair.b)), (pair) => pair.a);
  const tables = [percentiles(targets), compared.length && differences(compared),
    ...[...priced].map(([whole, pairs]) => prices(whole, pairs, without))];
  byId("latency-report").replaceChildren(chart(targets),
    ...tables.filter(Boolean).map((content) => el("div", { class: "card scroll", tabindex: 0 }, content)));
  const again = report.discarded_rounds ? ` ${count(report.discarded_rounds, "round")} had a failed run and had to be taken again.` : "";
  return { text: `${count(report.rounds, "round")}, shuffled with seed ${report.seed}.${again}`, tone: again && "warn" };
}

function progress({ round, rounds }, isFirst) {
  if (isFirst) byId("latency-report").replaceChildren();
  return { text: `Measuring: round ${round} of ${rounds}.`, done: round - 1, total: rounds };
}

export const setUpLatency = () => setUpReport("latency", { options: { progress: true }, progress, show });
