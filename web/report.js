// The controls that the chaos and latency views share: run, stop, open and save a report.

import { lines } from "./api.js";
import { byId, download } from "./dom.js";

/**
 * `view.start()` clears the view, `view.progress(line)` takes one line of a live run, and
 * `view.show(report)` draws a report or throws. Each returns the words for the status line.
 */
export function setUpReport(name, allowed, view) {
  const control = (part) => byId(`${name}-${part}`);
  let running = null;
  let shown = null;

  function say(text, tone = "") {
    control("status").textContent = text;
    control("status").className = `notice ${tone}`;
  }

  function show(report) {
    say(view.show(report));
    shown = report;
    control("save").hidden = false;
  }

  function setRunning(controller) {
    running = controller;
    if (!running && document.activeElement === control("stop")) control("run").focus();
    control("run").ariaDisabled = String(Boolean(running));
    control("open").disabled = Boolean(running);
    control("stop").hidden = !running;
  }

  async function run() {
    if (running) return;
    setRunning(new AbortController());
    control("save").hidden = true;
    say(view.start());
    try {
      for await (const line of lines(`v1/${name}`, { body: {}, signal: running.signal })) {
        if (line.report) show(line.report);
        else if (line.error) say(line.error, "bad");
        else say(view.progress(line));
      }
    } catch (error) {
      if (error.name === "AbortError") say("Stopped before the end.", "warn");
      else say(error.message, "bad");
    }
    setRunning(null);
  }

  async function open({ target }) {
    const [file] = target.files;
    if (!file) return;
    try {
      show(JSON.parse(await file.text()));
    } catch {
      say(`${file.name} is not a ${name} report. Make one with: agent-sandbox ${name} --out FILE.json`, "bad");
    }
    target.value = "";
  }

  control("run").disabled = !allowed;
  control("run").addEventListener("click", run);
  control("stop").addEventListener("click", () => running?.abort());
  control("open").addEventListener("change", open);
  control("save").addEventListener("click", () => download(`${name}.json`, JSON.stringify(shown, null, 1)));
  const saved = `a report saved by: agent-sandbox ${name} --out FILE.json`;
  say(allowed ? `Start a run, or open ${saved}` : `Live runs need serve --allow-chaos. You can open ${saved}`);
}
