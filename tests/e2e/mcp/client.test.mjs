import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const { SANDFLEET_BINARY, SANDFLEET_URL, SANDFLEET_API_KEY, SANDFLEET_DATA_DIR } = process.env;
const headers = { Authorization: `Bearer ${SANDFLEET_API_KEY}` };
const transports = {
  stdio: () => new StdioClientTransport({
    command: SANDFLEET_BINARY, args: ["mcp"], env: { SANDFLEET_URL, SANDFLEET_API_KEY, SANDFLEET_DATA_DIR },
  }),
  http: () => new StreamableHTTPClientTransport(new URL(`${SANDFLEET_URL}/mcp`), { requestInit: { headers } }),
};
const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";

async function sandboxes() {
  return (await (await fetch(`${SANDFLEET_URL}/v1/sandboxes`, { headers })).json()).sandboxes.length;
}

for (const [name, makeTransport] of Object.entries(transports)) {
  describe(name, () => {
    const transport = makeTransport();
    const client = new Client({ name: "test", version: "1" });
    const call = (tool, given, options) => client.callTool({ name: tool, arguments: given }, undefined, options);
    const text = async (tool, given) => (await call(tool, given)).content[0].text;

    before(() => client.connect(transport));

    after(async () => {
      assert.equal(await sandboxes(), 1);
      await transport.terminateSession?.();
      await client.close();
      assert.equal(await sandboxes(), 0);
    });

    it("lists the permitted tools", async () => {
      const { tools } = await client.listTools();
      assert.deepEqual(tools.map((tool) => tool.name), [
        "run_python", "sandbox_exec", "sandbox_run_code", "sandbox_write_file", "sandbox_read_file",
        "sandbox_snapshot", "sandbox_rollback", "sandbox_fork", "sandbox_reset"]);
      assert.deepEqual(tools[0].inputSchema.required, ["code"]);
      await client.ping();
    });

    it("calls a tool", async () => {
      assert.deepEqual(await call("run_python", { code: "print('é')" }),
        { content: [{ type: "text", text: "é\n" }], isError: false });
    });

    it("gives failures and refusals as results that a model can read", async () => {
      for (const [tool, given, expected] of [
        ["run_python", { code: "1 / 0" }, /ZeroDivisionError[^]*exit code 1/],
        ["run_python", {}, /invalid_arguments.*code/],
        ["run_shell", { code: "" }, /blocked/],
        ["sandbox_read_file", { path: "absent" }, /not_found/],
      ]) {
        const result = await call(tool, given);
        assert.equal(result.isError, true);
        assert.match(result.content[0].text, expected);
      }
    });

    it("keeps files and variables until a reset", async () => {
      await call("sandbox_write_file", { path: "a/note", content: "kept" });
      await call("sandbox_run_code", { code: "note = open('a/note').read()" });
      assert.equal(await text("sandbox_run_code", { code: "len(note)" }), "4\n");
      assert.equal(await text("sandbox_exec", { command: "cat a/note" }), "kept");
      assert.equal(await text("sandbox_read_file", { path: "a/note" }), "kept");
      await call("sandbox_reset", {});
      assert.match(await text("sandbox_exec", { command: "cat a/note" }), /No such file[^]*new sandbox/);
    });

    it("gives images as image content", async () => {
      const image = [{ type: "image", mimeType: "image/png", data: PIXEL }];
      await call("sandbox_exec", { command: `echo ${PIXEL} | base64 -d > pixel` });
      assert.deepEqual((await call("sandbox_read_file", { path: "pixel" })).content, image);
      const code = "class Picture:\n  def _repr_png_(self): return open('pixel', 'rb').read()\nPicture()";
      assert.deepEqual((await call("sandbox_run_code", { code })).content, image);
    });

    it("cancels a call, which meanwhile holds up no other", async () => {
      const stop = new AbortController();
      const endless = call("sandbox_run_code", { code: "open('begun', 'w')\nwhile True: pass" }, { signal: stop.signal });
      await call("sandbox_exec", { command: "until [ -e begun ]; do sleep 0.02; done" });
      stop.abort();
      await assert.rejects(endless);
      assert.equal(await text("sandbox_run_code", { code: "6 * 7" }), "42\n");
    });
  });
}
