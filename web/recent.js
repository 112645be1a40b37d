// The "Recent" view: the server's latest one-shot runs, and those that this browser holds.

import { call } from "./api.js";
import { byId, el, table } from "./dom.js";
import { seconds, size, when } from "./format.js";
import { outcomeBadges } from "./result.js";
import { ownRuns, reopen } from "./run.js";

const COLUMNS = [
  { title: "Finished", class: "when optional" }, { title: "Job", class: "job-name" }, { title: "Profile" }, { title: "Status" },
  { title: "Time", class: "number optional" }, { title: "Memory", class: "number optional" },
  { title: el("span", { class: "offscreen" }, "Reopen"), class: "number" },
];

const firstLine = (code) => code.trimStart().split("\n", 1)[0].slice(0, 200) || "(no code)";

function row({ at, outcome, run }) {
  const name = run ? firstLine(run.form.code) : outcome.id || "–";
  return [
    when(at),
    el("bdi", { class: run ? "mono" : "mono muted", title: name }, name),
    outcome.profile,
    outcomeBadges(outcome),
    seconds(outcome.result?.duration_s),
    size(outcome.result?.peak_memory_bytes),
    run && el("button", { class: "quiet", "aria-label": `Open ${outcome.id}`, onclick: () => reopen(run) }, "Open"),
  ];
}

export async function showRecent() {
  const listed = await call("v1/runs").catch((error) => ({ runs: [], problem: error.message }));
  const own = (await ownRuns()).flatMap((run) => run.outcomes.map((outcome) => ({ at: outcome.finishedAt ?? run.at, outcome, run })));
  const others = listed.runs.filter(({ id }) => !own.some(({ outcome }) => outcome.id === id))
    .map((result) => ({ at: Date.parse(result.finished_at), outcome: { id: result.id, profile: result.profile, result } }));
  const rows = [...own, ...others].sort((a, b) => b.at - a.at).map(row);
  byId("recent-problem").textContent = listed.problem ?? "";
  byId("recent").replaceChildren(
    rows.length ? table(COLUMNS, rows) : el("div", { class: "empty" }, el("p", { class: "muted" }, "Nothing has run yet.")));
}
