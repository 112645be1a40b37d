// Makes the text area a code editor: line numbers, colours and indentation.

import { byId, el } from "./dom.js";

const INDENT = "    ";
const MOST_COLOURED = 50_000;
const C_COMMENTS = ["c", "cpp", "csharp", "go", "go_test", "java", "node", "php", "rust", "typescript"];
const KEYWORDS =
  "and as assert async await break case catch class const continue def del do done elif else end esac except " +
  "fi finally fn for from func function if import in is lambda let local mut new not or package pass public " +
  "raise return static struct then throw try use using var void while with yield True False None true false null";

function tokenPattern(language) {
  const lineComment = language === "lua" ? "--.*" : String.raw`(?<!\S)#.*`;
  const comment = C_COMMENTS.includes(language) ? String.raw`//.*|/\*[^]*?\*/` : lineComment;
  const string = String.raw`"""[^]*?"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'`;
  return new RegExp(
    `(?<comment>${comment})|(?<string>${string})|(?<number>\\b\\d[\\d_]*(?:\\.\\d+)?\\b)|` +
      `(?<keyword>\\b(?:${KEYWORDS.replaceAll(" ", "|")})\\b)`,
    "g",
  );
}

function coloured(text, language) {
  if (text.length > MOST_COLOURED) return [text];
  const parts = [];
  let at = 0;
  for (const match of text.matchAll(tokenPattern(language))) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name] !== undefined);
    parts.push(text.slice(at, match.index), el("span", { class: `token-${kind}` }, match[0]));
    at = match.index + match[0].length;
  }
  return [...parts, text.slice(at)];
}

function followScroll() {
  const { scrollTop, scrollLeft } = byId("code");
  byId("painted").scrollTo(scrollLeft, scrollTop);
  byId("gutter").scrollTop = scrollTop;
}

export function repaint() {
  const text = byId("code").value;
  byId("painted").replaceChildren(el("span", {}, coloured(text, byId("language").value), "\n"));
  byId("gutter").textContent = text.split("\n").map((_, i) => i + 1).join("\n");
  followScroll();
}

/** Unlike assigning to `value`, this keeps the undo history. */
const type = (text) => document.execCommand("insertText", false, text);

function shiftLines(area, outward) {
  const start = area.value.slice(0, area.selectionStart).lastIndexOf("\n") + 1;
  const lineEnd = area.value.indexOf("\n", Math.max(area.selectionStart, area.selectionEnd - 1));
  const end = lineEnd < 0 ? area.value.length : lineEnd;
  const lines = area.value.slice(start, end);
  const shifted = outward ? lines.replace(/^( {1,4}|\t)/gm, "") : lines.replace(/^/gm, INDENT);
  if (shifted === lines) return;
  const caret = Math.max(start, area.selectionEnd + shifted.length - lines.length);
  const hadSelection = area.selectionStart !== area.selectionEnd;
  area.setSelectionRange(start, end);
  // Typing nothing over an indented last line would leave the caret on the line above.
  if (shifted) type(shifted);
  else document.execCommand("delete");
  if (hadSelection) area.setSelectionRange(start, start + shifted.length);
  else area.setSelectionRange(caret, caret);
}

function breakLine(area) {
  const line = area.value.slice(0, area.selectionStart).split("\n").pop();
  type(`\n${line.match(/^\s*/)[0]}${/[:{]\s*$/.test(line) ? INDENT : ""}`);
}

export function setUpEditor() {
  const area = byId("code");
  // Tab indents only once typing has begun, so that tabbing through the page passes by.
  let typing = false;
  area.addEventListener("blur", () => (typing = false));
  area.addEventListener("pointerdown", () => (typing = true));
  area.addEventListener("input", repaint);
  area.addEventListener("scroll", followScroll);
  area.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.key === "Shift") return;
    if (event.key !== "Tab") typing = event.key !== "Escape";
    if (!typing || !["Tab", "Enter"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Enter") breakLine(area);
    else if (event.shiftKey || area.selectionStart !== area.selectionEnd) shiftLines(area, event.shiftKey);
    else type(INDENT);
  });
}
