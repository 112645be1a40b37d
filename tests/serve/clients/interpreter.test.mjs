// Drives the server with E2B's code interpreter SDK, unchanged.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { Sandbox } from "@e2b/code-interpreter";

for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL"]) assert.match(process.env[name], /^http:\/\/127\.0\.0\.1:/);

// After a refusal the client leaves this timer running, which would keep node alive for a minute.
const NO_TIMER = { requestTimeoutMs: 0 };
let box;
before(async () => (box = await Sandbox.create({ envs: { FROM_CREATE: "1" } })));
after(() => box.kill());

test("cells share their variables", async () => {
  const first = await box.runCode("x = 1");
  const second = await box.runCode("x + 1");
  assert.deepEqual([first.results, second.text, second.executionCount], [[], "2", first.executionCount + 1]);
});

test("output arrives whole, in any script", async () => {
  const cell = await box.runCode("import sys; print('é😀' * 40000); print('oops', file=sys.stderr)");
  assert.deepEqual([cell.logs.stdout.join(""), cell.logs.stderr.join("")], [`${"é😀".repeat(40000)}\n`, "oops\n"]);
});

test("output streams while the cell runs", async () => {
  const code = "import os, time\nprint('waiting', flush=True)\nwhile not os.path.exists('go'): time.sleep(0.01)\n'done'";
  assert.equal((await box.runCode(code, { onStdout: () => box.files.write("go", "") })).text, "done");
});

test("an error has its name, value and traceback", async () => {
  const { error } = await box.runCode("1 / 0");
  assert.deepEqual([error.name, error.value], ["ZeroDivisionError", "division by zero"]);
  assert.match(error.traceback, /1 \/ 0/);
});

test("variables come from the sandbox and from one call", async () => {
  const code = "import os; os.environ['FROM_CREATE'] + os.environ.get('ONCE', '-')";
  assert.equal((await box.runCode(code, { envs: { ONCE: "2" } })).text, "12");
  assert.equal((await box.runCode(code)).text, "1-");
});

test("an uploaded table is loaded and plotted", async () => {
  await box.files.write("/home/user/data.csv", "x,y\n1,2\n2,4\n");
  const table = await box.runCode("import pandas as pd; frame = pd.read_csv('data.csv'); frame");
  assert.match(table.results[0].html, /<table/);
  const plot = await box.runCode("import matplotlib.pyplot as plt; plt.plot(frame.x, frame.y); plt.show()");
  assert.equal(Buffer.from(plot.results[0].png, "base64").toString("latin1", 1, 4), "PNG");
});

test("a data frame has its columns as data, unless it is large or they are forged", async () => {
  const shown = async (code) => (await box.runCode(`import pandas as pd; ${code}`)).results[0];
  const columns = "{'n': [1, 2], 0: [0.1, None], 'when': pd.to_datetime(['2024-01-02', None]), 'é': [['😀'], {1: 2}]}";
  const data = { n: [1, 2], 0: [0.1, null], when: ["2024-01-02T00:00:00", null], é: [["😀"], { 1: 2 }] };
  assert.deepEqual((await shown(`pd.DataFrame(${columns})`)).data, data);
  const large = await shown("pd.DataFrame({'a': ['x' * 2000] * 1000})");
  assert.deepEqual([large.data, large.html.includes("<table")], [undefined, true]);
  const forge = (text) => shown(`display.__self__.events.emit(ord('O'), {'data': ${text}})`);
  assert.deepEqual((await forge(`'{"a": 1}'`)).data, { a: 1 });
  for (const text of ["'{'", "'[]'", `'{"a": 1}' + ' ' * 2**20`]) assert.equal((await forge(text)).data, undefined);
});

test("a plot has the data that it was drawn from as its chart", async () => {
  const code = `
import datetime, matplotlib.pyplot as plt, pandas as pd
figure, axes = plt.subplots(2, 4, dpi=10)
figure.suptitle("All")
line, dots, bars, boxes, pie, periods, mixed, shades = axes.flat
line.plot([datetime.date(2024, 1, day) for day in (1, 2, 3)], [1, float("nan"), 3], label="rise")
line.axhline(2)
line.set(title="Line", xlabel="Day", ylabel="Mass (kg)", yscale="log")
figure.colorbar(dots.scatter(["a", "b"], [5, 6], c=[0, 1]))
pd.DataFrame({"p": [1, 2], "q": [3, -4]}, index=["u", "v"]).plot.barh(ax=bars, legend=False)
boxes.boxplot([[1, 2, 3, 4, 50]])
pie.pie([1, 2], labels=["third", "rest"])
pd.Series([7, 8], pd.date_range("2024-03-01", periods=2)).plot(ax=periods)
mixed.bar([1], [1]), mixed.plot([1, 2])
shades.imshow([[1]]);`;
  const { chart } = (await box.runCode(code)).results[0];
  const [line, dots, bars, boxes, pie, periods, ...others] = chart.elements;
  assert.deepEqual([chart.type, chart.title, ...others.map(({ type }) => type)], ["superchart", "All", "unknown", "unknown"]);
  assert.deepEqual([line.title, line.x_scale, line.y_scale, line.x_unit, line.y_unit], ["Line", "datetime", "log", null, "kg"]);
  assert.deepEqual(line.elements, [{ label: "rise", points: [["2024-01-01T00:00:00+00:00", 1], ["2024-01-03T00:00:00+00:00", 3]] }]);
  assert.deepEqual([dots.type, dots.x_scale, dots.elements[0].points], ["scatter", "categorical", [["a", 5], ["b", 6]]]);
  assert.deepEqual(bars.elements.map(({ group, label, value }) => group + label + value), ["pu1", "pv2", "qu3", "qv-4"]);
  assert.deepEqual(boxes.elements, [{ label: "1", min: 1, first_quartile: 2, median: 3, third_quartile: 4, max: 4, outliers: [50] }]);
  assert.deepEqual(pie.elements.map(({ label, angle }) => [label, angle]), [["third", 120], ["rest", 240]]);
  assert.deepEqual(periods.elements[0].points, [["2024-03-01T00:00:00", 7], ["2024-03-02T00:00:00", 8]]);
  const [large] = (await box.runCode("plt.figure(dpi=10); plt.plot(range(200000));")).results;
  assert.deepEqual([large.chart, Boolean(large.png)], [undefined, true]);
});

test("an image that a cell shows or saves to a file is a result", async () => {
  const images = async (code) => (await box.runCode(code)).results.filter((result) => result.png).length;
  assert.equal(await images("from PIL import Image; dot = Image.new('RGB', (2, 2)); dot.show(); dot.save('dot.png')"), 2);
  assert.equal(await images("import io; dot.save(io.BytesIO(), format='png')"), 0);
  assert.equal(await images("for _ in range(30): dot.save('dot.png')"), 20);
  assert.equal(await images("import matplotlib.pyplot as plt; plt.plot([1]); plt.savefig('plot.png')"), 1);
  assert.ok(await box.files.exists("dot.png"));
});

test("a timeout interrupts the cell and keeps the variables", async () => {
  await box.runCode("kept = 5");
  await assert.rejects(box.runCode("while True: pass", { timeoutMs: 300 }), { name: "TimeoutError" });
  assert.equal((await box.runCode("kept")).text, "5");
});

test("contexts are separate, and can be listed, restarted and removed", async () => {
  const context = await box.createCodeContext({ cwd: "/tmp" });
  assert.equal((await box.runCode("import os; mine = os.getcwd(); mine", { context })).text, "/tmp");
  assert.equal((await box.runCode("mine")).error.name, "NameError");
  assert.ok((await box.listCodeContexts()).some(({ id, cwd }) => id === context.id && cwd === "/tmp"));
  await box.restartCodeContext(context);
  assert.equal((await box.runCode("mine", { context })).error.name, "NameError");
  await box.removeCodeContext(context);
  await assert.rejects(box.runCode("1", { context, ...NO_TIMER }), { name: "NotFoundError" });
});

test("another language says that it is not supported", async () => {
  await assert.rejects(box.runCode("1", { language: "r", ...NO_TIMER }), /not supported/);
  await assert.rejects(box.createCodeContext({ language: "java" }), /not supported/);
});

test("cells in bash and JavaScript keep their state, but not a call's variables", async () => {
  const js = (code, envs) => box.runCode(code, { language: "js", envs, ...NO_TIMER });
  const bash = (code, envs) => box.runCode(code, { language: "bash", envs, ...NO_TIMER });
  assert.equal((await js("const a = await Promise.resolve('é😀'); a + process.env.B", { B: "b" })).text, "é😀b");
  assert.equal((await js("[a, process.env.B]")).text, "[ 'é😀', undefined ]");
  const { error } = await js("throw new RangeError('far')");
  assert.deepEqual([error.name, error.value], ["RangeError", "far"]);
  assert.deepEqual((await bash("cd /tmp; a=1; echo $B", { B: "it's" })).logs.stdout, ["it's\n"]);
  assert.deepEqual((await bash("echo $PWD $a $B")).logs.stdout, ["/tmp 1\n"]);
  assert.equal((await bash("false")).error.value, "1");
});

test("a JavaScript cell imports modules, and leaves what only looks like an import", async () => {
  const js = async (code) => {
    const { error, text } = await box.runCode(code, { language: "js", ...NO_TIMER });
    return error ? `${error.name}: ${error.value}` : text;
  };
  await box.files.write([
    { path: "own.mjs", data: "export default 1; export const two = 2, as = 3; globalThis.loaded = true" },
    { path: "own.json", data: "[4]" },
    { path: "old/index.js", data: "exports.five = 5" },
  ]);
  assert.equal(await js("import './own.mjs'"), undefined);
  assert.equal(await js("import one, {\n two as second,\r\n as } from './own.mjs'\n[loaded, one, second, as].join()"), "true,1,2,3");
  assert.equal(await js("'😀'; import one, * as all from \"./own.mjs\"; import{five}from'./old'; one + all.two + five"), "8");
  assert.equal(await js("import list from './own.json' with { type: 'json' }; export const six = 6; list[0] + six"), "10");
  assert.equal(await js("import os from 'node:os'\n`\nimport a from 'b'${os.EOL}`"), "\nimport a from 'b'\n");
  assert.equal(await js("({ import(a) { return a } }).import('import(') + (await import('./own.mjs')).two"), "import(2");
  assert.match(await js("import nothing from 'absent'"), /Cannot find .*'absent'/);
  assert.match(await js("import from"), /^SyntaxError/);
});

test("TypeScript cells keep their state, or say what they need", async () => {
  const ts = (code, envs) => box.runCode(code, { language: "ts", envs, ...NO_TIMER });
  const first = await ts("import { sep } from 'path'; interface A { n: number }; const a: A = { n: await 1 }");
  if (first.error) {
    assert.match(first.error.value, /need esbuild, or node 22/);
    assert.equal((await box.commands.run("command -v esbuild || true")).stdout, "");
    return;
  }
  assert.equal((await ts("(a as A).n + sep")).text, "1/");
  assert.equal((await ts("let b: = 1")).error.name, "SyntaxError");
});

test("a kill during a cell is an error", async () => {
  const doomed = await Sandbox.create();
  const cell = doomed.runCode("print(1); import time; time.sleep(600)", { onStdout: () => void doomed.kill(), ...NO_TIMER });
  await assert.rejects(cell, /sandbox was killed/);
});
