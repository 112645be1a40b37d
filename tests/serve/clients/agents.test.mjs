// Drives the server with the OpenAI Agents SDK's E2B client, on its defaults.

import assert from "node:assert/strict";
import { test } from "node:test";
import { E2BSandboxClient } from "@openai/agents-extensions/sandbox/e2b";

for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL"]) assert.match(process.env[name], /^http:\/\/127\.0\.0\.1:/);

test("the default manifest", async () => {
  const client = new E2BSandboxClient();
  const session = await client.create();
  await session.createEditor().createFile({ type: "create_file", path: "src/a.txt", diff: "+hello\n" });
  assert.match(await session.execCommand({ cmd: "pwd; cat src/a.txt" }), /\/workspace\nhello/);

  const second = await client.create();
  await second.hydrateWorkspace(await session.persistWorkspace());
  assert.match(await second.execCommand({ cmd: "cat src/a.txt" }), /hello/);
  await Promise.all([session.close(), second.close()]);
});
