// Follows a link to a Vite server in a sandbox, edits a module, and sees the page change without a reload.
/* global document, window */
import assert from "node:assert/strict";

import { chromium } from "playwright-core";

const { link, api, key, chromium: executablePath } = JSON.parse(process.argv[2]);
// No other name resolves, so that the browser's own services reach nothing.
const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *.localhost", "--no-proxy-server"];
const browser = await chromium.launch({ executablePath, args });
const headers = { Authorization: `Bearer ${key}` };

const page = await browser.newPage();
assert.equal((await page.goto(new URL(link).origin)).status(), 403);
const connected = page.waitForEvent("console", (message) => message.text().includes("[vite] connected"));
await page.goto(link);
await page.getByText("first").waitFor();
await connected;
const visible = await page.evaluate(() => [window.location.href, document.cookie, document.referrer].join());
assert.ok(!visible.includes("sandfleet_pass"), visible);

await page.evaluate(() => (window.mark = "kept"));
const body = 'word.textContent = "second"; import.meta.hot.accept();';
assert.ok((await fetch(`${api}/files?path=main.js`, { method: "PUT", headers, body })).ok);
await page.getByText("second").waitFor();
assert.equal(await page.evaluate(() => window.mark), "kept");

// Even a browser that sends the key gets the page outside the API's origin.
const keyed = await browser.newPage({ extraHTTPHeaders: headers });
assert.ok((await keyed.goto(`${api}/ports/5173/`)).ok());
assert.equal(await keyed.evaluate(() => window.origin), "null");
await browser.close();
