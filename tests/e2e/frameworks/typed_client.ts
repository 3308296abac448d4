// What docs/clients.md says beyond its example. test_typed_client.py compiles this beside the generated types.
import assert from "node:assert/strict";
import createClient from "openapi-fetch";
import type { paths } from "./sandfleet.js";

const headers = { Authorization: `Bearer ${process.env.SANDFLEET_API_KEY}` };
const api = createClient<paths>({ baseUrl: process.env.SANDFLEET_URL, headers });

const { data: sandbox } = await api.POST("/v1/sandboxes", { body: {} });
assert.ok(sandbox);
const path = { id: sandbox.id };

const file = { path, query: { path: "bytes" } };
const body = new Uint8Array([0, 255, 10]);
const written = await api.PUT("/v1/sandboxes/{id}/files", { params: file, body, bodySerializer: (bytes) => bytes });
assert.equal(written.data?.name, "bytes");
const read = await api.GET("/v1/sandboxes/{id}/files", { params: file, parseAs: "arrayBuffer" });
assert.deepEqual(read.data, body.buffer);

const events = await api.POST("/v1/sandboxes/{id}/commands", {
  params: { path }, body: { command: "wc -c < bytes", stream: true }, parseAs: "stream",
});
assert.match(await new Response(events.data).text(), /event: stdout\n.*3.*event: result/s);

await api.DELETE("/v1/sandboxes/{id}", { params: { path } });
assert.equal((await api.GET("/v1/sandboxes/{id}", { params: { path } })).error?.code, "sandbox_not_found");

// Never called. The compiler fails if it finds no fault in one of these.
export async function mistakes() {
  // @ts-expect-error There is no such route.
  await api.GET("/v1/sandbox");
  // @ts-expect-error The field is a number.
  await api.POST("/v1/sandboxes", { body: { ttl_s: "60" } });
  // @ts-expect-error The path needs its id.
  await api.GET("/v1/sandboxes/{id}", { params: { path: {} } });
  // @ts-expect-error The reply has no such field.
  return sandbox?.absent;
}
