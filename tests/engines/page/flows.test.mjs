// What a new user does on the page, in Chromium. With SCREENSHOTS=FOLDER it saves pictures too.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile, stat } from "node:fs/promises";
import { after, afterEach, before, beforeEach, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const { CHROMIUM, SERVE, SCREENSHOTS, PATIENCE_MS = 60_000 } = process.env;
const WIDE = { width: 1280, height: 800 };
const NARROW = { width: 390, height: 800 };

let browser;
let server;
let page;
let faults;

async function serve(port, ...flags) {
  const [program, ...args] = JSON.parse(SERVE);
  const child = spawn(program, [...args, "--listen", `127.0.0.1:${port}`, ...flags], { stdio: ["ignore", "pipe", "inherit"] });
  const ended = once(child, "exit");
  const [banner] = await Promise.race([once(child.stdout, "data"), ended]);
  return { link: String(banner).match(/http\S+/)[0], stop: () => child.kill() && ended };
}

before(async () => {
  browser = await chromium.launch({ executablePath: CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
  server = await serve(0, "--allow-chaos", "--profiles", "hardened,agent,judge");
});
beforeEach(async () => {
  page = await (await browser.newContext({ viewport: WIDE })).newPage();
  page.setDefaultTimeout(Number(PATIENCE_MS));
  faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  await page.goto(server.link);
  await page.locator("#code").waitFor();
});
afterEach(async () => {
  await page.context().close();
  assert.deepEqual(faults, []);
});
after(() => Promise.all([browser.close(), server?.stop()]));

const button = (name) => page.getByRole("button", { name, exact: true });
const view = (name) => page.getByRole("link", { name }).click();
const result = () => page.innerText("#results");
const attach = (name) => page.setInputFiles("#add-files", { name, mimeType: "text/plain", buffer: Buffer.from("kept") });
const cell = (name) => page.getByRole("button", { name });
const finished = (id) => page.locator(`#${id}[aria-disabled=false]`).waitFor();
const shorten = (name, postData) => page.route(`**/v1/${name}`, (route) => route.continue({ postData }));
const openRun = (text) => page.getByRole("row").filter({ hasText: text }).getByRole("button").click();

async function run(code, profile = "hardened") {
  await page.selectOption("#profile", profile);
  await page.fill("#code", code);
  await button("Run").click();
  await finished("run");
}

/** A test is quicker than a person, so it first lets the browser's storage finish its writes. */
async function reload() {
  await page.evaluate(async () => {
    const { kept } = await import("./store.js");
    for (const shelf of ["drafts", "attachments", "reports"]) await kept(shelf);
  });
  await page.reload();
}

async function runAttacks(...attacks) {
  await shorten("chaos", { attacks });
  await view("Chaos");
  await button("Run the attacks").click();
  await finished("chaos-run");
}

async function openReport(kind, file) {
  await view(kind);
  await page.setInputFiles(`#${kind.toLowerCase()}-open`, file);
  await page.locator(`#${kind.toLowerCase()}-status`).getByText(/Made .*20\d\d/).waitFor();
}

async function evidence(name) {
  await cell(name).click();
  const text = await page.getByRole("dialog").innerText();
  await page.keyboard.press("Escape");
  return text;
}

/** The server takes a moment to end a report's run after its client has left. */
async function stopLatency() {
  await view("Latency");
  await button("Stop").click();
  const headers = { Authorization: `Bearer ${server.link.split("token=")[1]}` };
  const ask = () => fetch(new URL("/v1/chaos", server.link), { method: "POST", headers, body: '{"attacks": ["none"]}' });
  for (let busy = true; busy; await page.waitForTimeout(50)) {
    const answer = await ask();
    await answer.text();
    busy = answer.status === 429;
  }
}

async function photograph(name) {
  if (!SCREENSHOTS) return;
  for (const [look, colorScheme, size] of [["dark", "dark", WIDE], ["narrow", "light", NARROW], ["light", "light", WIDE]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize(size);
    await page.screenshot({ path: `${SCREENSHOTS}/${name}-${look}.png`, fullPage: true });
  }
}

test("the policy that is served is the one scored", async () => {
  await runAttacks("tcp_egress");
  assert.equal(await cell("tcp_egress under hardened@native: blocked").count(), 1);
  const flags = ["--network", "full", "--memory", "1g", "--env", `NOTE=a # "odd"`, "--mount", "/usr/share:/data"];
  const loose = await serve(0, "--allow-chaos", "--profiles", "hardened", ...flags);
  try {
    await page.goto(loose.link);
    await runAttacks("tcp_egress", "memory_bomb", "rootfs_write");
    assert.match(await page.innerText("#chaos-status"), /^3 attacks/);
    const labels = await page.locator(".matrix td:last-child button").evaluateAll((all) => all.map((one) => one.ariaLabel.split(",")[0]));
    assert.deepEqual(labels.sort(), [
      "memory_bomb under hardened-as-served@native: succeeded",
      "rootfs_write under hardened-as-served@native: blocked",
      "tcp_egress under hardened-as-served@native: succeeded",
    ]);
  } finally {
    await loose.stop();
  }
});

test("an example and an opened run can be undone, even after a reload", async () => {
  await run("print('old')");
  await page.fill("#code", "mine = 1");
  await attach("mine.txt");
  await button("Remove mine.txt").waitFor();
  await page.selectOption("#example", "Compile C");
  await page.selectOption("#example", "Never finish");
  assert.doesNotMatch(await result(), /old/);
  await button("Undo").click();
  assert.deepEqual([await page.inputValue("#code"), await page.inputValue("#language")], ["mine = 1", "python"]);
  await view("Recent");
  await openRun("print('old')");
  await button("Undo").waitFor();
  assert.equal(await button("Remove mine.txt").count(), 0);
  await reload();
  await page.fill("#code", "newer = 2");
  await button("Undo").click();
  assert.equal(await page.inputValue("#code"), "mine = 1");
  assert.equal(await button("Remove mine.txt").count(), 1);
  await button("Undo").click();
  assert.equal(await page.inputValue("#code"), "newer = 2");
});

test("a double click measures once, and a refused run keeps the last report", async () => {
  await runAttacks("env_secret_read");
  await shorten("latency", { rounds: 1000, progress: true });
  await view("Latency");
  let requests = 0;
  page.on("request", (request) => (requests += request.url().endsWith("/v1/latency")));
  await button("Measure").dblclick();
  await page.getByText(/round ([2-9]|\d\d+) of 1000/).waitFor();
  assert.equal(requests, 1);
  const [question] = await Promise.all([page.waitForEvent("dialog"), page.evaluate(() => void setTimeout(() => location.reload()))]);
  assert.equal(question.type(), "beforeunload");
  await question.dismiss();
  await view("Chaos");
  await button("Run the attacks").click();
  await page.getByText("one at a time").waitFor();
  assert.equal(await page.locator(".matrix button").count(), 4);
  assert.ok(await button("Save report").isEnabled());
  await stopLatency();
  await reload();
  await view("Chaos");
  await cell(/^env_secret_read under hardened/).waitFor();
});

test("a run and its files outlive a reload, and a draft outlives its tab", async () => {
  await attach("data.txt");
  await button("Remove data.txt").waitFor();
  await run("\nprint(open('data.txt').read())");
  await page.fill("#code", "draft = 1");
  await reload();
  await button("Remove data.txt").waitFor();
  const other = await page.context().newPage();
  await other.goto(server.link);
  await other.locator("#code").waitFor();
  assert.equal(await other.inputValue("#code"), "draft = 1");
  await other.close();
  await view("Recent");
  await page.getByRole("table").waitFor();
  await photograph("recent");
  await page.setViewportSize(NARROW);
  assert.ok(await page.locator("td.job-name").first().evaluate((name) => name.scrollWidth <= name.clientWidth));
  await openRun("print(open('data.txt').read())");
  assert.equal(await page.innerText(".stdout"), "kept\n");
  await button("Run").click();
  await finished("run");
  assert.equal(await page.innerText(".stdout"), "kept\n");
  await view("Recent");
  page.once("dialog", (dialog) => dialog.accept());
  await button("Forget mine").click();
  await page.getByText("data.txt').read").and(page.locator("bdi")).first().waitFor({ state: "detached" });
});

test("a file of 100 MiB can be saved", async () => {
  await page.locator("#files-section summary").click();
  await page.fill("#files-out", "big.bin");
  await run("open('big.bin', 'wb').write(bytes(100 << 20))", "agent");
  const [saved] = await Promise.all([page.waitForEvent("download"), button("Save big.bin").click()]);
  assert.equal((await stat(await saved.path())).size, 100 << 20);
});

test("Shift+Tab unindents a new last line", async () => {
  await page.fill("#code", "");
  await page.keyboard.type("if True:\nif True:\na = 1\n");
  for (let i = 0; i < 3; i++) await page.keyboard.press("Shift+Tab");
  await page.keyboard.type("b = 2");
  assert.equal(await page.inputValue("#code"), "if True:\n    if True:\n        a = 1\nb = 2");
});

test("a restarted server's limits replace the old ones", async () => {
  let other = await serve(0, "--profiles", "hardened,agent");
  try {
    await page.goto(other.link);
    await page.fill("#code", "mine = 1");
    assert.match(await page.innerText("#limits-summary"), /128 MiB/);
    await other.stop();
    other = await serve(new URL(other.link).port, "--profiles", "hardened", "--memory", "64m");
    await button("Run").click();
    await page.getByLabel("Token").fill(other.link.split("token=")[1]);
    await button("Continue").click();
    await page.locator("#code").waitFor();
    assert.match(await page.innerText("#limits-summary"), /64 MiB/);
    assert.deepEqual(await page.locator("#profile option").allInnerTexts(), ["hardened"]);
    assert.equal(await page.inputValue("#code"), "mine = 1");
  } finally {
    await other.stop();
  }
});

test("an old run keeps its own output while another ends, and Stop keeps the output so far", async () => {
  await run("print('first')", "agent");
  await page.fill("#code", "import time; print('second'); time.sleep(600)");
  await button("Run").click();
  await page.locator(".stdout").getByText("second").waitFor();
  await view("Recent");
  await openRun("print('first')");
  await button("Show it").waitFor();
  await button("Stop").click();
  await finished("run");
  assert.deepEqual([await page.inputValue("#code"), await page.innerText(".stdout")], ["print('first')", "first\n"]);
  await view("Recent");
  await openRun("print('second')");
  assert.match(await result(), /You stopped this run[^]*second/);
});

test("in the HTML report each verdict is on screen with its attack and its target", async () => {
  await page.goto(pathToFileURL("errors.html").href);
  assert.match(await page.innerText("body"), /20\d\d-\d\d-\d\d[^]*8 did not run[^]*did not run under broken: the attack never/);
  const kernel = page.getByRole("row").filter({ hasText: "kernel_version_leak" });
  await kernel.locator("td summary").first().click();
  assert.match(await kernel.innerText(), /What would close it: a kernel of its own/);
  assert.equal(await kernel.locator("td summary").last().innerText().then((text) => text.trim()), "error");
  assert.match(await kernel.locator("td").last().innerText(), /^a kernel of its own/);
  assert.doesNotMatch(await page.innerText("body"), /first 30/, "as the command, with only some of them");
  await photograph("html");
  for (const width of [390, 700, 800, 1280]) {
    await page.setViewportSize({ width, height: 200 });
    const hidden = await page.evaluate(() => [...document.querySelectorAll("td summary")].filter((verdict) => {
      const onScreen = (node) => {
        const box = node.getBoundingClientRect();
        return box.width > 0 && box.left >= 0 && box.right <= innerWidth && box.top >= -1 && box.bottom <= innerHeight;
      };
      const cell = verdict.closest("td");
      scrollBy(0, verdict.getBoundingClientRect().top - innerHeight / 2);
      const targets = [cell.querySelector(".target"), document.querySelectorAll("thead th")[cell.cellIndex]];
      return !(onScreen(verdict) && onScreen(cell.parentElement.querySelector("code")) && targets.some(onScreen));
    }).length);
    assert.equal(hidden, 0, `at ${width} px`);
  }
});

test("a click opens its evidence while the matrix fills, and Stop keeps the last report", async () => {
  await openReport("Chaos", "errors.json");
  await shorten("chaos", { attacks: ["env_secret_read", "rootfs_write", "cpu_spin"] });
  await button("Run the attacks").click();
  await page.getByText(/Running: [12] of 12 cells/).waitFor();
  const first = await page.locator(".matrix button").first().elementHandle();
  const box = await first.boundingBox();
  await page.mouse.move(box.x + 5, box.y + 5);
  await page.mouse.down();
  await page.getByText(/Running: [3-9] of 12 cells/).waitFor();
  assert.deepEqual(await first.boundingBox(), box);
  await page.mouse.up();
  assert.match(await page.getByRole("dialog").innerText(), /What it tries[^]*Evidence/i);
  await page.keyboard.press("Escape");
  await button("Stop").click();
  await button("Previous report").click();
  await cell(/^rootfs_write under broken: error/).waitFor();
});

test("a chaos report shows its errors and ablations, and explains its cells", async () => {
  await openReport("Chaos", "errors.json");
  assert.match(await page.innerText("#view-chaos"), /in 8 cells the attack did not run[^]*did not run under broken: the attack never/);
  assert.doesNotMatch(await evidence(/^rootfs_write under broken/), /Grade|observed|closed by/i);
  const open = await evidence(/^kernel_version_leak under hardened/);
  assert.match(open, /would count as getting through if[^]*What would close it\s+a kernel of its own/);
  await photograph("chaos");
  await cell(/^kernel_version_leak under hardened/).click();
  await photograph("evidence");
  await page.keyboard.press("Escape");
  await page.setInputFiles("#chaos-open", "ablated.json");
  await page.getByText("1 attack,").waitFor();
  assert.match(await readFile("ablated.txt", "utf8"), /opens without: uts_namespace/);
  assert.match(await evidence(/^hostname_leak/), /Measured to open without\s+a host name of its own \(uts_namespace\)/);
});

test("a latency report concludes what the command does, and prices each protection", async () => {
  await openReport("Latency", "few.json");
  const [printed, shown] = [await readFile("few.txt", "utf8"), await page.innerText("#latency-report")];
  for (const words of [/Nothing can be concluded from fewer than \d+ rounds\./, /What each protection adds to hardened/]) {
    assert.ok(shown.includes(printed.match(words)[0]), words);
  }
  assert.match(shown, /seccomp/);
  assert.doesNotMatch(shown, /no difference|hardened without/i);
  await photograph("latency");
});

test("a result has its signal, its hints in the page's terms, and its plots", async () => {
  await run("import ctypes; ctypes.string_at(0)");
  assert.match(await result(), /signal 11 \(SIGSEGV\)/);
  await run("import no_such_module");
  assert.match(await result(), /'no_such_module' is not in the sandbox; have the server started with --with/);
  await page.locator("#limits-section summary").click();
  await page.getByLabel("Time (s)").fill("0.2");
  await run("while True: pass");
  assert.match(await result(), /raise “Time \(s\)” under Limits/);
  await page.getByLabel("Time (s)").fill("");
  await run("import matplotlib.pyplot as plt\nfor n in 1, 2:\n    plt.plot([0, n])\n    plt.show()", "agent");
  assert.deepEqual(await page.locator(".result img").evaluateAll((all) => all.map((image) => image.alt).sort()), ["figure-1.png", "figure-2.png"]);
  await photograph("plot");
});

test("a refused host's hint names the server", async () => {
  const other = await serve(0, "--profiles", "hardened", "--allow-host", new URL(server.link).host);
  try {
    await page.goto(other.link);
    await run(`import urllib.request; urllib.request.urlopen("${new URL(other.link).origin}")`);
    assert.match(await result(), /it needs a server started with --allow-host 127\.0\.0\.1:\d+/);
  } finally {
    await other.stop();
  }
});

test("every language is on offer, and a checked run shows its verdict", async () => {
  const languages = await page.locator("#language option").allInnerTexts();
  assert.deepEqual(["java", "go", "rust", "typescript", "lua"].filter((name) => !languages.includes(name)), []);
  await page.fill("#code", "mine = 1");
  await page.selectOption("#example", "Grade a solution");
  assert.match(await page.innerText("#limits-summary"), /^30 s · 10 s of CPU/);
  await button("Run").click();
  await finished("run");
  assert.equal(await page.innerText(".result header .badges"), "wrong answer");
  await photograph("verdict");
  await run("from statistics import median", "judge");
  assert.equal(await page.innerText(".result header .badges"), "passed");
  await page.fill("#test", "");
  await page.selectOption("#language", "sh");
  await page.fill("#expected", "42\n");
  await run("echo 41");
  assert.match(await result(), /wrong answer[^]*\b41\n/);
});
