import assert from "node:assert/strict";
import { CommandExitError, TimeoutError } from "e2b";
import { sandboxTest, until } from "./setup.mjs";

sandboxTest("a command has its variables, folder, output and code", async ({ commands }) => {
  const result = await commands.run("cat; echo $A $B $PWD $E2B_SANDBOX; echo é >&2", { envs: { B: "2" }, cwd: "/tmp" });
  assert.deepEqual([result.stdout, result.stderr], ["1 2 /tmp true\n", "é\n"]);
  await assert.rejects(commands.run("exit 3"), (error) => error instanceof CommandExitError && error.exitCode === 3);
  await assert.rejects(commands.run("sleep 100", { timeoutMs: 500 }), TimeoutError);
  await until(async () => (await commands.list()).length === 0);
}, { envs: { A: "1" } });

sandboxTest("one in the background is listed, joined, fed and killed", async ({ commands }) => {
  const first = await commands.run("cat", { background: true, stdin: true });
  await first.disconnect();
  const again = await commands.connect(first.pid);
  await commands.sendStdin(first.pid, "fed");
  await commands.closeStdin(first.pid);
  assert.equal((await again.wait()).stdout, "fed");

  const second = await commands.run("sleep 100", { background: true });
  assert.deepEqual((await commands.list()).map((each) => each.pid), [second.pid]);
  assert.deepEqual([await second.kill(), await commands.list(), await commands.kill(second.pid)], [true, [], false]);
  await assert.rejects(second.wait(), /signal: killed/);
});

sandboxTest("a terminal takes keys and a new size", async ({ pty }) => {
  let screen = "";
  const terminal = await pty.create({ cols: 80, rows: 24, onData: (bytes) => (screen += Buffer.from(bytes)) });
  // Before each prompt, readline reads the size and writes it back, which would undo a resize in between.
  await until(() => screen.includes("$ "));
  await pty.resize(terminal.pid, { cols: 100, rows: 30 });
  await pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  assert.equal((await terminal.wait()).exitCode, 0);
  assert.match(screen, /30 100\r\n/);
});
