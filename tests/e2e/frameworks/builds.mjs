// The SDK's Template builder. test_builds.py runs this, with an image of BusyBox in its registry.
import assert from "node:assert/strict";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { BuildError, Sandbox, Template, waitForFile, waitForPort } from "e2b";

assert.match(process.env.E2B_API_URL ?? "", /^http:\/\/127\.0\.0\.1:/); // Otherwise it would call the public cloud.
const { IMAGE, CONTEXT, LOGIN } = process.env;
const [username, password] = LOGIN.split(":");

mkdirSync(`${CONTEXT}/site`);
writeFileSync(`${CONTEXT}/site/index.html`, "hello");
symlinkSync("index.html", `${CONTEXT}/site/link.html`);
for (const name of ["a.txt", "b.txt"]) writeFileSync(`${CONTEXT}/${name}`, name);

const output = async (sandbox, script) => (await sandbox.commands.run(script)).stdout;

test("from an image, with files, logs and a server", async () => {
  const template = Template({ fileContextPath: CONTEXT })
    .fromImage(IMAGE, { username, password })
    .copy("site/*", "site")
    .copy("*.txt", "/notes/", { user: "root", mode: 0o600 })
    .copy("a.txt", "renamed")
    .makeSymlink("renamed", "again")
    .setEnvs({ GREETING: "hi" })
    .runCmd("echo $GREETING from $(whoami)")
    .setWorkdir("site")
    .setStartCmd("sleep 0.2; httpd -f -p 8000", waitForPort(8000));
  const logs = [];
  assert.equal(await Template.exists("site"), false);
  const built = await Template.build(template, "site", { onBuildLogs: (entry) => logs.push(entry.message) });
  assert.ok(logs.includes("hi from user"), logs.join("\n"));
  assert.equal(await Template.exists("site"), true);

  const sandbox = await Sandbox.create(built.templateId);
  assert.equal(await output(sandbox, "wget -qO- http://127.0.0.1:8000/link.html; cat ../again"), "helloa.txt");
  assert.equal(await output(sandbox, "echo $GREETING $PWD; stat -c '%U %a' /notes/*"),
    "hi /home/user/site\nroot 600\nroot 600\n");
  assert.equal((await sandbox.getInfo()).templateId, "site");
  await sandbox.kill();
});

test("in the background, with a size and tags", async () => {
  const template = Template().fromTemplate("base").runCmd("touch made").setReadyCmd(waitForFile("made"));
  const built = await Template.buildInBackground(template, "sized:v1", { cpuCount: 2, memoryMB: 512 });
  let status;
  do ({ status } = await Template.getBuildStatus(built));
  while (status === "building" && (await new Promise((resolve) => setTimeout(resolve, 50, true))));
  assert.equal(status, "ready");
  await assert.rejects(Sandbox.create("sized"));

  assert.equal((await Template.assignTags("sized:v1", ["default", "stable"])).buildId, built.buildId);
  await assert.rejects(Template.assignTags("sized:v1", ":bad"));
  await Template.removeTags("sized", "v1");
  assert.deepEqual((await Template.getTags("sized")).map(({ tag }) => tag), ["default", "stable"]);
  const sandbox = await Sandbox.create("sized:stable");
  const { cpuCount, memoryMB } = await sandbox.getInfo();
  assert.deepEqual([cpuCount, memoryMB, await output(sandbox, "ls made")], [1, 512, "made\n"]);
  assert.equal((await output(await Sandbox.create("sized"), "ls made")), "made\n");

  await assert.rejects(Template.build(template, "huge", { memoryMB: 65536 }), /memory_mib.*at most 1024/);
});

test("a failure names its step", async () => {
  const template = Template().fromTemplate("base").runCmd("true").runCmd("exit 5");
  await assert.rejects(Template.build(template, "failing"),
    (error) => error instanceof BuildError && /step 2.*exit 5.*exited with 5/.test(error.message));
});

test("AWS keys are exchanged for a login", async () => {
  const from = (secretAccessKey) =>
    Template().fromAWSRegistry(IMAGE, { accessKeyId: "AKID", secretAccessKey, region: "eu-west-1" });
  await assert.rejects(Template.build(from("wrong"), "amazons"), /no login.*InvalidSignatureException/);
  await assert.rejects(Template.build(from('a"\nurl = "x'), "amazons"), /AWS key/);
  await Template.build(from("a/b+c"), "amazons");
});
