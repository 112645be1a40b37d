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

test("a kill during a cell is an error", async () => {
  const doomed = await Sandbox.create();
  const cell = doomed.runCode("print(1); import time; time.sleep(600)", { onStdout: () => void doomed.kill(), ...NO_TIMER });
  await assert.rejects(cell, /sandbox was killed/);
});
