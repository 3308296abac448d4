import { test } from "node:test";
import { callLifecycle } from "@mastra/core/workspace";
import { E2BSandbox } from "@mastra/e2b";

import { PORT, doTask, tokenOf } from "./task.mjs";

test("Mastra", async () => {
  // With no template, Mastra builds one through E2B's API, which sandfleet refuses.
  const sandbox = new E2BSandbox({ template: "base" });
  await sandbox.start();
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
