// Draws one run's result as a card.

import { download, el, pairs } from "./dom.js";
import { LIMITS } from "./form.js";
import { count, seconds, size, toBase64 } from "./format.js";

const IMAGE_TYPES = new Map([
  ["png", "image/png"], ["jpg", "image/jpeg"], ["jpeg", "image/jpeg"],
  ["gif", "image/gif"], ["webp", "image/webp"], ["svg", "image/svg+xml"],
]);
const LARGEST_PREVIEW = 16 << 20;
const MOST_SHOWN = 200_000; // characters of a stream; laying out many more would freeze the tab
const MOST_SHOWN_LIVE = 20_000;
const SIGNALS = {
  1: "SIGHUP", 2: "SIGINT", 3: "SIGQUIT", 4: "SIGILL", 5: "SIGTRAP", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 9: "SIGKILL",
  10: "SIGUSR1", 11: "SIGSEGV", 12: "SIGUSR2", 13: "SIGPIPE", 14: "SIGALRM", 15: "SIGTERM", 24: "SIGXCPU", 25: "SIGXFSZ", 31: "SIGSYS",
};
const VERDICTS = {
  passed: "The test ran to its end, and every answer matched.",
  wrong_answer: "An assertion failed, or an answer did not match.",
  incomplete: "The program ended before the test did.",
  runtime_error: "The program raised an exception, got a signal or exited with a code other than 0.",
  time_limit: "The program reached its time limit.",
  memory_limit: "The program reached its memory limit.",
  output_limit: "The program reached its output limit.",
  compile_error: "The code does not compile, or has a syntax error.",
  error: "The check could not be made. That is not the program's fault.",
};

const spaced = (name) => name.replaceAll("_", " ");
const badge = (tone, text) => el("span", { class: `badge ${tone}` }, text);

function statusWords({ status, exit_code: code, signal = code - 128 }) {
  if (status === "signaled") return `signal ${signal}${SIGNALS[signal] ? ` (${SIGNALS[signal]})` : ""}`;
  return status === "exited" ? `exited ${code}` : spaced(status);
}

export const outcomeWords = ({ result }) => (result.verdict ? spaced(result.verdict) : statusWords(result));

/** A verdict stands in for the status: a wrong answer that exits with 0 must not look "ok". */
function badgeOf(outcome) {
  const { result, problem, stopped } = outcome;
  if (problem) return stopped ? badge("warn", "stopped") : badge("bad", "no result");
  if (!result) return badge("running", "running");
  const tones = { ok: "good", passed: "good", timed_out: "warn", out_of_memory: "warn" };
  return badge(tones[result.verdict ?? result.status] ?? "bad", outcomeWords(outcome));
}

export const outcomeBadges = (outcome) =>
  el("span", { class: "badges" }, badgeOf(outcome), outcome.result?.output_truncated && badge("warn", "output cut"));

const section = (title, ...body) => el("section", {}, el("h3", {}, title), body);

function figures(result) {
  const entries = [
    ["Whole run", seconds(result.duration_s)],
    ["Program", seconds(result.program_s)],
    ["CPU", seconds(result.cpu_s)],
    ["Peak memory", size(result.peak_memory_bytes)],
  ];
  return el("dl", { class: "figures" }, entries.map(([name, text]) => el("div", {}, el("dt", {}, name), el("dd", {}, text))));
}

/** A hint is written for the command line, whose flags only the server's operator has here. */
function advice(hint, form) {
  const lowered = LIMITS.find(({ key, flag }) => form.limits[key] && hint.includes(`raise ${flag}`));
  if (lowered) return hint.replace(`raise ${lowered.flag}`, `raise “${lowered.label}” under Limits`);
  return hint
    .replace(/raise (--[a-z-]+)/, "choose a profile that allows more. Whoever starts the server can raise $1")
    .replace(/name its package in --with.*/, "have the server started with --with PACKAGE, or with a --python that has it.")
    .replace(/(?:use )?--tmp-exec or --profile (\w+)/, "choose the $1 profile")
    .replace(/it needs (--[a-z-]+)/, "it needs a server started with $1")
    .replace(/on Debian or Ubuntu run `apt-get install (.*)`, or give an --image with it/, "have $1 installed on the server's host")
    .replace(/\b(?:add|use|pass) (--[a-z-]+)/, "have the server started with $1");
}

function notes({ limits_hit: limits, hints }, form) {
  if (!limits.length && !hints.length) return null;
  return section(limits.length ? "Limits hit" : "Hint",
    limits.length > 0 && el("div", { class: "row" }, limits.map((name) => badge("warn", spaced(name)))),
    hints.map((hint) => el("p", {}, advice(hint, form))));
}

function stream(title, name, text, most) {
  if (!text) return null;
  return section(title,
    text.length > most && el("p", { class: "muted small" }, `Only the last ${most.toLocaleString()} characters are shown. `,
      el("button", { class: "quiet", onclick: () => download(`${name}.txt`, text) }, "Save all")),
    el("pre", { class: `output ${name}`, tabindex: 0 }, text.slice(-most)));
}

const streams = ({ stdout, stderr }, most = MOST_SHOWN, ending = "") =>
  [stream(`Output${ending}`, "stdout", stdout, most), stream(`Standard error${ending}`, "stderr", stderr, most)];

function printed(result) {
  const [only] = result.cases ?? [];
  const source = result.stdout || result.stderr || !only ? result : only;
  if (source.stdout || source.stderr) return streams(source);
  // A profile may drop the output of a graded run, so its silence proves nothing.
  return !result.verdict && !result.error && section("Output", el("p", { class: "muted" }, "The program printed nothing."));
}

const verdict = (result) => result.verdict && section("Verdict",
  el("p", {}, VERDICTS[result.verdict] ?? spaced(result.verdict), " ", el("span", { class: "muted" }, `Status: ${statusWords(result)}.`)));

/** An image's address. It goes in an <img>, where even an SVG file can run no script. */
export async function previewOf(name, blob) {
  const type = IMAGE_TYPES.get(name.split(".").pop().toLowerCase());
  return type && blob.size <= LARGEST_PREVIEW ? `data:${type};base64,${await toBase64(blob)}` : null;
}

function returnedFiles(files, result) {
  // A pattern that matched nothing is not worth a line.
  const missing = Object.entries(result.files_missing ?? {}).filter(([name]) => !/[*?]/.test(name));
  if (!files.length && !missing.length) return null;
  return section("Files",
    files.map(({ name, preview }) => preview && el("figure", {}, el("img", { src: preview, alt: name }))),
    el("ul", { class: "chips" }, files.map(({ name, blob }) =>
      el("li", {}, el("bdi", { class: "mono" }, name), " ", el("span", { class: "muted small" }, size(blob.size)),
        el("button", { class: "quiet", "aria-label": `Save ${name}`, onclick: () => download(name, blob) }, "Save")))),
    missing.map(([name, reason]) => el("p", { class: "notice warn" }, el("bdi", { class: "mono" }, name), `: ${reason}`)));
}

function enforced(result) {
  const entries = Object.entries(result.enforced ?? {});
  const applied = entries.filter(([, mechanism]) => mechanism !== "none").length;
  const rows = entries.map(([name, mechanism]) =>
    [spaced(name), el("span", { class: mechanism === "none" ? "badge warn" : "mono" }, mechanism)]);
  const share = applied < entries.length ? `${applied} of ` : "";
  return entries.length > 0 && el("details", {},
    el("summary", {}, "Enforced", el("span", { class: "muted" }, share + count(entries.length, "protection"))),
    pairs(rows, "inset"));
}

function body(outcome, form) {
  const { result, problem, stopped } = outcome;
  if (problem) {
    return [el("section", {}, el("p", { class: `notice ${stopped ? "warn" : "bad"}` }, problem)), streams(outcome, MOST_SHOWN, " so far")];
  }
  if (!result) return streams(outcome, MOST_SHOWN_LIVE, " so far");
  return [
    figures(result),
    verdict(result),
    result.error && section("It could not be run", el("p", { class: "notice bad" }, result.error)),
    notes(result, form), printed(result), returnedFiles(outcome.files, result), enforced(result),
  ];
}

export const outcomeCard = (outcome, form) =>
  el("article", { class: "card result", "aria-label": `Result under ${outcome.profile}` },
    el("header", {}, el("h2", {}, outcome.profile),
      outcome.result?.backend && el("span", { class: "muted" }, `on ${outcome.result.backend}`), outcomeBadges(outcome)),
    body(outcome, form));
