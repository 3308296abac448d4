// Polls the API and draws its answers. Text reaches the page only as text nodes, or through a canvas.
/* global document, drawChart, window */
"use strict";

const POLL_MS = 2000;
const COSTS_EVERY_MS = 20_000; // Costs are polled less often, as each poll queries the ledger.
const storage = window.sessionStorage;
const byId = (id) => document.getElementById(id);

class KeyRefused extends Error {}

async function get(path) {
  const headers = { Authorization: `Bearer ${storage.getItem("key")}` };
  const reply = await fetch(path, { headers, signal: AbortSignal.timeout(20_000) });
  const body = await reply.json();
  if (reply.status === 401) throw new KeyRefused("That is not a key of this daemon.");
  if (reply.status === 403) throw new KeyRefused(`That key does not open the dashboard: ${body.detail}.`);
  if (!reply.ok) throw new Error(body.detail);
  return body;
}

const shown = (value, options) => (value === null ? "–" : value.toLocaleString("en-US", options));
const digits = (value) => (Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
const number = (value) => shown(value, digits(value));
const percent = (share) => shown(share, { style: "percent", maximumFractionDigits: 1 });
const usd = (value) => shown(value, { style: "currency", currency: "USD", ...(value > 0 && value < 1 ? digits(value) : {}) });
const milliseconds = (value) => (value === null ? "–" : `${number(value)} ms`);
const timeOfDay = (timestamp) => new Date(timestamp).toLocaleTimeString("en-GB");

function element(name, children, properties = {}) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

function gauge(value, max, text) {
  return element("span", [element("meter", [], { max: max || 1, value }), text]);
}

// A column is a title, a function from a row to its cell, and "number" if the cells are numbers.
function fillTable(id, columns, rows) {
  const line = (name, cellOf) =>
    element("tr", columns.map((column) => element(name, [cellOf(column)], { className: column[2] ?? "text" })));
  const head = element("thead", [line("th", ([title]) => title)]);
  const body = element("tbody", rows.map((row) => line("td", ([, cellOf]) => cellOf(row))));
  // Replacing an unchanged table would drop the user's selection, such as a run's id.
  const table = byId(id);
  if (table.textContent !== head.textContent + body.textContent) table.replaceChildren(head, body);
}

function showChart(id, chart) {
  drawChart(byId(id), { isBars: false, x: { title: "" }, categories: [], markers: [], ...chart });
}

function showFigures({ pools, activity, costs }) {
  const { runs, warm_runs: warm, p50_ms: p50, p99_ms: p99 } = activity.total;
  const figures = {
    [`Runs, last ${Math.ceil(activity.window_s / 60)} min`]: shown(runs),
    "Warm hits": percent(runs ? warm / runs : null),
    "Latency p50": milliseconds(p50),
    "Latency p99": milliseconds(p99),
    Waiting: shown(pools.queued),
    "Spent, last 24 h": usd(costs.total.total_usd),
    "Spent this month": usd(costs.forecast.spent_usd),
  };
  const pairs = Object.entries(figures).map(([name, value]) => [element("dt", [name]), element("dd", [value])]);
  byId("figures").replaceChildren(...pairs.map((pair) => element("div", pair)));
}

function showPools({ pools }) {
  fillTable("pools", [
    ["Template", (pool) => pool.template],
    ["Backend", (pool) => pool.backend],
    ["Ready of target", (pool) => gauge(pool.ready, pool.target, `${pool.ready} of ${pool.target}`)],
    ["Starting", (pool) => pool.starting, "number"],
    ["Busy", (pool) => pool.busy, "number"],
    ["Warm hits", (pool) => percent(pool.hit_rate), "number"],
    ["Start", (pool) => milliseconds(pool.start_ms), "number"],
    ["Why that target", (pool) => pool.why],
  ], pools.pools);
}

function showTraffic({ activity }) {
  const { steps, step_s: seconds } = activity;
  const minutesAgo = (index) => ((index + 1 - steps.length) * seconds) / 60;
  const line = (name, key) => ({ name, points: steps.map((step, index) => ({ x: minutesAgo(index), y: step[key] })) });
  showChart("latency", {
    x: { title: "Minutes from now" },
    y: { title: "ms", beginsAtZero: true },
    series: [line("p50", "p50_ms"), line("p99", "p99_ms")],
  });
  const bars = (name, countOf) => ({ name, points: steps.map((step) => ({ y: countOf(step) })) });
  showChart("hits", {
    isBars: true,
    y: { title: `Runs in ${seconds} s`, beginsAtZero: true, isCount: true },
    categories: steps.map((step) => timeOfDay(step.start)),
    series: [bars("Warm", (step) => step.warm_runs), bars("Cold", (step) => step.runs - step.warm_runs)],
  });
}

function showSpend({ costs, placement }) {
  const bars = (name, usdOf) => ({ name, points: costs.groups.map((group) => ({ y: usdOf(group) })) });
  showChart("spend", {
    isBars: true,
    y: { title: "", isUsd: true, beginsAtZero: true },
    categories: costs.groups.map((group) => group.hour.replace(/^.*T(\d\d).*$/, "$1:00")),
    series: [
      bars("Sandboxes", (group) => group.cost_usd),
      bars("Unused host, fees and the rest", (group) => group.total_usd - group.cost_usd),
    ],
  });
  const use = ({ cap_usd: cap, spent_usd: spent, reserved_usd: reserved }) =>
    cap === null ? "No cap" : gauge(spent + reserved, cap, usd(cap));
  fillTable("budgets", [
    ["Cloud budget", ([name]) => name],
    ["Spent", ([, budget]) => usd(budget.spent_usd), "number"],
    ["Reserved", ([, budget]) => usd(budget.reserved_usd), "number"],
    ["Cap", ([, budget]) => use(budget), "number"],
  ], [["Today", placement.budget.day], ["This month", placement.budget.month]]);
}

function verdict(load, placement) {
  if (load.runs_per_day === 0) return "There have been no runs to compare.";
  const provider = placement.model?.provider ?? load.provider;
  const from = load.break_even_runs_per_day === null ? "at no volume" : `from ${number(load.break_even_runs_per_day)} a day`;
  const now = placement.model
    ? `${percent(placement.local_share)} of the work that may leave goes to your own machines first (${placement.reason}).`
    : "No template may use a cloud.";
  return `With runs of ${number(load.mean_duration_s)} s, a host is cheaper than ${provider} ${from}. ${now}`;
}

function showLoad({ activity, placement }) {
  const load = placement.model ? placement : activity.load;
  showChart("load", {
    isBars: true,
    y: { title: "Runs a day", beginsAtZero: true, isCount: true },
    categories: ["Recent load", "Break-even"],
    series: [{ name: "Runs a day", points: [{ y: load.runs_per_day }, { y: load.break_even_runs_per_day }] }],
  });
  byId("verdict").textContent = verdict(load, placement);
}

function showRuns({ activity }) {
  fillTable("runs", [
    ["Ended", (run) => timeOfDay(run.finished_at)],
    ["Id", (run) => run.id],
    ["Tenant", (run) => run.tenant],
    ["Template", (run) => run.template],
    ["Status", (run) => run.status],
    ["Backend", (run) => run.backend],
    ["Placement", (run) => run.placement],
    ["Wait", (run) => `${run.warm ? "" : "cold, "}${milliseconds(run.wait_ms)}`, "number"],
    ["Run", (run) => milliseconds(run.run_ms), "number"],
    ["Cost", (run) => usd(run.cost_usd), "number"],
  ], activity.runs);
}

function showProblems(texts) {
  const list = byId("problems");
  if (list.textContent !== texts.join("")) list.replaceChildren(...texts.map((text) => element("li", [text])));
}

function problemsIn({ pools, readiness }) {
  const ofPools = pools.pools.filter((pool) => pool.error ?? pool.shortage);
  return [
    ...(readiness === "ready" ? [] : [`Not ready: ${readiness}`]),
    ...(pools.reload_error ? [`The last reload failed: ${pools.reload_error}`] : []),
    ...ofPools.map((pool) => `${pool.template} on ${pool.backend}: ${pool.error ?? pool.shortage}`),
  ];
}

function askForKey(problems) {
  storage.removeItem("key");
  document.querySelector("main").hidden = byId("sign-out").hidden = true;
  byId("sign-in").hidden = false;
  byId("state").textContent = "";
  byId("key").focus();
  showProblems(problems);
}

let costs = null;
let costsDue = 0;

async function read() {
  const [pools, activity, placement] = await Promise.all(["v1/pools", "v1/activity", "v1/placement"].map(get));
  const readiness = (await (await fetch("readyz")).text()).trim();
  if (Date.now() >= costsDue) {
    // Costs are refused while the ledger cannot be written, which is when the rest of the page is needed most.
    costs = await get("v1/costs?last=24h&group_by=hour").catch(() => costs);
    costsDue = Date.now() + COSTS_EVERY_MS;
  }
  const none = { total: { total_usd: null }, forecast: { spent_usd: null }, groups: [] };
  return { pools, activity, placement, readiness, costs: costs ?? none };
}

async function refresh() {
  const main = document.querySelector("main");
  try {
    const state = await read();
    if (!storage.getItem("key")) return;
    main.hidden = byId("sign-out").hidden = false;
    main.classList.remove("stale");
    byId("state").textContent = `${state.pools.daemon}, at ${timeOfDay(Date.now())}`;
    showProblems(problemsIn(state));
    for (const show of [showFigures, showPools, showTraffic, showSpend, showLoad, showRuns]) show(state);
  } catch (error) {
    if (error instanceof KeyRefused) return askForKey([error.message]);
    main.classList.add("stale");
    showProblems([`The daemon does not answer: ${error.message}`]);
  }
}

async function poll() {
  if (storage.getItem("key") && !document.hidden) await refresh();
  setTimeout(poll, POLL_MS);
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const key = byId("key").value.trim();
  event.target.reset();
  if (!/^[ -~]+$/.test(key)) return askForKey(["That is not a key."]);
  storage.setItem("key", key);
  event.target.hidden = true;
  return refresh();
});
byId("sign-out").addEventListener("click", () => askForKey([]));
if (!storage.getItem("key")) askForKey([]);
poll();
