// Uses the dashboard as an operator does, and fails on the first thing that is amiss.
/* global Chart, document */
import assert from "node:assert/strict";

import { chromium } from "playwright-core";

const { url, key, runKey, screenshot, chromium: executablePath } = JSON.parse(process.argv[2]);
// No name resolves, so that the browser's own services reach nothing.
const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"];
const browser = await chromium.launch({ executablePath, args });
const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
const asked = [];
const faults = [];
page.on("request", (request) => asked.push(request.url()));
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (message) => /Content.Security.Policy/.test(message.text()) && faults.push(message.text()));

async function signIn(withKey) {
  await page.getByLabel("The admin key").fill(withKey);
  await page.keyboard.press("Enter");
}

async function run() {
  const body = JSON.stringify({ template: "python", code: "print(1)" });
  const reply = await fetch(`${url}/v1/runs`, { method: "POST", body, headers: { Authorization: `Bearer ${runKey}` } });
  return (await reply.json()).id;
}

const sumOf = (id) =>
  page.evaluate((canvas) => {
    const values = Chart.getChart(canvas).data.datasets.flatMap((set) => set.data.map((point) => point?.y ?? point));
    return values.filter(Number.isFinite).reduce((sum, value) => sum + value, 0);
  }, id);

await page.goto(url);
await signIn("wrong");
await page.getByText("not a key of this daemon").waitFor();
await signIn(runKey);
await page.getByText("does not open the dashboard").waitFor();
assert.equal(await page.locator("main").isVisible(), false);

await signIn(key);
await page.locator("#pools").getByText(/^\d+ of \d+$/).first().waitFor();
await page.locator("#problems").getByText("<img src=x>").waitFor();
assert.match(await page.locator("#budgets").innerText(), /Today.*\$5\.00/s);

await run();
const latest = page.locator("#runs tbody tr", { hasText: await run() });
assert.match(await latest.innerText(), /acme\s+python\s+ok\s+local\s+committed_host/);
await page.getByText(/a host is cheaper than e2b/).waitFor();
await page.locator("#figures div", { hasText: /^Runs, .* min2$/ }).waitFor();
assert.equal(await sumOf("hits"), 2);
for (const id of ["latency", "spend", "load"]) assert.ok((await sumOf(id)) > 0, id);
const ticks = await page.evaluate(() => Chart.getChart("latency").scales.x.ticks.map((tick) => tick.value));
assert.ok(ticks.length >= 3 && ticks.every((tick) => Number.isInteger(Number((tick * 1000).toFixed(6)))), `${ticks}`);
await page.screenshot({ path: screenshot, fullPage: true });

await page.setViewportSize({ width: 390, height: 800 });
await page.reload();
await latest.waitFor();
assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= 390), "it is wider than a phone");

await page.route("**/v1/**", (route) => route.abort());
await page.getByText("The daemon does not answer").waitFor();
await page.getByRole("button", { name: "Forget the key" }).click();
assert.equal(await page.evaluate(() => sessionStorage.length), 0);

assert.deepEqual(asked.filter((each) => !each.startsWith(url) || each.includes(key)), []);
assert.deepEqual(faults, []);
await browser.close();
