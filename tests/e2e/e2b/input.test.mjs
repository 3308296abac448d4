import assert from "node:assert/strict";
import { NotFoundError } from "e2b";
import { sandboxTest, until } from "./setup.mjs";

sandboxTest("streamed input arrives whole and in order, while its stream is open", async ({ commands }) => {
  let printed = "";
  const cat = await commands.run("cat", { background: true, stdin: true, onStdout: (data) => void (printed += data) });
  const input = commands.streamInput(cat.pid);
  await input.send("first\n");
  await until(() => printed === "first\n");
  const pieces = [...Array.from({ length: 200 }, (_, count) => `${count}é`), "x".repeat(1 << 20)];
  for (const piece of pieces) await input.send(piece);
  await input.close();
  await commands.closeStdin(cat.pid);
  assert.equal((await cat.wait()).stdout, `first\n${pieces.join("")}`);
});

sandboxTest("input is streamed to a terminal", async ({ pty }) => {
  let shown = "";
  const shell = await pty.create({ cols: 80, rows: 24, onData: (data) => void (shown += Buffer.from(data)) });
  const input = pty.streamInput(shell.pid);
  await input.send(new TextEncoder().encode("echo $((6 * 7))\n"));
  await until(() => shown.includes("42"));
  await input.close();
});

sandboxTest("input for a command that is not there is refused", async ({ commands }) => {
  await assert.rejects(commands.streamInput(99999).close(), NotFoundError);
});

sandboxTest("a link is told from what it leads to", async ({ files, commands }) => {
  await commands.run("mkdir d && cd d && touch file && ln -s file link && ln -s absent broken");
  assert.deepEqual((await files.list("d")).map((each) => [each.name, each.type]),
    [["broken", "symlink"], ["file", "file"], ["link", "symlink"]]);
});
