import assert from "node:assert/strict";
import { test } from "node:test";
import { e2b } from "@computesdk/e2b";

import { PORT, doTask, tokenOf } from "./task.mjs";

test("ComputeSDK", async () => {
  const compute = e2b({});
  let sandbox = await compute.sandbox.create();
  await doTask({
    write: (path, text) => sandbox.filesystem.writeFile(path, text),
    run: async (script) => (await sandbox.runCommand(script)).stdout,
    host: async () => new URL(await sandbox.getUrl({ port: PORT })).host,
    headers: tokenOf(sandbox.getInstance()),
    async pauseAndResume() {
      await sandbox.getInstance().pause();
      sandbox = await compute.sandbox.getById(sandbox.sandboxId);
    },
  });
  const snapshot = await compute.snapshot.create(sandbox.sandboxId);
  const copy = await compute.sandbox.create({ snapshotId: snapshot.id });
  assert.equal(await copy.filesystem.exists("node_modules/greeter"), true);
  for (const each of [sandbox, copy]) await each.destroy();
});
