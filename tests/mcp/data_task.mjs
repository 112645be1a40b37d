// Carries out a data task through an official MCP client and prints what came back, as JSON.
//
//   node data_task.mjs sdk|client COMMAND ARGUMENT...

const [kind, command, ...args] = process.argv.slice(2);
const info = { name: "data-task", version: "1" };

async function connect() {
  if (kind === "sdk") {
    const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
    const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
    const client = new Client(info);
    const transport = new StdioClientTransport({ command, args });
    let revision;
    transport.setProtocolVersion = (version) => (revision = version);
    await client.connect(transport);
    return { client, revision, call: (request, options) => client.callTool(request, undefined, options) };
  }
  const { Client } = await import("@modelcontextprotocol/client");
  const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
  const client = new Client(info, { versionNegotiation: { mode: "auto" } });
  await client.connect(new StdioClientTransport({ command, args }));
  const revision = client.getNegotiatedProtocolVersion();
  return { client, revision, call: (request, options) => client.callTool(request, options) };
}

const { client, revision, call } = await connect();
const tool = (name, parameters, options) => call({ name, arguments: parameters }, options);

const report = { revision, server: client.getServerVersion() };
report.tools = (await client.listTools()).tools;
report.write = await tool("write_file", { path: "sales.csv", content: "month,sold\n1,3\n2,5\n3,4\n" });
report.load = await tool("run_code", { code: "import pandas\nsales = pandas.read_csv('sales.csv')\nint(sales.sold.sum())" });
report.plot = await tool("run_code", { code: "sales.plot(x='month', y='sold');" });
report.cancelled = await tool("run_code", { code: "while True: pass" }, { signal: AbortSignal.timeout(300) }).then(
  () => false,
  () => true,
);
report.after = await tool("run_code", { code: "len(sales)" });
await client.close();
console.log(JSON.stringify(report));
