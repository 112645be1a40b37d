// The controls that the chaos and latency views share: run, stop, open, save and keep a report.

import { lines } from "./api.js";
import { byId, download, onSingleClick } from "./dom.js";
import { when } from "./format.js";
import { keep, kept } from "./store.js";

/**
 * `view.progress(line, isFirst)` takes one line of a live run and returns {text, done, total}.
 * `view.show(report)` draws a report and returns {text, tone}, or throws and draws nothing.
 * `view.options` is the request's body. The result takes the server's offer, whenever it changes.
 */
export async function setUpReport(name, view) {
  const control = (part) => byId(`${name}-${part}`);
  let running = null;
  let shown = null; // null while the view has part of a run
  let earlier = null;

  function say(text, tone = "") {
    control("status").textContent = text;
    control("status").className = `notice ${tone}`;
  }

  // Buttons are disabled and never hidden, so that none moves under the pointer.
  function showControls() {
    if (!running && document.activeElement === control("stop")) control("run").focus();
    control("run").ariaDisabled = String(Boolean(running));
    control("open").disabled = Boolean(running);
    control("stop").disabled = !running;
    control("save").disabled = !shown;
    control("earlier").disabled = !earlier || Boolean(running);
    control("progress").classList.toggle("idle", !running);
  }

  function draw(report) {
    const { text, tone } = view.show(report);
    say(`${text} ${report.date ? `Made ${when(report.date)}.` : "The report has no date."}`, tone);
  }

  function setShown(report) {
    if (shown) earlier = shown;
    else if (earlier === report) earlier = null;
    shown = report;
    showControls();
  }

  function show(report) {
    draw(report);
    setShown(report);
    return keep("reports", { id: name, shown, earlier });
  }

  async function follow() {
    let isFirst = true;
    for await (const line of lines(`v1/${name}`, { body: view.options, signal: running.signal })) {
      if (line.report) return show(line.report);
      if (line.error) throw new Error(line.error);
      // Only now is the last report put aside: a run that is refused must not cost it.
      if (isFirst) setShown(null);
      const { text, done, total } = view.progress(line, isFirst);
      if (total) Object.assign(control("progress"), { max: total, value: done });
      say(text);
      isFirst = false;
    }
    throw new Error("The server ended this run without a report. It may have been stopped.");
  }

  async function run() {
    if (running) return;
    running = new AbortController();
    control("progress").removeAttribute("value");
    showControls();
    say("Starting…");
    try {
      await follow();
    } catch (error) {
      const stopped = running.signal.aborted;
      const below = shown ? `\nBelow is the earlier report${shown.date ? `, made ${when(shown.date)}` : ""}.` : "";
      say(`${stopped ? "Stopped before the end." : error.message.trim()}${below}`, stopped ? "warn" : "bad");
    }
    running = null;
    showControls();
  }

  async function open({ target }) {
    const [file] = target.files;
    if (!file) return;
    try {
      await show(JSON.parse(await file.text()));
    } catch {
      say(`${file.name} is not a ${name} report. Choose one from Save report, or from: agent-sandbox ${name} --out FILE.json`, "bad");
    }
    target.value = "";
  }

  // Leaving ends the run, which may have taken minutes, so the browser asks first.
  addEventListener("beforeunload", (event) => running && event.preventDefault());
  onSingleClick(control("run"), run);
  onSingleClick(control("stop"), () => running?.abort());
  control("open").addEventListener("change", open);
  control("earlier").addEventListener("click", () => show(earlier));
  control("save").addEventListener("click", () => download(`${name}.json`, JSON.stringify(shown, null, 1)));

  ({ shown = null, earlier = null } = (await kept("reports")).find(({ id }) => id === name) ?? {});
  try {
    if (shown) draw(shown);
  } catch {
    shown = null; // another version of the page kept it
  }
  showControls();

  return ({ chaos_allowed: allowed }) => {
    control("run").disabled = !allowed;
    control("off").hidden = allowed;
    if (!shown && !earlier && !running) say(allowed ? "Start a run, or open a saved report." : "Open a saved report.");
  };
}
