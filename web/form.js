// The form of the "Run" view: its menus and files, the draft that it keeps, and Undo.

import { byId, el } from "./dom.js";
import { repaint, setUpEditor } from "./editor.js";
import { EXAMPLES } from "./examples.js";
import { count, randomId, seconds, size } from "./format.js";
import { keep, kept } from "./store.js";

const MIB = 1 << 20;
export const LIMITS = [
  { key: "wall_seconds", flag: "--timeout", label: "Time (s)", unit: 1, step: "any" },
  { key: "memory_bytes", flag: "--memory", label: "Memory (MiB)", unit: MIB, step: 1 },
  { key: "pids", flag: "--pids", label: "Processes", unit: 1, step: 1 },
  { key: "workspace_bytes", flag: "--workspace", label: "Workspace (MiB)", unit: MIB, step: 1 },
];
const TEXTS = { code: "code", stdin: "stdin", filesOut: "files-out", expected: "expected", test: "test", entryPoint: "entry-point" };

const tab = (sessionStorage.tab ??= randomId());
let offer;
let files = new Map(); // name -> Blob
let replaced = []; // the work that Undo brings back, latest last
let untouched = false; // the form is as an example or a kept run left it

const limitInput = (key) => byId(`limit-${key}`);

function readForm() {
  const entered = LIMITS.map(({ key, unit }) => [key, limitInput(key).valueAsNumber * unit]);
  return {
    ...Object.fromEntries(Object.entries(TEXTS).map(([key, id]) => [key, byId(id).value])),
    language: byId("language").value,
    profile: byId("profile").value,
    second: byId("second").value,
    limits: Object.fromEntries(entered.filter(([, value]) => !Number.isNaN(value))),
  };
}

export const readWork = () => ({ form: readForm(), files: new Map(files) });

function writeChoices({ language, profile, second }) {
  const offered = (name) => offer.profiles.some((one) => one.name === name);
  if (offer.languages.includes(language)) byId("language").value = language;
  if (offered(profile)) byId("profile").value = profile;
  byId("second").value = offered(second) ? second : "";
}

function writeWork({ form, files: given = files }) {
  for (const [key, id] of Object.entries(TEXTS)) byId(id).value = form[key] ?? byId(id).defaultValue;
  for (const { key, unit } of LIMITS) limitInput(key).value = form.limits?.[key] ? form.limits[key] / unit : "";
  writeChoices(form);
  files = new Map(given);
  if (files.size) byId("files-section").open = true;
  if (form.test || form.expected) byId("check-section").open = true;
  repaint();
  showSummaries();
  showFiles();
}

function showSummaries() {
  const form = readForm();
  const most = offer.profiles.find((profile) => profile.name === form.profile).limits;
  for (const { key, unit } of LIMITS) limitInput(key).placeholder = most[key] ? most[key] / unit : "none";
  const { wall_seconds: wall, cpu_seconds: cpu, memory_bytes: memory, pids } = { ...most, ...form.limits };
  const parts = [wall && seconds(wall), cpu && `${seconds(cpu)} of CPU`, memory && size(memory), pids && `${pids} processes`];
  byId("limits-summary").textContent = parts.filter(Boolean).join(" · ");
  byId("check-summary").textContent = [form.expected && "expected output", form.test && "a test"].filter(Boolean).join(" · ");
}

function keepForm() {
  const form = readForm();
  // sessionStorage is written at once, so it has even the last key before a reload, but it is small.
  try {
    sessionStorage.setItem("draft", JSON.stringify(form));
  } catch {
    sessionStorage.removeItem("draft");
  }
  keep("drafts", { id: tab, form });
}

function keepAll() {
  keepForm();
  return keep("attachments", { id: tab, files, replaced });
}

async function restore() {
  const drafts = await kept("drafts");
  const draft = drafts.find(({ id }) => id === tab) ?? drafts[0];
  const attached = (await kept("attachments")).find(({ id }) => id === draft?.id);
  const form = JSON.parse(sessionStorage.getItem("draft")) ?? draft?.form;
  replaced = attached?.replaced ?? [];
  untouched = !form;
  writeWork({ form: form ?? EXAMPLES[0], files: attached?.files });
  byId("replaced").hidden = !replaced.length;
  if (draft && draft.id !== tab) keepAll();
}

function putInPlace(work) {
  writeWork(work);
  byId("replaced").hidden = !replaced.length;
  keepAll();
  byId("job").dispatchEvent(new Event("replaced"));
}

/** Puts other work in the form. What the user had there stays behind Undo. */
export function replaceWork(work) {
  if (!untouched) replaced.push(readWork());
  untouched = true;
  byId("example").value = "";
  putInPlace(work);
}

function undo() {
  // Undo drops no work either: what it displaces comes back after the rest.
  if (!untouched) replaced.unshift(readWork());
  untouched = false;
  putInPlace(replaced.pop());
  byId("code").focus();
}

function showFiles() {
  const remove = (name) => () => {
    files.delete(name);
    untouched = false;
    keepAll();
    showFiles();
    byId("add-files").focus();
  };
  byId("files").replaceChildren(...[...files].map(([name, blob]) =>
    el("li", {}, el("bdi", { class: "mono" }, name), " ", el("span", { class: "muted small" }, size(blob.size)),
      el("button", { type: "button", class: "quiet", "aria-label": `Remove ${name}`, onclick: remove(name) }, "×"))));
  byId("files-count").textContent = files.size ? count(files.size, "file") : "";
}

async function addFiles(chosen) {
  const most = offer.max_body_bytes * 0.75; // base64 adds a third
  const problems = [];
  for (const file of [...chosen]) {
    // A copy, since the browser refuses to read a file again once it has changed on disk.
    const bytes = file.size <= most && await file.arrayBuffer().catch(() => null);
    if (bytes) files.set(file.name, new Blob([bytes]));
    else if (file.size > most) problems.push(`${file.name} is ${size(file.size)}. This server takes up to ${size(most)} in a run (serve --max-body).`);
    else problems.push(`${file.name} cannot be read. If it is a folder, add its files.`);
  }
  untouched = false;
  byId("add-files").value = "";
  byId("files-section").open = true;
  byId("files-problem").textContent = problems.join("\n");
  await keepAll();
  showFiles();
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

/** Takes what the server offers now, and keeps each choice that it still has. */
export function showOffer(latest) {
  const chosen = readForm();
  const options = (names) => names.map((name) => new Option(name));
  const names = latest.profiles.map((profile) => profile.name);
  const examples = EXAMPLES.filter((example) => latest.languages.includes(example.language));
  offer = latest;
  byId("language").replaceChildren(...options(offer.languages));
  byId("profile").replaceChildren(...options(names));
  byId("second").replaceChildren(new Option("nothing", ""), ...options(names));
  byId("example").replaceChildren(new Option("Choose…", ""), ...options(examples.map((example) => example.name)));
  writeChoices(chosen);
  showSummaries();
}

export async function setUpForm(firstOffer) {
  byId("limits").append(...LIMITS.map(({ key, label, step }) =>
    el("label", {}, label, el("input", { id: `limit-${key}`, type: "number", min: 0, step }))));
  showOffer(firstOffer);
  setUpEditor();
  setUpDropping();
  await restore();
  byId("job").addEventListener("input", ({ target }) => {
    if (["example", "add-files"].includes(target.id)) return;
    untouched = false;
    showSummaries();
    keepForm();
  });
  byId("example").addEventListener("change", ({ target }) => {
    const form = EXAMPLES.find((example) => example.name === target.value);
    if (!form) return;
    replaceWork({ form });
    target.value = form.name; // the arrow keys go on from here
  });
  byId("example").addEventListener("blur", ({ target }) => (target.value = ""));
  byId("undo").addEventListener("click", undo);
  byId("discard").addEventListener("click", () => {
    replaced = [];
    byId("replaced").hidden = true;
    keepAll();
    byId("code").focus();
  });
  byId("language").addEventListener("change", repaint);
  byId("limits").addEventListener("invalid", () => (byId("limits-section").open = true), true);
  byId("add-files").addEventListener("change", ({ target }) => addFiles(target.files));
}
