import assert from "node:assert/strict";
import { TimeoutError } from "e2b";
import { sandboxTest } from "./setup.mjs";

sandboxTest("a cell has logs, results and errors", async (sandbox) => {
  const ran = await sandbox.runCode("print('é', 1)\ndisplay({'a': [1]})\n'text'");
  assert.deepEqual(ran.logs.stdout, ["é 1\n"]);
  assert.deepEqual([ran.results[0].json, ran.results[0].isMainResult, ran.text], [{ a: [1] }, false, "text"]);
  const { error, executionCount } = await sandbox.runCode("absent");
  assert.deepEqual([error.name, executionCount], ["NameError", 2]);
  const plotted = await sandbox.runCode("import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()");
  assert.deepEqual(plotted.results.map((each) => each.png.slice(0, 6)), ["iVBORw"]);
});

sandboxTest("variables last for one cell, in each language", async (sandbox) => {
  for (const [language, code] of [["python", "import os; os.environ['A']"], ["js", "process.env.A"]]) {
    assert.equal((await sandbox.runCode(code, { language, envs: { A: "cell" } })).text, "cell");
    assert.equal((await sandbox.runCode(code, { language })).text, "sandbox");
  }
}, { envs: { A: "sandbox" } });

sandboxTest("a context outlives a timeout, but not a restart", async (sandbox) => {
  const context = await sandbox.createCodeContext({ cwd: "/tmp" });
  await sandbox.runCode("import os, time", { context });
  await assert.rejects(sandbox.runCode("time.sleep(100)", { context, timeoutMs: 500 }), TimeoutError);
  assert.equal((await sandbox.runCode("os.getcwd()", { context })).text, "/tmp");
  await sandbox.restartCodeContext(context);
  assert.equal((await sandbox.runCode("os", { context })).error.name, "NameError");
  await sandbox.removeCodeContext(context);
  assert.deepEqual((await sandbox.listCodeContexts()).map((each) => each.language), ["python", "javascript"]);
});
