// Draws one run's result as a card.

import { download, el, pairs } from "./dom.js";
import { count, fromBase64, seconds, size, toBase64 } from "./format.js";

const IMAGE_TYPES = new Map([
  ["png", "image/png"], ["jpg", "image/jpeg"], ["jpeg", "image/jpeg"],
  ["gif", "image/gif"], ["webp", "image/webp"], ["svg", "image/svg+xml"],
]);

export function statusWords({ status, exit_code: code }) {
  return status === "exited" ? `exited ${code}` : status.replaceAll("_", " ");
}

export function statusBadge(result) {
  const tone = { ok: "good", timed_out: "warn", out_of_memory: "warn" }[result.status] ?? "bad";
  return el("span", { class: `badge ${tone}` }, statusWords(result));
}

const card = (profile, backend, badge, ...body) =>
  el("article", { class: "card result", "aria-label": `Result under ${profile}` },
    el("header", {}, el("h2", {}, profile), backend && el("span", { class: "muted" }, `on ${backend}`), badge), body);

const section = (title, ...body) => el("section", {}, el("h3", {}, title), body);

export const pendingCard = (profile) => card(profile, null, el("span", { class: "badge running" }, "running"));

export const failureCard = (profile, message) =>
  card(profile, null, el("span", { class: "badge bad" }, "no result"),
    el("section", {}, el("p", { class: "notice bad" }, message)));

function figures(result) {
  const entries = [
    ["Whole run", seconds(result.duration_s)],
    ["Program", seconds(result.program_s)],
    ["CPU", seconds(result.cpu_s)],
    ["Peak memory", size(result.peak_memory_bytes)],
  ];
  return el("dl", { class: "figures" }, entries.map(([name, text]) => el("div", {}, el("dt", {}, name), el("dd", {}, text))));
}

function limitsHit({ limits_hit: limits, hints }) {
  if (!limits.length) return null;
  return section("Limits hit",
    el("div", { class: "row" }, limits.map((name) => el("span", { class: "badge warn" }, name))),
    Object.values(hints).map((hint) => el("p", {}, hint)));
}

function streams({ stdout, stderr }) {
  const block = (name, text) => el("pre", { class: `output ${name}`, tabindex: 0 }, text);
  if (!stdout && !stderr) return section("Output", el("p", { class: "muted" }, "The program printed nothing."));
  return [stdout ? section("Output", block("stdout", stdout)) : null,
    stderr ? section("Standard error", block("stderr", stderr)) : null];
}

/** An image goes in an <img>, where even an SVG file can run no script. */
function picture(name, bytes) {
  const type = IMAGE_TYPES.get(name.split(".").pop().toLowerCase());
  return type && el("figure", {}, el("img", { src: `data:${type};base64,${toBase64(bytes)}`, alt: name }));
}

function returnedFiles(result) {
  const files = new Map([
    ...Object.entries(result.files_out ?? {}).map(([name, text]) => [name, new TextEncoder().encode(text)]),
    ...Object.entries(result.files_out_base64 ?? {}).map(([name, text]) => [name, fromBase64(text)]),
  ]);
  // A pattern that matched nothing is not worth a line.
  const missing = Object.entries(result.files_missing ?? {}).filter(([name]) => !/[*?]/.test(name));
  if (!files.size && !missing.length) return null;
  return section("Files",
    [...files].map(([name, bytes]) => picture(name, bytes)),
    el("ul", { class: "chips" }, [...files].map(([name, bytes]) =>
      el("li", {}, el("bdi", { class: "mono" }, name), " ", el("span", { class: "muted small" }, size(bytes.length)),
        el("button", { class: "quiet", "aria-label": `Save ${name}`, onclick: () => download(name, bytes) }, "Save")))),
    missing.map(([name, reason]) => el("p", { class: "notice warn" }, el("bdi", { class: "mono" }, name), `: ${reason}`)));
}

function enforced(result) {
  const entries = Object.entries(result.enforced ?? {});
  const applied = entries.filter(([, mechanism]) => mechanism !== "none").length;
  const rows = entries.map(([name, mechanism]) =>
    [name.replaceAll("_", " "), el("span", { class: mechanism === "none" ? "badge warn" : "mono" }, mechanism)]);
  const share = applied < entries.length ? `${applied} of ` : "";
  return entries.length > 0 && el("details", {},
    el("summary", {}, "Enforced", el("span", { class: "muted" }, share + count(entries.length, "protection"))),
    pairs(rows, "inset"));
}

export const resultCard = (result) =>
  card(result.profile, result.backend, statusBadge(result),
    figures(result),
    result.error ? section("The sandbox failed", el("p", { class: "notice bad" }, result.error)) : null,
    limitsHit(result), streams(result), returnedFiles(result), enforced(result));
