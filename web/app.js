// Starts the page: the token, the theme, and which view is shown.

import { call, hasToken, setToken } from "./api.js";
import { setUpChaos } from "./chaos.js";
import { byId } from "./dom.js";
import { showOffer } from "./form.js";
import { setUpLatency } from "./latency.js";
import { showRecent } from "./recent.js";
import { setUpRun } from "./run.js";
import { forget } from "./store.js";

const VIEWS = ["run", "chaos", "latency", "recent"];
let signedIn = false;
let settingUp = null;
let offerText = "";

function showView() {
  const current = VIEWS.find((name) => location.hash === `#${name}`) ?? "run";
  byId("login").hidden = signedIn;
  for (const name of VIEWS) {
    byId(`view-${name}`).hidden = !signedIn || name !== current;
    document.querySelector(`nav a[href="#${name}"]`).ariaCurrent = name === current ? "page" : null;
  }
  if (signedIn && current === "recent") showRecent();
}

function askForToken(problem) {
  signedIn = false;
  byId("login-error").textContent = problem ?? "";
  byId("login-error").hidden = !problem;
  showView();
  byId("token").focus();
}

async function setUpViews(offer) {
  const [, ...reports] = await Promise.all([setUpRun(offer), setUpChaos(), setUpLatency()]);
  return [showOffer, ...reports];
}

async function takeOffer(offer) {
  const takers = await (settingUp ??= setUpViews(offer));
  if (JSON.stringify(offer) === offerText) return;
  offerText = JSON.stringify(offer);
  for (const take of takers) take(offer);
}

/** A server with a --token-file can be restarted with other limits, and never ask for the token. */
function refresh() {
  if (!signedIn) return;
  call("v1/profiles").then(takeOffer, () => {}); // the next run reports a server that is gone
  if (location.hash === "#recent") showRecent();
}

async function signIn() {
  if (!hasToken()) return askForToken();
  let offer;
  try {
    offer = await call("v1/profiles");
  } catch (error) {
    if (error.status !== 401) askForToken(error.message);
    return;
  }
  await takeOffer(offer);
  signedIn = true;
  showView();
}

/** The link carries the token after "#", which no request holds. Take it out of the address bar. */
function takeTokenFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return false;
  setToken(token);
  history.replaceState(null, "", "#run");
  return true;
}

function setUpTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const other = () => ((localStorage.getItem("theme") ?? (system.matches ? "dark" : "light")) === "dark" ? "light" : "dark");
  const apply = () => {
    document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
    byId("theme").textContent = other() === "dark" ? "Dark" : "Light";
    byId("theme").ariaLabel = `Use the ${other()} theme`;
  };
  byId("theme").addEventListener("click", () => {
    localStorage.setItem("theme", other());
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}

addEventListener("hashchange", () => (takeTokenFromLink() ? signIn() : showView()));
addEventListener("unauthorized", () => askForToken("The server did not accept that token."));
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(byId("token").value);
  signIn();
});
byId("recent-refresh").addEventListener("click", showRecent);
byId("recent-forget").addEventListener("click", async () => {
  if (!confirm("Delete the code, files and output of the runs that this browser holds?")) return;
  await forget("runs");
  showRecent();
});
addEventListener("unkept", ({ detail }) => {
  byId("unkept").textContent = `This browser could not store your work, so save it before you reload: ${detail}`;
});
addEventListener("focus", refresh);
addEventListener("ran", refresh);
setUpTheme();
takeTokenFromLink();
signIn();
