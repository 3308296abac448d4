// E2B's egressProxy, dnsServers and httpsPorts. test_own_route.py runs this beside its proxies and servers.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ALL_TRAFFIC, Sandbox } from "e2b";

const login = JSON.parse(process.env.LOGIN);
const output = async (sandbox, script) => (await sandbox.commands.run(script)).stdout;
const greeting = (sandbox, host, port) => output(sandbox, `head -1 < /dev/tcp/${host}/${port} || echo refused`);

test("egressProxy and dnsServers are set, shown, replaced and cleared", async () => {
  const lists = { allowOut: ["db.test"], denyOut: [ALL_TRAFFIC] };
  const sandbox = await Sandbox.create({ network: { ...lists, egressProxy: login, dnsServers: ["93.184.216.53"] } });
  let { network } = await sandbox.getInfo();
  assert.deepEqual(network.egressProxy, { address: login.address, username: login.username });
  assert.deepEqual(network.dnsServers, ["93.184.216.53"]);
  assert.equal(await greeting(sandbox, "db.test", 22), "proxied\n");
  assert.equal(await greeting(sandbox, "93.184.216.53", 53), "proxied\n");

  const address = process.env.TLS_PROXY;
  const tls = { serverName: "proxy.test", caCert: process.env.AUTHORITY };
  await sandbox.updateNetwork({ ...lists, egressProxy: { address, tls }, dnsServers: [] });
  ({ network } = await sandbox.getInfo());
  assert.deepEqual([network.egressProxy, network.dnsServers], [{ address, tls: { serverName: "proxy.test" } }, []]);
  assert.equal(await greeting(sandbox, "db.test", 22), "scripted\n");
  assert.equal(await greeting(sandbox, "93.184.216.53", 53), "refused\n");

  await sandbox.updateNetwork(lists);
  ({ network } = await sandbox.getInfo());
  assert.deepEqual([network.egressProxy, network.dnsServers], [undefined, undefined]);
  assert.equal(await greeting(sandbox, "db.test", 22), "direct\n");
  await assert.rejects(sandbox.updateNetwork({ egressProxy: { address: "10.0.0.1:1080" } }), /10.0.0.1:1080/);
});

test("a server on one of httpsPorts is reached over TLS", async () => {
  await assert.rejects(Sandbox.create({ network: { httpsPorts: [49983] } }), /httpsPorts/);
  const sandbox = await Sandbox.create({ network: { httpsPorts: [3000] } });
  assert.deepEqual((await sandbox.getInfo()).network.httpsPorts, [3000]);
  await sandbox.files.write("server.js", `
    const pem = ${JSON.stringify(process.env.SERVER_PEM)};
    require("https").createServer({ key: pem, cert: pem }, (_, reply) => reply.end("over TLS")).listen(3000);`);
  await sandbox.commands.run("node server.js", { background: true });
  await sandbox.commands.run("until curl -sk https://localhost:3000; do sleep 0.05; done");
  const reply = await fetch(process.env.E2B_SANDBOX_URL, {
    headers: {
      "E2b-Sandbox-Id": sandbox.sandboxId,
      "E2b-Sandbox-Port": "3000",
      "E2B-Traffic-Access-Token": sandbox.trafficAccessToken,
    },
  });
  assert.equal(await reply.text(), "over TLS");
});
