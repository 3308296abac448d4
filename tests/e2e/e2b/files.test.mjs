import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { NotFoundError } from "e2b";
import { sandboxTest, until } from "./setup.mjs";

sandboxTest("every form of upload comes back the same", async ({ files }) => {
  const bytes = randomBytes(3 << 20);
  await files.write("plain", new Blob([bytes]));
  await files.write("zipped", new Blob([bytes]), { gzip: true });
  await files.write("streamed", new Blob([bytes]).stream());
  await files.write([{ path: "two/a é", data: new Blob([bytes]) }, { path: "two/empty", data: "" }]);
  for (const path of ["plain", "zipped", "streamed", "two/a é"]) {
    assert.ok(bytes.equals(await files.read(path, { format: "bytes" })), path);
  }
  assert.equal(await files.read("two/empty"), "");
});

sandboxTest("entries are made, listed, moved and removed", async ({ files, commands }) => {
  assert.deepEqual([await files.makeDir("a/b"), await files.makeDir("a/b")], [true, false]);
  await files.write("old", "123");
  await files.rename("old", "a/b/new");
  await commands.run("ln -s b/new a/link");
  const listed = await files.list("a", { depth: 2 });
  assert.deepEqual(listed.map((each) => each.name), ["b", "new", "link"]);
  assert.deepEqual([listed[0].type, listed[1].type], ["dir", "file"]);
  assert.deepEqual([listed[1].size, listed[1].permissions, listed[1].owner], [3, "-rw-r--r--", "user"]);
  assert.equal(listed[2].symlinkTarget, "/home/user/a/b/new");
  await files.remove("a");
  assert.equal(await files.exists("a"), false);
  await assert.rejects(files.read("a"), NotFoundError);
});

sandboxTest("a name that is not UTF-8 can be used as it is listed", async ({ files, commands }) => {
  await commands.run(String.raw`mkdir $'d\xff'; echo -n one > $'d\xff/caf\xe9'`);
  const [folder, file] = await files.list(".", { depth: 2 });
  assert.equal(await files.read(file.path), "one");
  const seen = [];
  const watch = await files.watchDir(folder.path, ({ name }) => seen.push(name));
  await files.write(file.path, "two");
  await until(() => seen.length > 0);
  await watch.stop();
  assert.equal(seen[0], file.name);
  await files.rename(file.path, file.name);
  await files.remove(folder.path);
  assert.equal((await commands.run(String.raw`ls | wc -l; cat $'caf\xe9'`)).stdout, "1\ntwo");
});

sandboxTest("a watch sees a file being overwritten", async ({ files }) => {
  await files.write("a/b/c", "old");
  const seen = new Set();
  const watch = await files.watchDir("a", ({ type, name }) => seen.add(`${type} ${name}`), { recursive: true });
  await files.write("a/b/c", "new");
  await until(() => seen.size > 0);
  await watch.stop();
  assert.deepEqual([...seen], ["write b/c"]);
  await assert.rejects(files.watchDir("absent", () => {}), NotFoundError);
});

sandboxTest("a signed URL opens one file, in one way, for a time", async (sandbox) => {
  const body = new FormData();
  body.append("file", new Blob(["signed"]), "any");
  assert.equal((await fetch(await sandbox.uploadUrl("a"), { method: "POST", body })).status, 200);
  const url = await sandbox.downloadUrl("a", { useSignatureExpiration: 60 });
  assert.equal(await (await fetch(url)).text(), "signed");
  assert.equal((await fetch(url.replace("path=a", "path=b"))).status, 401);
  assert.equal((await fetch(url, { method: "POST", body })).status, 401);
  assert.equal((await fetch(await sandbox.downloadUrl("a", { useSignatureExpiration: -60 }))).status, 401);
});
