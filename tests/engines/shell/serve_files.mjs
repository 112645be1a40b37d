// Reads every file in the current folder through the server that the arguments start, and writes one.
import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
const call = (name, given) => client.callTool({ name, arguments: given });

const hashes = {};
for (const name of readdirSync(".")) {
  const { content } = await call("read_text_file", { path: `${process.cwd()}/${name}` });
  hashes[name] = createHash("sha256").update(content[0].text).digest("hex");
}
await call("write_file", { path: `${process.cwd()}/written`, content: "by the server" });
const outside = await call("read_text_file", { path: `${process.cwd()}/../secret` });
await client.close();
console.log(JSON.stringify({ hashes, outside: outside.content[0].text }));
