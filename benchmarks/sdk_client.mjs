// sdk_client.mjs first RUNS: prints the milliseconds of each create and first cell, through E2B's SDK.
// sdk_client.mjs hold COUNT: makes that many sandboxes, runs a cell in each, and leaves them.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Sandbox } from "@e2b/code-interpreter";

const WARM_UP_RUNS = 30; // Until Node has compiled the SDK, as in any client that has been up for a while.

async function firstCell() {
  const began = performance.now();
  const sandbox = await Sandbox.create();
  const { logs } = await sandbox.runCode("print(1)");
  const milliseconds = performance.now() - began;
  assert.deepEqual(logs.stdout, ["1\n"]);
  return { sandbox, milliseconds };
}

const [mode, count] = [process.argv[2], Number(process.argv[3])];
const times = [];
for (let run = mode === "first" ? -WARM_UP_RUNS : 0; run < count; run++) {
  const { sandbox, milliseconds } = await firstCell();
  if (run >= 0) times.push(milliseconds);
  if (mode === "first") await Promise.all([sandbox.kill(), sleep(50)]);
}
console.log(JSON.stringify(times));
