import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox, Volume } from "e2b";

import "./setup.mjs";

function volumeTest(name, body) {
  test(name, { skip: process.getuid() !== 0 && "needs root" }, async () => {
    const volume = await Volume.create("notes");
    try {
      await body(volume);
    } finally {
      await Volume.destroy(volume.volumeId);
    }
  });
}

const notFound = { name: "VolumePathNotFoundError" };

volumeTest("a volume is listed, found again and destroyed", async (volume) => {
  assert.deepEqual(await Volume.list(), [{ volumeId: volume.volumeId, name: "notes" }]);
  assert.match(volume.domain, /^localhost:\d+$/, "a client without E2B_VOLUME_API_URL must not call the cloud");
  await assert.rejects(Volume.create("notes"), /already/);
  await volume.writeFile("/note", "kept");
  assert.equal(await (await Volume.connect(volume.volumeId)).readFile("note"), "kept");
  assert.deepEqual([await Volume.destroy(volume.volumeId), await Volume.destroy(volume.volumeId)], [true, false]);
  await assert.rejects(Volume.getInfo(volume.volumeId), { name: "VolumeNotFoundError" });
});

volumeTest("files are replaced, and parents made, only with force", async (volume) => {
  await assert.rejects(volume.writeFile("/a/b/file", "one"), notFound);
  await assert.rejects(volume.makeDir("/a/b"), notFound);
  assert.equal((await volume.makeDir("/a/b", { force: true })).type, "directory");
  await assert.rejects(volume.makeDir("/a/b"), /exists/);
  assert.equal((await volume.makeDir("/a/b", { force: true })).path, "/a/b");
  await volume.writeFile("/a/b/file", "one");
  await assert.rejects(volume.writeFile("/a/b/file", "two"), /exists/);
  await volume.writeFile("/a/b/file", "three", { force: true });
  assert.equal(await volume.readFile("/a/b/file"), "three");
  assert.deepEqual((await volume.list("/a", { depth: 2 })).map(({ path }) => path), ["/a/b", "/a/b/file"]);
  await volume.remove("/a");
  assert.deepEqual([await volume.exists("/a"), await volume.list("/")], [false, []]);
  for (const call of ["remove", "list", "readFile"]) await assert.rejects(volume[call]("/a"), notFound);
});

volumeTest("of several who create one file, one succeeds", async (volume) => {
  const results = await Promise.allSettled([..."abcdef"].map((letter) => volume.writeFile("/lock", letter)));
  assert.equal(results.filter(({ status }) => status === "fulfilled").length, 1);
  assert.equal(await volume.readFile("/lock"), "abcdef"[results.findIndex(({ status }) => status === "fulfilled")]);
});

volumeTest("empty and large files are streamed both ways", async (volume) => {
  for (const size of [0, 3 << 20]) {
    const bytes = Buffer.alloc(size, "seven b");
    assert.equal((await volume.writeFile(`/${size}`, new Blob([bytes]).stream())).size, size);
    const stream = await volume.readFile(`/${size}`, { format: "stream" });
    assert.ok(bytes.equals(Buffer.from(await new Response(stream).arrayBuffer())));
  }
});

volumeTest("a sandbox and the API see the same files, owners and modes", async (volume) => {
  const rights = ({ uid, gid, mode }) => [uid, gid, mode];
  assert.deepEqual(rights(await volume.writeFile("/own", "x", { uid: 0, gid: 7, mode: 0o600 })), [0, 7, 0o600]);
  assert.deepEqual(rights(await volume.makeDir("/folder", { uid: 5, mode: 0o700 })), [5, 1000, 0o700]);
  assert.deepEqual(rights(await volume.updateMetadata("/own", { mode: 0o640 })), [0, 7, 0o640]);
  await assert.rejects(volume.updateMetadata("/own", { uid: 65536 }), /uid/);
  await assert.rejects(volume.updateMetadata("/missing", {}), notFound);

  const sandbox = await Sandbox.create({ volumeMounts: { "/mnt/notes": volume } });
  try {
    assert.deepEqual((await sandbox.getInfo()).volumeMounts, [{ name: "notes", path: "/mnt/notes" }]);
    const { stdout } = await sandbox.commands.run("cd /mnt/notes; ln -s own link; stat -c '%u %g %a' own folder");
    assert.equal(stdout, "0 7 640\n5 1000 700\n");
    const link = await volume.getInfo("/link");
    assert.deepEqual([link.type, link.target, link.uid], ["symlink", "own", 1000]);
    assert.ok([link.atime, link.mtime, link.ctime].every((time) => Math.abs(time - Date.now()) < 3_600_000));
    await assert.rejects(Volume.destroy(volume.volumeId), /409.*mounted/);
  } finally {
    await sandbox.kill();
  }
});
