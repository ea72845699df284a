// Draws /status once a second. Everything from it goes in as text, never as markup.
"use strict";

const HISTORY = 60;
const PARTITIONS_SHOWN = 24;
const SVG = "http://www.w3.org/2000/svg";

const byId = (id) => document.getElementById(id);
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const whole = (number) => (number ?? "–").toLocaleString("en");
const sum = (items, figure) => items.reduce((total, item) => total + (figure(item) ?? 0), 0);
const mebibytes = (bytes) => `${(bytes / 2 ** 20).toFixed(1)} MiB`;

function age(milliseconds) {
  const [size, unit] = [[86400e3, "d"], [3600e3, "h"], [60e3, "min"]].find(([size]) => milliseconds >= 2 * size) ?? [1e3, "s"];
  return `${(milliseconds / size).toFixed(1)} ${unit}`;
}

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.flat().filter((child) => child != null && child !== false));
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS(SVG, tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  made.append(...children);
  return made;
}

const counters = new Map();

/** Notes a counter's value, and gives its recent rates per second, oldest first. */
function rates(name, count, time) {
  const known = counters.get(name) ?? { count, time, rates: [] };
  if (time > known.time) known.rates.push((Math.max(0, count - known.count) * 1000) / (time - known.time));
  counters.set(name, { count, time, rates: known.rates.slice(-HISTORY) });
  return known.rates;
}

const perSecond = (history) => (history.length ? `${compact(history.at(-1))}/s` : "–");

function sparkline(history) {
  const top = Math.max(1, ...history);
  const points = history.map((rate, index) => `${(index * 100) / Math.max(1, history.length - 1)},${19 - (18 * rate) / top}`);
  return shape("svg", { class: "spark", viewBox: "0 0 100 20", preserveAspectRatio: "none" }, shape("polyline", { points: points.join(" ") }));
}

const flowRate = (history) => element("div", "spread", element("span", "large", perSecond(history)), sparkline(history));

function drawHeader(status) {
  const hasOutage = status.problems.some((problem) => problem.grave);
  document.title = `${status.name} · Weir`;
  byId("name").textContent = status.name;
  byId("about").textContent = `${status.delivery.replaceAll("_", " ")} · Weir ${status.version}`;
  setState(hasOutage ? "outage" : status.phase, hasOutage ? "bad" : status.ready ? "good" : "warn");
  byId("problems").replaceChildren(...status.problems.map((problem) => {
    const time = problem.since_ms == null ? "failed" : `has been failing for ${age(Math.max(0, status.at_ms - problem.since_ms))}`;
    return element("div", `card ${problem.grave ? "bad" : "warn"}`, element("strong", "", `${problem.subject} ${time}`), element("div", "", problem.cause));
  }));
}

function setState(text, mood) {
  Object.assign(byId("state"), { textContent: text, className: `pill ${mood}` });
}

function drawFigures(status) {
  const bytes = rates("bytes", status.source.bytes, status.at_ms);
  const figures = [
    ["Reading", bytes.length ? `${mebibytes(bytes.at(-1))}/s` : "–"],
    ["Lag", `${whole(sum(status.partitions, (partition) => partition.lag_records))} records`],
    ["Oldest undelivered", age(status.partitions.reduce((oldest, partition) => Math.max(oldest, partition.lag_ms), 0))],
    ["Dead letters", whole(sum(status.routes, (route) => route.dead_letters))],
    [`Memory, of ${mebibytes(status.memory_budget_bytes)}`, mebibytes(sum(status.cores, (core) => core.memory_bytes))],
  ];
  byId("figures").replaceChildren(...figures.map(([label, value]) => element("div", "card", element("div", "faint", label), element("div", "large", value))));
}

function drawLane(route, time) {
  const history = rates(`route ${route.name}`, route.delivered, time);
  const rules = element("div", route.error ? "card stuck" : "card",
    element("div", "spread", element("strong", "", route.name), element("span", "pill faint", route.tier)),
    element("pre", "", route.when ? `when ${route.when.trim()}` : "every record"),
    route.transform && element("pre", "faint", route.transform.trim()),
    element("div", "faint", `${whole(route.delivered)} delivered · ${whole(route.filtered)} filtered · `, element("span", route.bad ? "warn" : "", `${whole(route.bad)} bad`)),
    route.delivered > 0 && route.unmatched_statements.map((statement) => element("div", "warn", "never matched: ", element("code", "", statement))));
  const target = element("div", route.error ? "card stuck" : "card",
    element("strong", "", route.topic), element("div", "faint", `on ${route.cluster}`), flowRate(history));
  return { lane: element("div", "lane", rules, target), rules, target, isStuck: route.error != null, isMoving: history.at(-1) > 0 };
}

function wire(from, to, className) {
  const [frame, start, end] = [byId("flow"), from, to].map((box) => box.getBoundingClientRect());
  const [x1, y1] = [start.right - frame.left, start.top + start.height / 2 - frame.top];
  const [x2, y2] = [end.left - frame.left, end.top + end.height / 2 - frame.top];
  return shape("path", { class: className, d: `M${x1},${y1} C${(x1 + x2) / 2},${y1} ${(x1 + x2) / 2},${y2} ${x2},${y2}` });
}

function drawFlow(status) {
  const history = rates("source", status.source.records, status.at_ms);
  const source = element("div", "card",
    element("strong", "", status.source.topics.join(", ")),
    element("div", "faint", `on ${status.source.cluster} · ${status.partitions.length} partitions`),
    flowRate(history));
  const lanes = status.routes.map((route) => drawLane(route, status.at_ms));
  byId("source").replaceChildren(source);
  byId("routes").replaceChildren(...lanes.map(({ lane }) => lane));
  byId("wires").replaceChildren(...lanes.flatMap(({ rules, target, isStuck, isMoving }) => [
    wire(source, rules, history.at(-1) > 0 ? "moving" : ""),
    wire(rules, target, isStuck ? "stuck" : isMoving ? "moving" : ""),
  ]));
}

function drawTable(id, headings, rows) {
  const row = (tag, cells) => element("tr", "", cells.map((cell) => element(tag, "", String(cell))));
  byId(id).replaceChildren(row("th", headings), ...rows.map((cells) => row("td", cells)));
}

function drawTables(status) {
  const partitions = status.partitions.map((partition) => {
    const name = `${partition.topic}/${partition.partition}`;
    return { ...partition, name, rate: perSecond(rates(`partition ${name}`, partition.records, status.at_ms)) };
  });
  partitions.sort((left, right) => (right.lag_records ?? 0) - (left.lag_records ?? 0));
  drawTable("partitions", ["Partition", "CPU", "Records", "Safe offset", "Lag", "Age"], partitions.slice(0, PARTITIONS_SHOWN).map(
    (partition) => [partition.name, partition.cpu, partition.rate, whole(partition.safe), whole(partition.lag_records), age(partition.lag_ms)]));
  byId("cache-section").hidden = !status.caches.length;
  drawTable("caches", ["Cache", "Kind", "Hits", "Misses", "Puts", "Errors", "Entries in memory", "Memory"], status.caches.map(
    (cache) => [cache.name, cache.kind, ...[cache.hits, cache.misses, cache.puts, cache.errors, cache.entries].map(whole), mebibytes(cache.bytes)]));
  drawTable("cores", ["CPU", "Records", "Memory"], status.cores.map(
    (core) => [core.cpu, perSecond(rates(`core ${core.cpu}`, core.records, status.at_ms)), mebibytes(core.memory_bytes)]));
}

let planShown = "";

/** Only when it changes, so that its text can be selected. */
function drawPlan(plan) {
  if (planShown === JSON.stringify(plan)) return;
  planShown = JSON.stringify(plan);
  byId("plan").replaceChildren(...plan.map(([title, rows]) => element("div", "card", element("strong", "", title),
    element("dl", "", rows.flatMap(([label, text]) => [element("dt", "", label), element("dd", "", text)])))));
}

async function refresh() {
  try {
    const status = await (await fetch("status")).json();
    drawHeader(status);
    drawFigures(status);
    drawFlow(status);
    drawTables(status);
    drawPlan(status.plan);
  } catch (error) {
    setState("not answering", "bad");
    console.error(error);
  }
  setTimeout(refresh, 1000);
}

refresh();
