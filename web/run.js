// The "Run" view: turns the form into a job, runs it under one profile or two, and keeps the run.

import { lines } from "./api.js";
import { byId, onSingleClick } from "./dom.js";
import { readWork, replaceWork, setUpForm } from "./form.js";
import { fromBase64, randomId, toBase64 } from "./format.js";
import { outcomeCard, outcomeWords, previewOf } from "./result.js";
import { keep, kept } from "./store.js";

const REDRAW_MS = 100;

// A sandbox has no screen, so plt.show() gets a matplotlib back end that saves each figure.
const PLOT_MODULE = "_page_plots";
const PLOT_BACKEND = `import itertools, os
from matplotlib.backends.backend_agg import FigureCanvasAgg as FigureCanvas
numbers = itertools.count(1)
folder = os.path.dirname(os.path.abspath(__file__))
def show(*args, **kwargs):
    import matplotlib.pyplot as plt
    for number in plt.get_fignums():
        plt.figure(number).savefig(os.path.join(folder, f"figure-{next(numbers)}.png"))
    plt.close("all")
`;

// A run is {id, at, form, files, outcomes}. An outcome is {id, profile, stdout, stderr, files},
// and in the end has a `result` or a `problem`.
let running = null; // {run, controller}
let shown = null;
let placeholder;
const cards = new WeakMap(); // a finished outcome -> its card

const showsPlots = ({ language, code }) =>
  language === "python" && /\b(matplotlib|pylab)\b/.test(code) && /\bshow\(/.test(code);

async function makeJob({ form, files }) {
  const encoded = await Promise.all([...files].map(async ([name, blob]) => [name, await toBase64(blob)]));
  const job = {
    code: form.code,
    language: form.language,
    limits: form.limits,
    files_in_base64: Object.fromEntries(encoded),
    files_out: form.filesOut.split(",").map((name) => name.trim()).filter(Boolean),
  };
  if (form.expected) job.cases = [{ stdin: form.stdin, expected_stdout: form.expected }];
  else job.stdin = form.stdin;
  if (form.test) job.test = form.test;
  if (form.test && form.entryPoint) job.entry_point = form.entryPoint.trim();
  if (showsPlots(form) && !form.test && !form.expected) {
    job.files_in = { [`${PLOT_MODULE}.py`]: PLOT_BACKEND };
    job.env = { MPLBACKEND: `module://${PLOT_MODULE}` };
    if (!job.files_out.includes("*.png")) job.files_out.push("figure-*.png");
  }
  return job;
}

function cardOf(outcome) {
  if (!outcome.result && !outcome.problem) return outcomeCard(outcome, shown.form);
  if (!cards.has(outcome)) cards.set(outcome, outcomeCard(outcome, shown.form));
  return cards.get(outcome);
}

function draw() {
  const area = byId("results");
  const wanted = shown ? shown.outcomes.map(cardOf) : [placeholder];
  byId("view-run").classList.toggle("comparing", wanted.length > 1);
  byId("elsewhere").hidden = !running || running.run === shown;
  if (wanted.length !== area.children.length) area.replaceChildren(...wanted);
  // A card that is being read stays put when the other changes.
  wanted.forEach((card, i) => card !== area.children[i] && area.children[i].replaceWith(card));
  for (const output of area.querySelectorAll(".result:has(.running) .output")) output.scrollTop = output.scrollHeight;
}

let redraw = null;

function drawSoon() {
  redraw ??= setTimeout(() => {
    redraw = null;
    draw();
  }, REDRAW_MS);
}

function setRunning(now) {
  running = now;
  if (!running && document.activeElement === byId("stop")) byId("run").focus();
  byId("run").ariaDisabled = String(Boolean(running));
  byId("stop").hidden = !running;
  draw();
}

async function gatherFiles(result, pieces) {
  const names = Object.keys({ ...result.files_out, ...result.files_out_base64 });
  return Promise.all(names.filter((name) => name !== `${PLOT_MODULE}.py`).map(async (name) => {
    const blob = new Blob(pieces.get(name) ?? []);
    return { name, blob, preview: await previewOf(name, blob) };
  }));
}

/** Reads a run's answer into its outcome. Files go into Blobs, which a browser can hold on disk. */
async function follow(job, outcome, signal) {
  const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  const pieces = new Map();
  for await (const line of lines("v1/run", { body: { ...job, id: outcome.id, profile: outcome.profile }, signal })) {
    for (const [name, decoder] of Object.entries(decoders)) {
      if (!line[`${name}_base64`]) continue;
      outcome[name] += decoder.decode(fromBase64(line[`${name}_base64`]), { stream: true });
      drawSoon();
    }
    if (line.file) {
      if (!pieces.has(line.file)) pieces.set(line.file, []);
      pieces.get(line.file).push(new Blob([fromBase64(line.base64)]));
    }
    if (line.result) {
      Object.assign(outcome, { files: await gatherFiles(line.result, pieces), result: line.result, stdout: "", stderr: "" });
      return;
    }
  }
  throw new Error("The server ended this run without a result. It may have been stopped.");
}

async function start() {
  if (running) return;
  const work = readWork();
  const outcomes = [work.form.profile, work.form.second].filter(Boolean)
    .map((profile) => ({ id: `page-${randomId()}`, profile, stdout: "", stderr: "", files: [] }));
  const run = (shown = { id: outcomes[0].id, at: Date.now(), ...work, outcomes });
  const controller = new AbortController();
  setRunning({ run, controller });
  keep("runs", run);
  const job = makeJob(work);
  await Promise.all(outcomes.map(async (outcome) => {
    try {
      await follow(await job, outcome, controller.signal);
    } catch (error) {
      outcome.stopped = controller.signal.aborted;
      outcome.problem = outcome.stopped ? "You stopped this run." : error.message;
    }
    outcome.finishedAt = Date.now();
    await keep("runs", run);
    draw();
  }));
  setRunning(null);
  dispatchEvent(new Event("ran"));
  if (shown === run) byId("results").scrollIntoView({ block: "nearest" });
  byId("announce").textContent = outcomes
    .map((outcome) => `${outcome.profile}: ${outcome.problem ?? outcomeWords(outcome)}`).join(". ");
}

/** The runs that this browser holds, newest first. */
export async function ownRuns() {
  const stored = (await kept("runs")).filter((run) => run.id !== running?.run.id);
  for (const outcome of stored.flatMap((run) => run.outcomes)) {
    if (!outcome.result) outcome.problem ??= "This run's page was closed or reloaded before the result came, or is in another tab.";
  }
  return running ? [running.run, ...stored] : stored;
}

export function reopen(run) {
  replaceWork(run);
  shown = run;
  draw();
  location.hash = "#run";
}

export async function setUpRun(offer) {
  placeholder = byId("results").firstElementChild;
  await setUpForm(offer);
  // Output never stands beside code that did not make it.
  byId("job").addEventListener("replaced", () => {
    shown = null;
    draw();
  });
  byId("show-running").addEventListener("click", () => reopen(running.run));
  onSingleClick(byId("stop"), () => running?.controller.abort());
  byId("job").addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("job").requestSubmit();
  });
  byId("job").addEventListener("submit", (event) => {
    event.preventDefault();
    start();
  });
}
