// test_e2b.py points the SDKs at its daemon. Without that they would call the public cloud.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Sandbox } from "@e2b/code-interpreter";

for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"]) {
  assert.match(process.env[name] ?? "", /^http:\/\/127\.0\.0\.1:/, name);
}

export function sandboxTest(name, body, options = {}) {
  test(name, async () => {
    const sandbox = await Sandbox.create(options);
    try {
      await body(sandbox);
    } finally {
      await sandbox.kill();
    }
  });
}

export async function until(probe) {
  for (let attempt = 0; !(await probe()); attempt++) {
    assert.ok(attempt < 800, `gave up waiting for ${probe}`);
    await sleep(50);
  }
}
