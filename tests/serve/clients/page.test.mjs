// Drives the web page in Chromium.

import assert from "node:assert/strict";
import { readFile, readdir } from "node:fs/promises";
import { after, afterEach, before, test } from "node:test";
import { chromium } from "playwright-core";

const { CHROMIUM, LINK, CHAOS_LINK, RELEASED } = process.env;
const MARKUP = "<img src=x onerror=alert(1)><b>bold";
const CHAOS_REPORT = {
  format: 1, host: { kernel: MARKUP }, reps: 3,
  targets: ["succeeded", "blocked"].map((verdict) => ({
    name: `${verdict}${MARKUP}`,
    attacks: { first: { verdict, grade: "observed", evidence: MARKUP }, second: { verdict: "n/a" } },
  })),
};

let browser;
let page;
let faults;

before(async () => {
  browser = await chromium.launch({ executablePath: CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
  page = await browser.newPage();
  page.setDefaultTimeout(90_000);
  faults = [];
  const origins = [LINK, CHAOS_LINK].map((link) => new URL(link).origin);
  page.on("request", (request) => {
    if (request.url().startsWith("http") && !origins.includes(new URL(request.url()).origin)) faults.push(request.url());
  });
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
});
afterEach(() => assert.deepEqual(faults.splice(0), []));
after(() => browser.close());

const button = (name) => page.getByRole("button", { name, exact: true });
const card = (profile) => page.getByRole("article", { name: `Result under ${profile}` });
const view = (name) => page.getByRole("link", { name }).click();
const upload = (id, name, content) => page.setInputFiles(id, { name, mimeType: "text/plain", buffer: Buffer.from(content) });
const injected = () => page.locator("b, img[src=x]").count();

async function run(code) {
  if (code !== undefined) await page.fill("#code", code);
  await button("Run").click();
  await page.locator("#run[aria-disabled=false]").waitFor();
}

test("without the token it asks for one, and says when that is wrong", async () => {
  await page.goto(new URL(LINK).origin);
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await page.getByRole("alert").getByText("did not accept").waitFor();
});

test("the printed link signs in, and leaves no token in the address bar", async () => {
  await page.goto(LINK);
  await page.locator("#code").waitFor();
  assert.doesNotMatch(page.url(), /e2b_/);
});

test("a run shows its output and what was enforced", async () => {
  await run();
  assert.match(await card("hardened").locator(".stdout").innerText(), /user +65534/);
  await card("hardened").getByText("Enforced").click();
  assert.match(await card("hardened").locator("details").innerText(), /memory/);
});

test("it works by keyboard alone", async () => {
  await page.locator("#example").focus();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Tab");
  assert.equal(await page.evaluate(() => document.activeElement.id), "run");
  await page.keyboard.press("Shift+Tab");
  await page.keyboard.press("Control+A");
  await page.keyboard.type("if True:\nprint(6 * 7)");
  await page.keyboard.press("Control+Enter");
  await card("hardened").getByText("42", { exact: true }).waitFor();
  await page.keyboard.press("Tab");
  assert.equal(await page.evaluate(() => document.activeElement.id), "code");
  await page.keyboard.press("Escape");
  await page.keyboard.press("Tab");
  assert.equal(await page.evaluate(() => document.activeElement.id), "run");
});

test("files go in and come out, and output and names stay text", async () => {
  await upload("#add-files", `${MARKUP}.txt`, MARKUP);
  await page.getByLabel("Files to bring back").fill("*.svg");
  await run(`import glob, sys
name, = glob.glob("*.txt")
print(open(name).read()); print(name, file=sys.stderr)
open(name + ".svg", "w").write('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="alert(2)"/>')`);
  assert.equal(await card("hardened").locator(".stdout").textContent(), `${MARKUP}\n`);
  assert.equal(await card("hardened").locator(".stderr").textContent(), `${MARKUP}.txt\n`);
  assert.equal(await injected(), 0);
  const [saved] = await Promise.all([page.waitForEvent("download"), button(`Save ${MARKUP}.txt.svg`).click()]);
  assert.match(await readFile(await saved.path(), "utf8"), /^<svg/);
  await button(`Remove ${MARKUP}.txt`).click();
});

test("a plot is shown", async () => {
  await page.getByLabel("Example").selectOption("Draw a plot");
  await run();
  const width = await card("agent").getByAltText("waves.png").evaluate((image) => image.decode().then(() => image.naturalWidth));
  assert.equal(width, 700);
});

test("two profiles run side by side, with the limit that one hit", async () => {
  await page.getByLabel("Example").selectOption("Use 300 MiB");
  await run();
  assert.match(await card("hardened").innerText(), /out of memory[^]*Limits hit[^]*128 MiB/i);
  assert.match(await card("agent").innerText(), /\bok\b[^]*300 MiB/);
  const [left, right] = [await card("hardened").boundingBox(), await card("agent").boundingBox()];
  assert.ok(left.y === right.y && left.x + left.width <= right.x);
});

test("a limit above the profile's is refused in words, and a run can be stopped", async () => {
  await page.getByLabel("Compare with").selectOption("nothing");
  await page.locator("#limits-section summary").click();
  await page.getByLabel("Memory (MiB)").fill("4096");
  await run("import time; time.sleep(600)");
  assert.match(await card("hardened").innerText(), /128 MiB/);
  await page.getByLabel("Memory (MiB)").fill("");
  await button("Run").click();
  await button("Stop").click();
  await card("hardened").getByText("You stopped this run").waitFor();
});

test("a recent run can be reopened", async () => {
  await view("Recent");
  await page.getByRole("row").filter({ hasText: "out of memory" }).getByRole("button").click();
  await card("agent").waitFor();
  assert.match(await page.inputValue("#code"), /held\.append/);
});

test("without --allow-chaos it opens a saved report, whose words stay text", async () => {
  await view("Chaos");
  assert.equal(await button("Run the attacks").isDisabled(), true);
  await upload("#chaos-open", "other.json", '{"targets": [{}]}');
  await page.getByText("other.json is not a chaos report").waitFor();
  await upload("#chaos-open", "chaos.json", JSON.stringify(CHAOS_REPORT));
  await page.getByText("0 of 1 applicable").waitFor();
  await page.locator(".matrix button").first().focus();
  await page.keyboard.press("ArrowRight");
  await page.keyboard.press("Enter");
  assert.match(await page.getByRole("dialog").locator(".badge").innerText(), /^blocked$/);
  assert.equal(await page.getByRole("dialog").locator("pre").textContent(), MARKUP);
  assert.equal(await injected(), 0);
  await page.keyboard.press("Escape");
});

test("it opens the reports that each release stored", async () => {
  const releases = (await readdir(RELEASED)).filter((name) => /^\d/.test(name));
  assert.ok(releases.length > 0);
  for (const release of releases) {
    await view("Chaos");
    await page.setInputFiles("#chaos-open", `${RELEASED}/${release}/chaos.json`);
    await page.getByRole("button", { name: /^tcp_egress under hardened.*: blocked/ }).waitFor();
    await view("Latency");
    await page.setInputFiles("#latency-open", `${RELEASED}/${release}/latency.json`);
    await page.locator(".chart .sample").nth(11).waitFor();
  }
});

test("it follows the system's theme, and the button overrides it", async () => {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await button("Use the light theme").click();
  assert.equal(await background(), light);
});

test("with --allow-chaos the matrix fills, and latency is charted", async () => {
  await page.goto(CHAOS_LINK);
  // Two attacks and ten rounds keep the test short; the runs are otherwise real.
  await page.route("**/v1/chaos", (route) => route.continue({ postData: { attacks: ["env_secret_read", "rootfs_write"] } }));
  await page.route("**/v1/latency", (route) => route.continue({ postData: { rounds: 10 } }));
  await view("Chaos");
  await button("Run the attacks").click();
  await page.locator("#chaos-run[aria-disabled=false]").waitFor();
  assert.match(await page.innerText("#chaos-status"), /^2 attacks/);
  assert.equal(await page.getByRole("button", { name: /^env_secret_read under subprocess.*: succeeded/ }).count(), 1);
  await page.getByRole("button", { name: /^env_secret_read under hardened.*: blocked/ }).click();
  assert.match(await page.getByRole("dialog").innerText(), /Grade[^]*Evidence/i);
  await page.keyboard.press("Escape");
  await view("Latency");
  await button("Measure").click();
  await page.locator("#latency-run[aria-disabled=false]").waitFor();
  assert.match(await page.innerText("#latency-status"), /^10 rounds/);
  assert.equal(await page.locator(".chart .sample").count(), 50); // subprocess and four profiles
});

test("no view is wider than a phone", async () => {
  await page.setViewportSize({ width: 340, height: 700 });
  await view("Run");
  await run("print('x' * 500)");
  for (const name of ["Run", "Chaos", "Latency", "Recent"]) {
    await view(name);
    await page.locator(`#view-${name.toLowerCase()} :is(.result, table)`).first().waitFor();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 340, name);
  }
});
