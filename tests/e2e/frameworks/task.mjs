// The task that every client does: write files, install a package, serve a page, fetch it, pause and resume.
import assert from "node:assert/strict";
import { get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

// test_frameworks.py points the SDKs at its daemon. Without that they would call the public cloud.
for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"]) {
  assert.match(process.env[name] ?? "", /^http:\/\/127\.0\.0\.1:/, name);
}

export const PORT = 8000;
const FILES = {
  "greeter/package.json": '{"name": "greeter", "version": "1.0.0"}',
  "greeter/index.js": 'module.exports = "hello";',
  "package.json": "{}",
  "serve.js": `let visits = 0;
    require("http").createServer((_, reply) => reply.end(require("greeter") + " " + ++visits)).listen(${PORT});`,
};

// Not every resolver knows the names below `localhost`, so the name goes only in the request.
function fetchPage(host, headers) {
  return new Promise((resolve, reject) => {
    const options = { host: "127.0.0.1", port: new URL(`http://${host}`).port, headers: { Host: host, ...headers } };
    get(options, (reply) => reply.toArray().then((parts) => resolve(reply.statusCode === 200 && parts.join("")), reject))
      .on("error", reject);
  });
}

// `client` has write(path, text), run(script), host() and pauseAndResume(), and `headers` if its port is private.
export async function doTask(client) {
  for (const [path, text] of Object.entries(FILES)) await client.write(path, text);
  await client.run("npm install --offline --no-audit --install-links ./greeter");
  assert.match(await client.run("setsid node serve.js > log 2>&1 < /dev/null & ls node_modules"), /greeter/);
  const host = await client.host();
  let page;
  for (let attempt = 0; attempt < 800 && !(page = await fetchPage(host, client.headers)); attempt++) await sleep(50);
  assert.equal(page, "hello 1");
  if (client.headers) assert.equal(await fetchPage(host), false);
  await client.pauseAndResume();
  assert.equal(await fetchPage(host, client.headers), "hello 2");
  assert.match(await client.run("cat greeter/index.js"), /hello/);
}

export const tokenOf = (sandbox) => ({ "E2B-Traffic-Access-Token": sandbox.trafficAccessToken });
