import { test } from "node:test";
import * as interpreter from "@e2b/code-interpreter";
import * as plain from "e2b";

import { PORT, doTask, tokenOf } from "./task.mjs";

for (const [name, { Sandbox }] of Object.entries({ plain, interpreter })) {
  test(name, async () => {
    let sandbox = await Sandbox.create();
    await doTask({
      write: (path, text) => sandbox.files.write(path, text),
      run: async (script) => (await sandbox.commands.run(script)).stdout,
      host: () => sandbox.getHost(PORT),
      headers: tokenOf(sandbox),
      async pauseAndResume() {
        await sandbox.pause();
        sandbox = await Sandbox.connect(sandbox.sandboxId);
      },
    });
    await sandbox.kill();
  });
}
