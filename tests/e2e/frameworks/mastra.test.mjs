import assert from "node:assert/strict";
import { test } from "node:test";
import { callLifecycle } from "@mastra/core/workspace";
import { E2BSandbox } from "@mastra/e2b";

import { PORT, doTask, tokenOf } from "./task.mjs";

test("Mastra", async () => {
  const sandbox = new E2BSandbox(); // It first builds a template, in which apt installs s3fs and fuse.
  await sandbox.start();
  assert.equal((await sandbox.executeCommand("s3fs")).stdout, "s3fs is installed\n");
  await doTask({
    write: (path, text) => sandbox.e2b.files.write(path, text),
    run: async (script) => (await sandbox.executeCommand("bash", ["-c", script])).stdout,
    host: () => sandbox.e2b.getHost(PORT),
    headers: tokenOf(sandbox.e2b),
    async pauseAndResume() {
      await callLifecycle(sandbox, "stop"); // As a Workspace does, so that the sandbox knows that it has stopped.
      await sandbox.start();
    },
  });
  await sandbox.destroy();
});
