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
  await assert.rejects(Sandbox.create({ network: { allowOut: ["a.test"] } }), /a.test is not in the network/);
  await assert.rejects(sandbox.commands.run("id", { user: "absent" }), /no such user|absent is not supported/);
  await assert.rejects(sandbox.runCode("1", { language: "cobol" }), /cobol is not supported/);
});

test("after a key is revoked, another key of its tenant connects and carries on", async () => {
  const headers = { Authorization: `Bearer ${process.env.E2B_API_KEY}` };
  const keys = `${process.env.E2B_API_URL}/v1/keys`;
  const issue = async () => (await fetch(keys, { method: "POST", headers, body: '{"tenant": "acme"}' })).json();
  const [leaked, kept] = [await issue(), await issue()];
  const first = await Sandbox.create({ apiKey: leaked.key });
  await first.files.write("note", "kept");
  const url = await first.downloadUrl("note");
  assert.equal(await (await fetch(url)).text(), "kept");

  await fetch(`${keys}/${leaked.id}`, { method: "DELETE", headers });
  await assert.rejects(first.commands.run("true"), AuthenticationError);
  assert.equal((await fetch(url)).status, 401);
  const second = await Sandbox.connect(first.sandboxId, { apiKey: kept.key });
  assert.equal(await second.files.read("note"), "kept");

  await second.setTimeout(1);
  await until(async () => !(await second.isRunning()));
  await assert.rejects(second.commands.run("true"), /end_reason: expired/);
  await assert.rejects(second.files.read("note"), /end_reason: expired/);
});
