// test_daytona_sdk.py points the SDK at the stand-in. Without that it would call the public cloud.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { Daytona, DaytonaConflictError, DaytonaNotFoundError } from "@daytonaio/sdk";

const { DAYTONA_API_URL: apiUrl, DAYTONA_API_KEY: apiKey } = process.env;
assert.match(apiUrl ?? "", /^http:\/\/127\.0\.0\.1:/);
const settings = { apiUrl, apiKey, target: "us", useDeprecatedPolling: true };
const daytona = new Daytona(settings);

function sandboxTest(name, body, options = {}) {
  test(name, async () => {
    const sandbox = await daytona.create(options);
    try {
      await body(sandbox);
    } finally {
      await sandbox.delete();
    }
  });
}

const minutesLeft = (sandbox) => Math.round((Date.parse(sandbox.autoDestroyAt) - Date.now()) / 60000);

sandboxTest("a sandbox is found by id and by name, as it was asked for", async (made) => {
  for (const which of [made.id, "first"]) {
    const found = await daytona.get(which);
    assert.deepEqual([found.id, found.state, found.labels.team], [made.id, "started", "a b&c"]);
    assert.deepEqual([found.networkBlockAll, minutesLeft(found)], [true, 5]);
  }
  await assert.rejects(daytona.create({ name: "first" }), DaytonaConflictError);
}, { name: "first", snapshot: "small", labels: { team: "a b&c" }, ttlMinutes: 5, networkBlockAll: true });

sandboxTest("an image comes with a size", async (sandbox) => {
  assert.deepEqual([sandbox.cpu, sandbox.memory], [2, 4]);
  await assert.rejects(daytona.create({ snapshot: "small", resources: { cpu: 2 } }), { statusCode: 400 });
}, { image: "python:3.12-slim", resources: { cpu: 2, memory: 4 } });

test("a list is filtered by label, and comes in pages", async () => {
  const made = await Promise.all(["x", "x", "x", "y"].map((group) => daytona.create({ labels: { group } })));
  const listed = [];
  for await (const sandbox of daytona.list({ labels: { group: "x" }, limit: 2 })) listed.push(sandbox.id);
  assert.deepEqual(listed.sort(), made.slice(0, 3).map((sandbox) => sandbox.id).sort());
  await Promise.all(made.map((sandbox) => sandbox.delete()));
});

sandboxTest("a command gives its merged output and its exit code", async (sandbox) => {
  const done = await sandbox.process.executeCommand("echo $A $B; pwd >&2; exit 3", "/tmp", { B: "2" });
  assert.deepEqual([done.result, done.exitCode], ["1 2\n/tmp\n", 3]);
}, { envVars: { A: "1" } });

sandboxTest("a command ends at its timeout", async (sandbox) => {
  await assert.rejects(sandbox.process.executeCommand("sleep 60", undefined, undefined, 1), { statusCode: 408 });
});

sandboxTest("a command reads an uploaded file", async (sandbox) => {
  const content = randomBytes(1 << 20);
  await sandbox.fs.uploadFile(content, "/tmp/new/a b");
  const done = await sandbox.process.executeCommand("base64 '/tmp/new/a b'");
  assert.ok(Buffer.from(done.result, "base64").equals(content));
});

sandboxTest("the time to live is replaced, and can be turned off", async (sandbox) => {
  await sandbox.setTtl(2);
  assert.equal(minutesLeft(await daytona.get(sandbox.id)), 2);
  await sandbox.setTtl(0);
  assert.equal((await daytona.get(sandbox.id)).autoDestroyAt, undefined);
}, { ttlMinutes: 30 });

test("a deleted sandbox is not found", async () => {
  const sandbox = await daytona.create();
  await sandbox.delete(60, true);
  await assert.rejects(daytona.get(sandbox.id), DaytonaNotFoundError);
  await assert.rejects(sandbox.process.executeCommand("true"), DaytonaNotFoundError);
});

test("a wrong key is refused", async () => {
  await assert.rejects(new Daytona({ ...settings, apiKey: "wrong" }).create(), { statusCode: 401 });
});
