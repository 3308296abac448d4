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

sandboxTest("a plot has its chart", async (sandbox) => {
  const { results } = await sandbox.runCode("import matplotlib.pyplot as plt\nplt.bar(['a'], [2])\nplt.show()");
  const { type, elements } = results[0].chart;
  assert.deepEqual([type, elements], ["bar", [{ label: "a", group: "Group 0", value: 2 }]]);
});

for (const [language, setup, print, printed, failing, error] of [
  ["bash", "kept=6", "echo $((kept * 7))", "42\n", "false", "ExitStatus"],
  ["ts", "const kept: number = 6", "console.log(kept * 7)", "42\n", "throw new RangeError()", "RangeError"],
  ["r", "kept <- 6", "print(kept * 7)", "[1] 42\n", "stop('no')", "simpleError"],
  ["java", "int kept = 6;", "System.out.println(kept * 7)", "42\n", "1 / 0", "java.lang.ArithmeticException"],
]) {
  sandboxTest(`${language} cells keep their state`, async (sandbox) => {
    const first = await sandbox.runCode(setup, { language });
    // Only CI is sure to have R and Java.
    if (first.error?.name === "unsupported" && process.env.CI !== "true") return;
    assert.equal(first.error, undefined);
    assert.equal((await sandbox.runCode(print, { language })).logs.stdout.join(""), printed);
    assert.equal((await sandbox.runCode(failing, { language })).error.name, error);
  });
}
