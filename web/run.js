// The "Run" view: turns the form into a job, and runs it under one profile or two.

import { call } from "./api.js";
import { byId, el } from "./dom.js";
import { repaint, setUpEditor } from "./editor.js";
import { EXAMPLES } from "./examples.js";
import { count, seconds, size, toBase64 } from "./format.js";
import { failureCard, pendingCard, resultCard, statusWords } from "./result.js";

const MIB = 1 << 20;
const LIMITS = [
  { key: "wall_seconds", label: "Time (s)", unit: 1, step: "any" },
  { key: "memory_bytes", label: "Memory (MiB)", unit: MIB, step: 1 },
  { key: "pids", label: "Processes", unit: 1, step: 1 },
  { key: "workspace_bytes", label: "Workspace (MiB)", unit: MIB, step: 1 },
];
const RUNS_KEPT = 30;

const ownRuns = new Map(); // job id -> {form, files, outcomes}
let files = new Map(); // name -> bytes
let profiles = [];
let running = null;

const limitInput = (key) => byId(`limit-${key}`);

function readForm() {
  const entered = LIMITS.map(({ key, unit }) => [key, limitInput(key).valueAsNumber * unit]);
  return {
    code: byId("code").value,
    language: byId("language").value,
    profile: byId("profile").value,
    second: byId("second").value,
    stdin: byId("stdin").value,
    filesOut: byId("files-out").value,
    limits: Object.fromEntries(entered.filter(([, value]) => !Number.isNaN(value))),
  };
}

function writeForm(form) {
  const offered = (name) => profiles.some((profile) => profile.name === name);
  byId("code").value = form.code;
  byId("language").value = form.language;
  if (offered(form.profile)) byId("profile").value = form.profile;
  byId("second").value = offered(form.second) ? form.second : "";
  byId("stdin").value = form.stdin ?? "";
  byId("files-out").value = form.filesOut ?? byId("files-out").defaultValue;
  for (const { key, unit } of LIMITS) limitInput(key).value = form.limits?.[key] ? form.limits[key] / unit : "";
  repaint();
  showLimits();
}

function showLimits() {
  const form = readForm();
  const most = profiles.find((profile) => profile.name === form.profile).limits;
  for (const { key, unit } of LIMITS) limitInput(key).placeholder = most[key] ? most[key] / unit : "none";
  const { wall_seconds: wall, memory_bytes: memory, pids } = { ...most, ...form.limits };
  const parts = [wall && seconds(wall), memory && size(memory), pids && `${pids} processes`];
  byId("limits-summary").textContent = parts.filter(Boolean).join(" · ");
}

function showFiles() {
  const remove = (name) => () => {
    files.delete(name);
    showFiles();
    byId("add-files").focus();
  };
  byId("files").replaceChildren(...[...files].map(([name, bytes]) =>
    el("li", {}, el("bdi", { class: "mono" }, name), " ", el("span", { class: "muted small" }, size(bytes.length)),
      el("button", { type: "button", class: "quiet", "aria-label": `Remove ${name}`, onclick: remove(name) }, "×"))));
  byId("files-count").textContent = files.size ? count(files.size, "file") : "";
}

async function addFiles(chosen) {
  for (const file of [...chosen]) files.set(file.name, new Uint8Array(await file.arrayBuffer()));
  byId("add-files").value = "";
  byId("files-section").open = true;
  showFiles();
}

function makeJob(form, profile) {
  return {
    id: `page-${crypto.getRandomValues(new Uint32Array(1))[0].toString(16).padStart(8, "0")}`,
    profile,
    code: form.code,
    language: form.language,
    stdin: form.stdin,
    limits: form.limits,
    files_in_base64: Object.fromEntries([...files].map(([name, bytes]) => [name, toBase64(bytes)])),
    files_out: form.filesOut.split(",").map((name) => name.trim()).filter(Boolean),
  };
}

function showOutcomes(outcomes) {
  byId("view-run").classList.toggle("comparing", outcomes.length > 1);
  // Each outcome keeps its card, so one that is being read stays put when the other arrives.
  for (const outcome of outcomes) {
    if (outcome.result) outcome.card ??= resultCard(outcome.result);
    if (outcome.problem) outcome.card ??= failureCard(outcome.profile, outcome.problem);
  }
  byId("results").replaceChildren(...outcomes.map((outcome) => outcome.card ?? pendingCard(outcome.profile)));
}

function setRunning(controller) {
  running = controller;
  if (!running && document.activeElement === byId("stop")) byId("run").focus();
  byId("run").ariaDisabled = String(Boolean(running));
  byId("stop").hidden = !running;
}

async function run() {
  if (running) return;
  const form = readForm();
  const outcomes = [form.profile, form.second].filter(Boolean).map((profile) => ({ profile }));
  setRunning(new AbortController());
  showOutcomes(outcomes);
  await Promise.all(outcomes.map(async (outcome) => {
    const job = makeJob(form, outcome.profile);
    ownRuns.set(job.id, { form, files: new Map(files), outcomes });
    if (ownRuns.size > RUNS_KEPT) ownRuns.delete(ownRuns.keys().next().value);
    try {
      outcome.result = await call("v1/run", { body: job, signal: running.signal });
    } catch (error) {
      outcome.problem = error.name === "AbortError" ? "You stopped this run." : error.message;
    }
    showOutcomes(outcomes);
  }));
  setRunning(null);
  byId("results").scrollIntoView({ block: "nearest" });
  byId("announce").textContent = outcomes
    .map(({ profile, result, problem }) => `${profile}: ${problem ?? statusWords(result)}`).join(". ");
}

export const canReopen = (id) => ownRuns.has(id);

export function reopen(id) {
  const kept = ownRuns.get(id);
  files = new Map(kept.files);
  writeForm(kept.form);
  showFiles();
  showOutcomes(kept.outcomes);
  location.hash = "#run";
}

function setUpDropping() {
  const editor = document.querySelector(".editor");
  for (const name of ["dragover", "dragleave", "drop"]) {
    editor.addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      editor.classList.toggle("dropping", name === "dragover");
      if (name === "drop") addFiles(event.dataTransfer.files);
    });
  }
}

function fillMenus(offer) {
  const options = (names) => names.map((name) => new Option(name));
  const names = offer.profiles.map((profile) => profile.name);
  byId("language").append(...options(offer.languages));
  byId("profile").append(...options(names));
  byId("second").append(new Option("nothing", ""), ...options(names));
  byId("example").append(new Option("Choose…", ""), ...options(EXAMPLES.map((example) => example.name)));
  byId("limits").append(...LIMITS.map(({ key, label, step }) =>
    el("label", {}, label, el("input", { id: `limit-${key}`, type: "number", min: 0, step }))));
}

export function setUpRun(offer) {
  profiles = offer.profiles;
  fillMenus(offer);
  setUpEditor();
  setUpDropping();
  writeForm(JSON.parse(sessionStorage.getItem("draft")) ?? EXAMPLES[0]);
  addEventListener("pagehide", () => sessionStorage.setItem("draft", JSON.stringify(readForm())));
  byId("example").addEventListener("change", ({ target }) => {
    if (target.value) writeForm(EXAMPLES.find((example) => example.name === target.value));
  });
  byId("language").addEventListener("change", repaint);
  byId("profile").addEventListener("change", showLimits);
  byId("limits").addEventListener("input", showLimits);
  byId("limits").addEventListener("invalid", () => (byId("limits-section").open = true), true);
  byId("add-files").addEventListener("change", ({ target }) => addFiles(target.files));
  byId("stop").addEventListener("click", () => running?.abort());
  byId("job").addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("job").requestSubmit();
  });
  byId("job").addEventListener("submit", (event) => {
    event.preventDefault();
    run();
  });
}
