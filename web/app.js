// Starts the page: the token, the theme, and which view is shown.

import { call, hasToken, setToken } from "./api.js";
import { setUpChaos } from "./chaos.js";
import { byId } from "./dom.js";
import { setUpLatency } from "./latency.js";
import { showRecent } from "./recent.js";
import { setUpRun } from "./run.js";

const VIEWS = ["run", "chaos", "latency", "recent"];
let signedIn = false;
let started = false;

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

async function signIn() {
  if (!hasToken()) return askForToken();
  let offer;
  try {
    offer = await call("v1/profiles");
  } catch (error) {
    if (error.status !== 401) askForToken(error.message);
    return;
  }
  if (!started) for (const setUp of [setUpRun, setUpChaos, setUpLatency]) setUp(offer);
  signedIn = started = true;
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
setUpTheme();
takeTokenFromLink();
signIn();
