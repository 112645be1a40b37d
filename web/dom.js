// Builds elements. Strings only ever become text nodes, so a program's output cannot become markup.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.replace(/^on/, ""), value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) {
    if (child !== undefined && child !== null && child !== false) node.append(child);
  }
  return node;
}

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** The second click of a double click is not a second wish. */
export const onSingleClick = (node, act) => node.addEventListener("click", (event) => event.detail > 1 || act());

/** A definition list from [term, description] entries. */
export const pairs = (entries, className = "") =>
  el("dl", { class: `pairs ${className}` }, entries.map(([term, text]) => [el("dt", {}, term), el("dd", {}, text)]));

/** A table from columns of {title, class} and rows of cells. */
export const table = (columns, rows) =>
  el("table", {},
    el("thead", {}, el("tr", {}, columns.map((column) => el("th", { class: column.class }, column.title)))),
    el("tbody", {}, rows.map((row) => el("tr", {}, row.map((cell, i) => el("td", { class: columns[i].class }, cell))))));

export function download(name, bytes) {
  // Never the file's own type: an HTML or SVG file must not open with this page's origin.
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  el("a", { href, download: name.split("/").pop() }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}
