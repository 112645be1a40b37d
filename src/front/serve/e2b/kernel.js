// Runs JavaScript and TypeScript cells for kernels.py, which starts it with `node -e` and the numbers of
// two descriptors. It is one function, so that a cell sees none of its names.
(() => {
  const [requests, answers] = process.argv.splice(1).map(Number);
  const util = require("util");
  const session = new (require("inspector").Session)();
  session.connect();
  const post = util.promisify(session.post).bind(session);

  const show = (value) => (typeof value === "string" ? value : util.inspect(value));

  // Only require() looks in NODE_PATH, or finds a file without its extension.
  async function load(name, options) {
    try {
      return await import(name, options);
    } catch (error) {
      if (!["ERR_MODULE_NOT_FOUND", "ERR_UNSUPPORTED_DIR_IMPORT"].includes(error.code)) throw error;
      const exported = require(name);
      return { default: exported, ...exported };
    }
  }

  const OURS = 'globalThis[Symbol.for("cells")]';
  const STRING = String.raw`"[^"\n]*"|'[^'\n]*'`;
  const IMPORT = new RegExp(
    String.raw`^import\s*(?:(?<main>[^\s,{*"']+)\s*,?\s*)??` +
      String.raw`(?:\*\s*as\s+(?<whole>\S+)\s+|\{(?<names>[^}]*)\}\s*)?(?:from\s*)?` +
      String.raw`(?<source>${STRING})(?:\s*(?:with|assert)\s*(?<attributes>\{[^}]*\}))?;?`,
  );
  const EXPORT = /^export\s*(\{[^}]*\}(?!\s*from\b)|default\b|(?=(const|let|var|class|function|async)\b))/;

  function importAsScript(...found) {
    const { main, whole, names, source, attributes } = found.at(-1);
    const loaded = `await ${OURS}.load(${source}${attributes ? `, { with: ${attributes} }` : ""})`;
    const members = [main && `default: ${main}`, names?.replace(/(?<=[^\s,])\s+as\s+/g, ": ")];
    const pattern = `{ ${members.filter(Boolean).join(", ")} }`;
    return whole ? `const ${whole} = ${loaded}, ${pattern} = ${whole};` : `const ${pattern} = ${loaded};`;
  }

  // Where V8 finds the first fault of syntax, or -1. Asking it spares us a parser of our own.
  async function faultIn(code) {
    const check = { expression: `async () => {\n${code}\n}`, sourceURL: "", persistScript: false };
    await post("Runtime.enable");
    const { exceptionDetails: fault } = await post("Runtime.compileScript", check);
    await post("Runtime.disable"); // or it would keep all that is logged
    if (!fault) return -1;
    const above = code.split(/(?<=\r\n|\r(?!\n)|[\n\u2028\u2029])/, fault.lineNumber - 1);
    return above.join("").length + fault.columnNumber;
  }

  // In a script each `import` or `export` statement is a fault, and none in a string is.
  async function replaceStatements(code) {
    const at = await faultIn(code);
    if (at < 0) return code;
    const rest = code.slice(at);
    const mended = rest.startsWith("import") ? rest.replace(IMPORT, importAsScript) : rest.replace(EXPORT, "");
    return mended === rest ? code : replaceStatements(code.slice(0, at) + mended);
  }

  // The inspector's scripts have no import(). The word `enum` is a fault just where `import` is that call.
  async function replaceCalls(code) {
    for (const { index } of [...code.matchAll(/\bimport\s*\(/g)].reverse()) {
      const [before, after] = [code.slice(0, index), code.slice(index + "import".length)];
      if ((await faultIn(`${before}enum${after}`)) === index) code = `${before}${OURS}.load${after}`;
    }
    return code;
  }

  async function asScript(code) {
    return /\b(import|export)\b/.test(code) ? replaceCalls(await replaceStatements(code)) : code;
  }

  function stripTypesWithNode(code) {
    const { stripTypeScriptTypes } = require("module");
    if (!stripTypeScriptTypes)
      throw new Error("TypeScript cells need esbuild, or node 22.13 or later; install one in the sandbox");
    const { emitWarning } = process;
    process.emitWarning = () => {}; // that it is experimental, which is none of the cell's output
    try {
      return stripTypeScriptTypes(code);
    } finally {
      process.emitWarning = emitWarning;
    }
  }

  function stripTypes(code) {
    // An import that this cell does not use may be meant for the next.
    const compilerOptions = { preserveValueImports: true, verbatimModuleSyntax: true };
    const flags = ["--loader=ts", "--log-level=error", `--tsconfig-raw=${JSON.stringify({ compilerOptions })}`];
    const options = { input: code, encoding: "utf8", maxBuffer: Infinity };
    const { error, status, stdout, stderr } = require("child_process").spawnSync("esbuild", flags, options);
    if (error?.code === "ENOENT") return stripTypesWithNode(code);
    if (error) throw error;
    if (status !== 0) throw new SyntaxError(stderr.trim());
    return stdout;
  }

  async function textOf({ objectId, value, description, type }) {
    if (!objectId) return type === "undefined" ? null : (description ?? show(value));
    const functionDeclaration = `function () { return ${OURS}.show(this) }`;
    return (await post("Runtime.callFunctionOn", { objectId, functionDeclaration })).result.value;
  }

  async function run({ language, code, changes }) {
    for (const [name, value] of Object.entries(changes)) {
      if (value === null) delete process.env[name];
      else process.env[name] = value;
    }
    const expression = await asScript(language === "typescript" ? stripTypes(code) : code);
    const { result, exceptionDetails } = await post("Runtime.evaluate", {
      expression,
      replMode: true,
      awaitPromise: true,
    });
    if (!exceptionDetails) return { text: await textOf(result) };
    const name = result.className ?? "Error";
    const text = result.description ?? String(result.value);
    return { error: name, message: text.split("\n    at ")[0].replace(`${name}: `, "") };
  }

  globalThis.require = require;
  globalThis[Symbol.for("cells")] = { show, load };
  process.on("uncaughtException", (error) => console.error(error));
  process.stdout._handle?.setBlocking?.(true);
  process.stderr._handle?.setBlocking?.(true);

  const { Socket } = require("net");
  const output = new Socket({ fd: answers, readable: false });
  require("readline")
    .createInterface({ input: new Socket({ fd: requests, writable: false }) })
    .on("line", async (line) => {
      const answer = await run(JSON.parse(line)).catch(({ name, message }) => ({ error: name, message }));
      output.write(`${JSON.stringify(answer)}\n`);
    })
    .on("close", () => process.exit());
})();
