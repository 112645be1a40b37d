// The harness that runs a node solution and then its test, in one process. The host adds the call
// of main(). It reports as the process exits, when the test's timers and promises have all run.
"use strict";

function main(fields) {
  const fs = require("fs");
  const path = require("path");
  const vm = require("vm");
  const { writeSync } = fs;
  // The reports, as harness.h names them.
  const [STARTED, PASSED, WRONG, INCOMPLETE, CRASHED, BAD_SYNTAX, BAD_TEST] = "spwirct";
  const report = (outcome) => writeSync(2, fields.mark + outcome);
  Error.stackTraceLimit = 30; // enough to see whose require() failed
  let failure = null;
  let reachedEnd = false;
  let drained = false;

  function stop(outcome, error) {
    failure = failure || outcome;
    console.error(error);
    process.exit(1);
  }

  function noteError(error) {
    if (error && error.code === "MODULE_NOT_FOUND" && !/solution\.js:/.test(error.stack)) {
      failure = failure || BAD_TEST;
    }
    const isAssertion = error && (error.name === "AssertionError" || error.constructor === Error);
    failure = failure || (isAssertion ? WRONG : CRASHED);
  }

  function watchTheEnd() {
    process.on("uncaughtExceptionMonitor", noteError);
    process.on("unhandledRejection", (error) => {
      noteError(error);
      stop(CRASHED, error);
    });
    // process.exit() does not emit this.
    process.on("beforeExit", () => (drained = true));
    // Before the solution's own listeners, which could change the code that node:test has set.
    process.prependListener("exit", (code) => {
      const failedSuite = drained && (code || process.exitCode) ? WRONG : null;
      const outcome = failure || failedSuite || (reachedEnd && drained ? PASSED : INCOMPLETE);
      report(outcome === INCOMPLETE && code ? CRASHED : outcome);
      if (failure) process.exitCode = 1;
    });
    // Benchmarks are written with console.assert(), which only prints.
    const { assert } = console;
    console.assert = (holds, ...words) => {
      failure = failure || (holds ? null : WRONG);
      assert(holds, ...words);
    };
  }

  function compile(source, filename) {
    try {
      return new vm.Script(source, { filename: path.resolve(filename) });
    } catch (error) {
      return error;
    }
  }

  const isModule = (source) => /^\s*(import\s*[\w{*"']|export\s)|\bimport\(/m.test(source);

  // Two scripts share their top-level names. In a block, the test may declare one again.
  async function runScripts() {
    let test = compile(`{${fields.test}\n}`, "test.js");
    if (test instanceof Error) test = compile(`(async () => {${fields.test}\n})()`, "test.js");
    if (test instanceof Error) stop(BAD_TEST, test);
    const code = compile(fields.code, "solution.js");
    if (code instanceof Error) stop(BAD_SYNTAX, code);
    const solution = { exports: {} };
    const load = (name) => (/^\.\/solution(\.js)?$/.test(name) ? solution.exports : require(name));
    globalThis.require = Object.assign(load, require);
    Object.assign(globalThis, { module: solution, exports: solution.exports, __dirname });
    globalThis.__filename = path.resolve("solution.js");
    try {
      code.runInThisContext();
    } catch (error) {
      stop(CRASHED, error);
    }
    await test.runInThisContext();
  }

  async function runModule() {
    const folder = fields.may_write ? "." : fs.mkdtempSync(`${require("os").tmpdir()}/`);
    const file = path.resolve(folder, `solution-${fields.mark.slice(1, 5)}.mjs`);
    fs.writeFileSync(file, `${fields.code}\n;${fields.test}`);
    globalThis.require = require;
    try {
      await import(file);
    } catch (error) {
      if (error instanceof SyntaxError && !error.stack.includes(file)) stop(BAD_SYNTAX, error);
      throw error;
    }
  }

  try {
    fs.unlinkSync(__filename); // it holds the test
  } catch {
    // The folder is read-only.
  }
  report(STARTED);
  watchTheEnd();
  const run = isModule(fields.code) || isModule(fields.test) ? runModule : runScripts;
  run().then(
    () => (reachedEnd = true),
    (error) => {
      noteError(error);
      stop(CRASHED, error);
    },
  );
}
