// Revision 2026-07-28, which has no sessions.
import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { SANDFLEET_BINARY, SANDFLEET_URL, SANDFLEET_API_KEY, SANDFLEET_DATA_DIR } = process.env;
const headers = { Authorization: `Bearer ${SANDFLEET_API_KEY}` };
const transports = {
  stdio: () => new StdioClientTransport({
    command: SANDFLEET_BINARY, args: ["mcp"], env: { SANDFLEET_URL, SANDFLEET_API_KEY, SANDFLEET_DATA_DIR },
  }),
  http: () => new StreamableHTTPClientTransport(new URL(`${SANDFLEET_URL}/mcp`), { requestInit: { headers } }),
};

for (const [name, makeTransport] of Object.entries(transports)) {
  describe(name, () => {
    const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: { pin: "2026-07-28" } } });
    const faults = [];
    client.onerror = (error) => faults.push(error.message);
    let sandbox; // Over stdio the process has a sandbox of its own, and no handle is given.
    const call = (tool, given, options) => client.callTool({ name: tool, arguments: { sandbox, ...given } }, options);
    const text = async (tool, given) => (await call(tool, given)).content[0].text;

    before(() => client.connect(makeTransport()));

    after(async () => {
      await client.close();
      assert.deepEqual(faults, []);
      const listed = await (await fetch(`${SANDFLEET_URL}/v1/sandboxes`, { headers })).json();
      assert.deepEqual(listed.sandboxes, []);
    });

    it("lists and calls tools", async () => {
      const { tools } = await client.listTools();
      assert.deepEqual(tools.filter((tool) => tool.inputSchema.properties.sandbox).map((tool) => tool.name),
        ["sandbox_exec", "sandbox_run_code", "sandbox_write_file", "sandbox_read_file", "sandbox_snapshot",
          "sandbox_rollback", "sandbox_fork", "sandbox_reset"]);
      assert.equal(await text("run_python", { code: "print('é')" }), "é\n");
      assert.match(await text("no such tööl", {}), /unknown_tool.*tööl/);
    });

    it("keeps files from call to call", async () => {
      const first = await call("sandbox_write_file", { path: "note", content: "kept" });
      sandbox = first._meta?.["sandfleet/sandbox"];
      assert.equal(name === "http", first.content.at(-1).text.includes(`"sandbox": "${sandbox}"`));
      assert.equal(await text("sandbox_exec", { command: "cat note" }), "kept");
    });

    it("cancels a call", async () => {
      const stop = new AbortController();
      const endless = call("sandbox_run_code", { code: "open('begun', 'w')\nwhile True: pass" }, { signal: stop.signal });
      await call("sandbox_exec", { command: "until [ -e begun ]; do sleep 0.02; done" });
      stop.abort();
      await assert.rejects(endless);
      assert.equal(await text("sandbox_run_code", { code: "6 * 7" }), "42\n");
    });

    it("discards its sandbox", async () => {
      assert.match(await text("sandbox_reset", {}), /discarded/);
    });
  });
}
