import { test } from "node:test";
import { E2BSandboxClient } from "@openai/agents-extensions/sandbox/e2b";

import { PORT, doTask } from "./task.mjs";

test("the OpenAI Agents SDK", async () => {
  // These two options are how this client serves a port, and pauses.
  const client = new E2BSandboxClient({ exposedPorts: [PORT], pauseOnExit: true });
  let session = await client.create();
  await doTask({
    write: (path, content) => session.materializeEntry({ path, entry: { type: "file", content } }),
    run: (cmd) => session.execCommand({ cmd }),
    async host() {
      const { host, port } = await session.resolveExposedPort(PORT);
      return `${host}:${port}`;
    },
    async pauseAndResume() {
      await session.close();
      session = await client.resume(session.state);
    },
  });
  await session.delete();
});
