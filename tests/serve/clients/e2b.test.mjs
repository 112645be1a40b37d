// Drives the server with E2B's own SDK, unchanged.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { CommandExitError, Sandbox } from "e2b";

for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL"]) assert.match(process.env[name], /^http:\/\/127\.0\.0\.1:/);

async function until(condition) {
  const deadline = Date.now() + 60_000;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${condition}`);
    await sleep(20);
  }
}

const listed = async (options) => (await Sandbox.list(options).nextItems()).map((info) => info.sandboxId);
const output = async (command, options) => (await box.commands.run(command, options)).stdout;
let box;
before(async () => (box = await Sandbox.create({ envs: { FROM_CREATE: "1" } })));
after(() => box.kill());

test("create, describe, connect and kill", async () => {
  const made = await Sandbox.create({ metadata: { "a key": "a&b=é" }, timeoutMs: 120_000 });
  const info = await made.getInfo();
  assert.deepEqual([info.state, info.memoryMB, info.metadata], ["running", 512, { "a key": "a&b=é" }]);
  assert.equal(Math.round((info.endAt - info.startedAt) / 1000), 120);
  await made.files.write("note", "kept");
  assert.equal(await (await Sandbox.connect(made.sandboxId)).files.read("note"), "kept");
  assert.equal(await made.isRunning(), true);
  assert.deepEqual([await made.kill(), await made.kill(), await made.isRunning()], [true, false, false]);
  await assert.rejects(Sandbox.connect(made.sandboxId), { name: "SandboxNotFoundError" });
  await assert.rejects(made.commands.run("true"), { name: "SandboxNotFoundError" });
});

test("list filters and pages", async () => {
  const made = [];
  for (const n of ["1", "2", "3"]) made.push(await Sandbox.create({ metadata: { group: "a&b é", n } }));
  const ids = made.map((one) => one.sandboxId);
  assert.deepEqual(await listed({ query: { metadata: { group: "a&b é", n: "2" } } }), [ids[1]]);
  assert.deepEqual(await listed({ query: { state: ["paused"] } }), []);
  assert.deepEqual(await listed({ query: { startedAfter: new Date(Date.now() + 60_000) } }), []);
  for (const [order, expected] of [["asc", ids], [undefined, ids.toReversed()]]) {
    const pages = Sandbox.list({ query: { metadata: { group: "a&b é" } }, limit: 2, order });
    const seen = [];
    while (pages.hasNext) seen.push((await pages.nextItems()).map((info) => info.sandboxId));
    assert.deepEqual(seen, [expected.slice(0, 2), expected.slice(2)]);
  }
  await Promise.all(made.map((one) => one.kill()));
});

test("a template is a profile on offer", async () => {
  const small = await Sandbox.create("hardened");
  assert.equal((await small.commands.run("id -u")).stdout, "65534\n");
  await small.kill();
  await assert.rejects(Sandbox.create("subprocess"), /hardened, agent/);
});

test("a sandbox ends at its timeout, which can be moved", async () => {
  const brief = await Sandbox.create();
  await brief.setTimeout(600_000);
  assert.ok((await brief.getInfo()).endAt - Date.now() > 500_000);
  await assert.rejects(brief.setTimeout(86_400_000), /--max-lifetime/);
  const command = await brief.commands.run("sleep 600", { background: true });
  await brief.setTimeout(1000);
  await assert.rejects(command.wait(), { name: "TimeoutError" });
  await until(async () => !(await listed()).includes(brief.sandboxId));
});

test("a wrong key is refused", () =>
  assert.rejects(Sandbox.create({ apiKey: `e2b_${"0".repeat(40)}` }), { name: "AuthenticationError" }));

test("commands run in /home/user with their variables", async () => {
  assert.equal(await output("echo $PWD $HOME $FROM_CREATE $X", { envs: { X: "é" } }), "/home/user /home/user 1 é\n");
  assert.equal(await output("echo $FROM_CREATE; pwd", { envs: { FROM_CREATE: "2" }, cwd: "/tmp" }), "2\n/tmp\n");
  await assert.rejects(output("true", { cwd: "/nowhere" }), /nowhere/);
});

test("a failing command reports its code and both streams", () =>
  assert.rejects(box.commands.run("echo out; echo err >&2; exit 7"), (error) => {
    assert.ok(error instanceof CommandExitError);
    assert.deepEqual([error.exitCode, error.stdout, error.stderr], [7, "out\n", "err\n"]);
    return true;
  }));

test("output streams while the command waits for input", async () => {
  let seen = "";
  const options = { background: true, stdin: true, onStdout: (text) => void (seen += text) };
  const command = await box.commands.run("echo ready; cat", options);
  await until(() => seen === "ready\n");
  await box.commands.sendStdin(command.pid, "héllo\n");
  await box.commands.closeStdin(command.pid);
  assert.equal((await command.wait()).stdout, "ready\nhéllo\n");
  assert.equal(await output("cat"), "");
});

test("long output arrives whole and in order", async () =>
  assert.equal(await output("seq 100000"), Array.from({ length: 100_000 }, (_, i) => `${i + 1}\n`).join("")));

test("a background command outlives its connection, and can be rejoined and killed", async () => {
  const first = await box.commands.run("cat", { background: true, stdin: true });
  await first.disconnect();
  assert.deepEqual((await box.commands.list()).map(({ pid, args }) => [pid, args.at(-1)]), [[first.pid, "cat"]]);
  const again = await box.commands.connect(first.pid);
  await box.commands.sendStdin(first.pid, "back");
  await until(() => again.stdout === "back");
  assert.equal(await box.commands.kill(first.pid), true);
  await assert.rejects(again.wait(), CommandExitError);
  assert.deepEqual([await box.commands.list(), await box.commands.kill(first.pid)], [[], false]);
});

test("a command's timeout ends it and keeps the sandbox", async () => {
  await assert.rejects(box.commands.run("sleep 600", { timeoutMs: 300 }), { name: "TimeoutError" });
  await until(async () => (await box.commands.list()).length === 0);
  assert.equal(await output("echo alive"), "alive\n");
});

test("a process left in the background stays", async () => {
  const pid = await output("sleep 600 >/dev/null 2>&1 & echo $!");
  await output(`kill ${pid}`);
});

test("a terminal takes input and changes size", async () => {
  let screen = "";
  const shell = await box.pty.create({ cols: 91, rows: 17, onData: (data) => void (screen += Buffer.from(data)) });
  const type = (text) => box.pty.sendInput(shell.pid, Buffer.from(text));
  await type("stty size\n");
  await until(() => screen.includes("17 91"));
  await box.pty.resize(shell.pid, { cols: 120, rows: 40 });
  await type("stty size; exit\n");
  assert.equal((await shell.wait()).exitCode, 0);
  assert.match(screen, /40 120/);
});

test("files are written and read in every form", async () => {
  const written = await box.files.write("new/deep/é \"+%22.txt", "héllo");
  assert.deepEqual([written.name, written.type, written.path], ["é \"+%22.txt", "file", "/home/user/new/deep/é \"+%22.txt"]);
  assert.equal(await box.files.read("~/new/deep/é \"+%22.txt"), "héllo");
  const bytes = Uint8Array.from({ length: 3 << 20 }, (_, i) => i * 7);
  for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
    await box.files.write("/tmp/bytes", bytes.buffer, options);
    assert.ok(Buffer.from(await box.files.read("/tmp/bytes", { format: "bytes" })).equals(bytes));
  }
  await box.files.write("streamed", new Blob(["from a stream"]).stream());
  await box.files.write([{ path: "many/empty", data: "" }, { path: "/home/user/many/\"b\"", data: "b\r\n--" }]);
  assert.equal(await output("cat streamed many/*"), "from a streamb\r\n--");
  assert.equal(await box.files.read("many/empty"), "");
});

test("files are listed, described, renamed and removed", async () => {
  assert.deepEqual([await box.files.makeDir("tree/sub"), await box.files.makeDir("tree/sub")], [true, false]);
  await output("printf 12345 >tree/sub/a; chmod 640 tree/sub/a; ln -s sub/a tree/link");
  const names = async (options) => (await box.files.list("tree", options)).map(({ name, type }) => `${type} ${name}`);
  assert.deepEqual(await names(), ["symlink link", "dir sub"]);
  assert.deepEqual(await names({ depth: 2 }), ["symlink link", "dir sub", "file a"]);
  const info = await box.files.getInfo("tree/sub/a");
  assert.deepEqual([info.size, info.mode, info.permissions], [5, 0o640, "-rw-r-----"]);
  assert.ok(Math.abs(info.modifiedTime - Date.now()) < 600_000);
  assert.equal((await box.files.rename("tree/sub/a", "tree/other/b")).path, "/home/user/tree/other/b");
  await box.files.remove("tree");
  await box.files.remove("tree");
  assert.equal(await box.files.exists("tree"), false);
});

test("a link has the path that it leads to", async () => {
  await output("mkdir links; cd links; echo >'a b'; ln -s 'a b' one; ln -s one '$two'; ln -s ../absent lost");
  const target = "/home/user/links/a b";
  const targets = Object.fromEntries((await box.files.list("links")).map((entry) => [entry.name, entry.symlinkTarget]));
  assert.deepEqual(targets, { $two: target, "a b": undefined, lost: "/home/user/absent", one: target });
  for (const more of ["true", "cd links; seq 2000 | xargs touch"]) {
    await output(more);
    for (const name in targets) assert.equal((await box.files.getInfo(`links/${name}`)).symlinkTarget, targets[name]);
  }
  await box.files.remove("links");
});

test("file errors keep their kind", async () => {
  for (const call of ["read", "getInfo", "list"]) await assert.rejects(box.files[call]("absent"), { name: "FileNotFoundError" });
  await assert.rejects(box.files.read("/tmp"), { name: "InvalidArgumentError" });
  await assert.rejects(box.files.write("/usr/x", "x"), /Read-only file system/);
});

test("file calls go where the sandbox's own commands do", async () => {
  await output("echo old >tool; chmod 750 tool; ln -s tool alias; ln -s /usr system");
  await box.files.write("alias", "new");
  assert.equal(await box.files.read("alias"), "new");
  assert.equal((await box.files.getInfo("tool")).mode, 0o750);
  assert.match(await box.files.read("/etc/passwd"), /^root:/m);
  assert.ok((await box.files.list("system")).some((entry) => entry.name === "bin"));
  assert.ok((await box.files.list("/")).some((entry) => entry.path === "/usr"));
  await assert.rejects(box.files.read("/proc/1/maps"), /Permission denied/);
});

test("a signed link opens one file for one purpose", async () => {
  const form = new FormData();
  form.append("file", new Blob(["by link"]), "ignored");
  const upload = await box.uploadUrl("linked");
  assert.equal((await fetch(upload, { method: "POST", body: form })).status, 200);
  const link = await box.downloadUrl("linked", { useSignatureExpiration: 600 });
  assert.equal(await (await fetch(link)).text(), "by link");
  const expired = await box.downloadUrl("linked", { useSignatureExpiration: -10 });
  for (const wrong of [upload, expired, link.replace("path=linked", "path=other")]) assert.equal((await fetch(wrong)).status, 401);
});

test("a pause stops processes, and a resume continues them", async () => {
  const made = await Sandbox.create({ metadata: { test: "pause" } });
  const command = await made.commands.run("read line; echo $line", { background: true, stdin: true });
  assert.deepEqual([await made.pause(), await made.pause(), await made.isRunning()], [true, false, false]);
  assert.deepEqual(await listed({ query: { state: ["paused"], metadata: { test: "pause" } } }), [made.sandboxId]);
  await made.connect();
  await made.commands.sendStdin(command.pid, "alive\n");
  assert.equal((await command.wait()).stdout, "alive\n");

  await made.files.write("note", "kept", { metadata: { a: "b" } });
  await made.commands.run("sleep 600", { background: true });
  await made.pause({ keepMemory: false });
  await made.connect();
  assert.deepEqual([await made.files.read("note"), await made.commands.list()], ["kept", []]);
  assert.deepEqual((await made.files.getInfo("note")).metadata, { a: "b" });
  await made.kill();
});

test("a timeout can pause, and a call resume", async () => {
  const made = await Sandbox.create({ lifecycle: { onTimeout: "pause", autoResume: true } });
  await made.files.write("note", "kept");
  await made.setTimeout(0);
  await until(async () => (await made.getInfo()).state === "paused");
  assert.equal(await made.files.read("note"), "kept");
  await made.kill();
});

test("forks and snapshots start from the files, and then go their own way", async () => {
  const made = await Sandbox.create();
  await made.files.write("note", "first");
  const { snapshotId } = await made.createSnapshot();
  const copies = [...(await made.fork({ count: 2 })), await Sandbox.create(snapshotId)];
  assert.deepEqual((await made.listSnapshots().nextItems()).map((each) => each.snapshotId), [snapshotId]);
  assert.deepEqual([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)], [true, false]);
  for (const each of [...copies, made]) {
    assert.equal(await each.files.read("note"), "first");
    await each.files.write("note", "second");
    await each.kill();
  }
});

test("watching, metadata and metrics", async () => {
  await box.files.makeDir("watched");
  const seen = [];
  const watch = await box.files.watchDir("watched", (event) => seen.push(`${event.type} ${event.name}`), { recursive: true });
  await box.files.write("watched/a/b", "x", { metadata: { k: "v" } });
  await output("echo >watched/d");
  await until(() => seen.includes("write a/b") && seen.includes("write d"));
  assert.deepEqual(seen.filter((event) => event.endsWith("a/b")), ["create a/b", "chmod a/b", "write a/b"]);
  assert.ok(!seen.includes("chmod d"));
  assert.deepEqual((await box.files.rename("watched/a/b", "watched/c")).metadata, { k: "v" });
  await until(() => seen.includes("remove a/b") && seen.includes("create c"));
  await watch.stop();
  const [sample] = await box.getMetrics();
  assert.ok(sample.memUsed > 0 && sample.memUsed < sample.memTotal && sample.diskUsed > 0, JSON.stringify(sample));
});

test("mistakes are not taken for a dead sandbox", async () => {
  await assert.rejects(box.commands.run("true", { cwd: "/missing" }), { name: "InvalidArgumentError" });
  assert.deepEqual(await listed({ query: { template: "unknown" } }), []);
  await (await Sandbox.create({ network: { denyOut: ["0.0.0.0/0"], allowPublicTraffic: false } })).kill();
});

test("what is lacking says so", async () => {
  const lacking = [
    () => box.updateNetwork({ allowInternetAccess: true }),
    () => box.commands.run("true", { user: "root" }),
    () => box.files.read("x", { user: "root" }),
    () => Sandbox.create({ network: { allowOut: ["example.com"] } }),
    () => Sandbox.create({ volumeMounts: { "/data": "volume" } }),
  ];
  for (const call of lacking) await assert.rejects(call, /not supported/, String(call));
});
