import assert from "node:assert/strict";
import { test } from "node:test";
import { AuthenticationError, NotFoundError, Sandbox } from "e2b";
import { sandboxTest, until } from "./setup.mjs";

const metadata = { "a key": "a b&c=%41" };

sandboxTest("it is described, and found by its metadata", async (sandbox) => {
  const info = await sandbox.getInfo();
  assert.deepEqual([info.state, info.metadata, info.templateId], ["running", metadata, "code-interpreter-v1"]);
  assert.equal(Math.round((info.endAt - info.startedAt) / 10_000), 30);
  const found = async (query) => (await Sandbox.list({ query }).nextItems()).map((each) => each.sandboxId);
  assert.deepEqual(await found({ metadata }), [sandbox.sandboxId]);
  assert.deepEqual(await found({ startedAfter: info.startedAt }), [sandbox.sandboxId]);
  assert.deepEqual(await found({ startedAfter: new Date(+info.startedAt + 1) }), []);
  assert.deepEqual(await found({ metadata: { "a key": "other" } }), []);
}, { metadata });

test("a list comes in pages, the newest first", async () => {
  const made = [await Sandbox.create(), await Sandbox.create(), await Sandbox.create()];
  const pages = Sandbox.list({ limit: 2 });
  const listed = [...(await pages.nextItems()), ...(await pages.nextItems())];
  assert.deepEqual(listed.map((each) => each.sandboxId), made.map((each) => each.sandboxId).reverse());
  assert.equal(pages.hasNext, false);
  await Promise.all(made.map((each) => each.kill()));
});

sandboxTest("it is paused, and resumed by connecting", async (sandbox) => {
  await sandbox.runCode("kept = 7");
  assert.deepEqual([await sandbox.pause(), await sandbox.pause(), await sandbox.isRunning()], [true, false, false]);
  assert.equal((await sandbox.getInfo()).state, "paused");
  await assert.rejects(sandbox.files.read("any"));
  await sandbox.connect();
  assert.equal((await sandbox.runCode("kept")).text, "7");
});

sandboxTest("it ends when its time is up, and so does its command", async (sandbox) => {
  const command = await sandbox.commands.run("sleep 100", { background: true });
  await sandbox.setTimeout(1000);
  await assert.rejects(command.wait());
  await until(async () => !(await sandbox.isRunning()));
  await assert.rejects(sandbox.getInfo(), NotFoundError);
  assert.equal(await sandbox.kill(), false);
});

sandboxTest("what cannot be done is refused by name", async (sandbox) => {
  await assert.rejects(Sandbox.create({ apiKey: `e2b_${"1".repeat(40)}` }), AuthenticationError);
  await assert.rejects(Sandbox.create("absent"), /absent/);
  await assert.rejects(sandbox.getMetrics(), /metrics is not supported/);
  await assert.rejects(sandbox.commands.run("id", { user: "root" }), /root is not supported/);
  await assert.rejects(sandbox.runCode("1", { language: "java" }), /java is not supported/);
});
