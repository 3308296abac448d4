import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { Sandbox } from "e2b";

import { PORT, doTask, tokenOf } from "./task.mjs";

const program = fileURLToPath(new URL("node_modules/.bin/e2b", import.meta.url));
// Its check for updates, which asks a registry, runs only on a terminal.
const e2b = (words, input = "") => execFileSync(process.execPath, [program, ...words], { input, encoding: "utf8" });

test("E2B's command line", async () => {
  assert.match(e2b(["template", "list"]), /workspace/);
  const id = e2b(["sandbox", "create", "base", "--detach"]).match(/\bs[0-9a-z]{20,}/)[0];
  const sandbox = await Sandbox.connect(id);
  const run = (script, input) => e2b(["sandbox", "exec", id, "--", "bash", "-c", script], input);
  await doTask({
    write: (path, text) => run(`install -D /dev/stdin ${path}`, text),
    run,
    host: () => sandbox.getHost(PORT),
    headers: tokenOf(sandbox),
    pauseAndResume: () => ["pause", "resume"].map((verb) => e2b(["sandbox", verb, id])),
  });
  assert.ok(e2b(["sandbox", "list"]).includes(id));
  assert.match(e2b(["sandbox", "logs", id]), /npm install[^]*paused[^]*resumed/);
  assert.match(e2b(["sandbox", "metrics", id]), /CPU/);
  e2b(["sandbox", "kill", id]);
  assert.equal(await sandbox.isRunning(), false);
});
