// The "Recent" view: the server's list of its latest one-shot runs.

import { call } from "./api.js";
import { byId, el, table } from "./dom.js";
import { seconds, size } from "./format.js";
import { statusBadge } from "./result.js";
import { canReopen, reopen } from "./run.js";

const COLUMNS = [
  { title: "Finished", class: "optional" }, { title: "Job", class: "mono optional" }, { title: "Profile" }, { title: "Status" },
  { title: "Time", class: "number" }, { title: "Memory", class: "number optional" },
  { title: el("span", { class: "offscreen" }, "Reopen"), class: "number" },
];

const row = (run) => [
  new Date(run.finished_at).toLocaleTimeString(),
  el("bdi", {}, run.id || "–"),
  run.profile,
  statusBadge(run),
  seconds(run.duration_s),
  size(run.peak_memory_bytes),
  canReopen(run.id) && el("button", { class: "quiet", "aria-label": `Open ${run.id}`, onclick: () => reopen(run.id) }, "Open"),
];

export async function showRecent() {
  const message = (text) => el("div", { class: "empty" }, el("p", { class: "muted" }, text));
  try {
    const { runs } = await call("v1/runs");
    byId("recent").replaceChildren(runs.length ? table(COLUMNS, runs.map(row)) : message("Nothing has run yet."));
  } catch (error) {
    byId("recent").replaceChildren(message(error.message));
  }
}
