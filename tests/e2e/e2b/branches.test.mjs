import assert from "node:assert/strict";
import { Sandbox } from "@e2b/code-interpreter";
import { Template } from "e2b";

import { sandboxTest, until } from "./setup.mjs";

sandboxTest("a snapshot is found by its id or its name, and deleted", async (sandbox) => {
  await sandbox.files.write("note", "first");
  const first = await sandbox.createSnapshot({ name: "prepared" });
  await sandbox.files.write("note", "second");
  const second = await sandbox.createSnapshot({ name: "prepared", mode: "filesystem" });
  assert.deepEqual(await Sandbox.listSnapshots({ name: "prepared:default" }).nextItems(), [second, first]);
  assert.ok(await Template.exists("prepared"));
  for (const [from, note] of [[first.snapshotId, "first"], ["prepared", "second"]]) {
    assert.equal(await (await Sandbox.create(from)).files.read("note"), note);
  }
  for (const each of [first, second]) assert.ok(await Sandbox.deleteSnapshot(each.snapshotId));
  assert.equal(await Sandbox.deleteSnapshot(first.snapshotId), false);
  assert.deepEqual([await Template.exists("prepared"), await Template.exists("base")], [false, true]);
  await assert.rejects(Sandbox.deleteSnapshot("base"), /operator's/);
});

sandboxTest("forks have the files, and tokens of their own", async (sandbox) => {
  await sandbox.files.write("note", "shared");
  const forks = await sandbox.fork({ count: 2 });
  assert.equal(new Set([sandbox, ...forks].map((each) => each.trafficAccessToken)).size, 3);
  for (const fork of forks) assert.equal(await fork.files.read("note"), "shared");
});

for (const [name, pause, resume] of [["a pause", { mode: "filesystem" }, {}], ["a resume", {}, { onResume: "reboot" }]]) {
  sandboxTest(`${name} without memory keeps only the files`, async (sandbox) => {
    await sandbox.runCode("kept = 1; open('note', 'w').write('kept')");
    assert.ok(await sandbox.pause(pause));
    assert.equal(await sandbox.isRunning(), false);
    const resumed = await Sandbox.connect(sandbox.sandboxId, resume);
    assert.equal(await resumed.files.read("note"), "kept");
    assert.equal((await resumed.runCode("kept")).error.name, "NameError");
  });
}

sandboxTest("a timeout can pause without memory", async (sandbox) => {
  await sandbox.commands.run("sleep 600", { background: true, timeoutMs: 0 });
  await sandbox.setTimeout(1000);
  await until(async () => (await sandbox.getInfo()).state === "paused");
  assert.deepEqual(await (await sandbox.connect()).commands.list(), []);
}, { lifecycle: { onTimeout: { action: "pause", mode: "filesystem" } } });

sandboxTest("metrics are what the sandbox uses", async (sandbox) => {
  await sandbox.runCode("held = b'x' * (100 << 20); open('file', 'wb').write(held[:20 << 20])");
  const [metric] = await sandbox.getMetrics();
  assert.ok(metric.memUsed > 100 << 20 && metric.memUsed < metric.memTotal && metric.cpuUsedPct > 0, metric);
  assert.ok(metric.diskUsed >= 20 << 20 && metric.diskUsed < metric.diskTotal, metric);
  assert.deepEqual(await sandbox.getMetrics({ end: new Date(1e12) }), []);
});

sandboxTest("files have metadata, and watches give entries", async (sandbox) => {
  const events = [];
  await sandbox.files.watchDir(".", (event) => events.push(event), { includeEntry: true });
  assert.deepEqual((await sandbox.files.write("a", "text", { metadata: { Team: "x y" } })).metadata, { team: "x y" });
  await until(() => events.some(({ entry }) => entry?.size === 4 && entry.metadata?.team === "x y"));
  await sandbox.files.rename("a", "b");
  assert.deepEqual((await sandbox.files.list(".")).find(({ name }) => name === "b").metadata, { team: "x y" });
  await sandbox.files.write("b", "plain");
  assert.equal((await sandbox.files.getInfo("b")).metadata, undefined);
  await assert.rejects(sandbox.files.write("b", "", { metadata: { big: "x".repeat(5000) } }), /4096/);
  assert.equal(await sandbox.files.read("b"), "plain");
});
