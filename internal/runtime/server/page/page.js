// The status page. It fetches /v1/status once a second, works out whether the job is healthy, and shows the result.
// It also lets the user look up a row by its key.
import { formatBytes, formatCompact, formatCount, formatDuration, formatInteger } from "./format.js";
import { drawChart, drawFlow, grid, html } from "./view.js";

// noTable stands in for the selected table while the job reports no tables.
const noTable = {
  name: "",
  key: [],
  groups: [],
  checkpoints: [],
  levels: [],
  latest_dead_letters: [],
  instances: [],
  freshness_seconds: {},
};

// status is the latest answer from /v1/status.
let status;
// table is the selected element of status.tables.
let table = noTable;

const byID = (id) => document.getElementById(id);

const secondsSince = (time) => (Date.parse(status.now) - Date.parse(time)) / 1000;

// request fetches a path relative to the page. The page's own URL may hold the token as a password, and fetch rejects
// a URL with credentials, so the base URL is rebuilt without them.
function request(path, timeoutMillis) {
  const url = new URL(path, location.origin + location.pathname);
  return fetch(url, { signal: AbortSignal.timeout(timeoutMillis) });
}

// show replaces the children of the element with the given id, but only if they have changed. Replacing them every
// second would clear the text that the user has selected or typed.
function show(id, ...children) {
  const fresh = html("div", {}, ...children);
  if (fresh.innerHTML !== byID(id).innerHTML) byID(id).replaceChildren(...fresh.childNodes);
}

// assessSource returns a source of the status with these fields added:
//   freshness      the age in seconds of its oldest record that is not readable in every table yet
//   rate           its records per second, averaged over the last five samples
//   lastRecordAge  the age in seconds of the last record that was read
//   colour         the CSS class of its colour
//   severity       the CSS class "bad" or "warn" if it has a problem, and otherwise ""
//   problem        a few words on that problem
function assessSource(source, index) {
  const recentRates = status.history.slice(-5).map((sample) => sample.records_per_second[source.name] ?? 0);
  const freshness = Math.max(0, ...status.tables.map((t) => t.freshness_seconds[source.name] ?? 0));
  const assessed = {
    ...source,
    freshness,
    rate: recentRates.reduce((sum, rate) => sum + rate, 0) / Math.max(1, recentRates.length),
    lastRecordAge: source.newest_record ? secondsSince(source.newest_record) : 0,
    colour: `c${index % 8}`,
    severity: "",
  };
  // In a healthy job, a record waits up to one interval for its checkpoint, and then for that checkpoint's commit.
  const freshnessMax = 2 * status.checkpoint_interval_seconds + 10;
  if (source.trouble) return { ...assessed, severity: "bad", problem: "unreachable" };
  if (freshness > freshnessMax) {
    return { ...assessed, severity: "warn", problem: `${formatDuration(freshness)} behind` };
  }
  return assessed;
}

// finding creates one line of the summary at the top of the page. severity is "good", "warn" or "bad".
const finding = (severity, title, text) => html("p", { class: severity }, html("b", {}, title), text);

const allGroups = () => status.tables.flatMap((t) => t.groups);

// sourceFinding describes a source's problem: why its brokers are unreachable, or else which columns are stale.
function sourceFinding(source) {
  const columnsShownMax = 8;
  const columns = allGroups().filter((g) => g.sources.includes(source.name)).flatMap((g) => g.columns);
  const ending = columns.length > columnsShownMax ? ", …" : ".";
  const stale = `Stale: ${columns.slice(0, columnsShownMax).join(", ")}${ending}`;
  const unread = source.lag ? `${formatCount(source.lag, "record")} unread. ` : "";
  return finding(source.severity, `${source.name} is ${source.problem}`, source.trouble ?? unread + stale);
}

// summary returns the findings on the job's health, followed by those on its data.
function summary(sources) {
  const findings = [];
  if (status.stall) findings.push(finding("bad", "The job cannot commit", status.stall));
  findings.push(...sources.filter((source) => source.severity).map(sourceFinding));
  if (status.state === "starting") {
    findings.push(finding("warn", "Starting", "The job is recovering, or waits for its brokers or its buckets."));
  }
  if (status.state === "spare") {
    const text = "The group has no bucket for this instance. It takes over when another leaves.";
    findings.push(finding("good", "A spare", text));
  }
  if (findings.length === 0) {
    const text = `The job commits every ${formatDuration(status.checkpoint_interval_seconds)}.`;
    findings.push(finding("good", "All streams are fresh", text));
  }
  for (const { name, dead_letters } of status.tables.filter((t) => t.dead_letters > 0)) {
    const text = `They were set aside in ${name}_dead_letters, and the job has gone on.`;
    findings.push(finding("bad", formatCount(dead_letters, "dead letter"), text));
  }
  for (const group of allGroups().filter((g) => g.unsequenced_events > 0)) {
    const title = `${formatCount(group.unsequenced_events, "event")} with a null ${group.name}`;
    findings.push(finding("warn", title, "Their values for that sequence group were left out."));
  }
  return findings;
}

// keyFigures returns the row of large numbers for the selected table and its sources.
function keyFigures(sources) {
  const figure = (title, text, severity = "") =>
    html("div", { class: severity }, html("small", {}, title), html("b", {}, text));
  const total = (field) => sources.reduce((sum, source) => sum + source[field], 0);
  const freshness = Math.max(0, ...sources.map((source) => source.freshness));
  const isBehind = sources.some((source) => source.severity === "warn");
  return [
    figure("Records a second", formatCompact(total("rate"))),
    figure("Unread records", formatCompact(total("lag"))),
    figure("Freshness", formatDuration(freshness), isBehind ? "warn" : ""),
    figure("Rows", formatCompact(table.rows ?? 0)),
    figure("Compaction debt", formatBytes(table.compaction_debt_bytes ?? 0)),
    figure(`Memory, of ${formatBytes(status.memory_budget_bytes)}`, formatBytes(status.memory_bytes)),
  ];
}

function showCheckpoints() {
  const rows = table.checkpoints.slice(0, 8).map((checkpoint) => [
    String(checkpoint.snapshot),
    new Date(checkpoint.time).toLocaleTimeString("en-GB"),
    formatInteger(checkpoint.events),
    formatDuration(checkpoint.seconds),
  ]);
  show("checkpoints", grid([["Snapshot"], ["At"], ["Events", "number"], ["Took", "number"]], rows, "None yet."));
}

// showLevels lists the levels of the table's LSM tree, each with a bar that shows its size.
function showLevels() {
  const largest = Math.max(...table.levels.map((level) => level.bytes));
  const rows = table.levels.map((level) => {
    const bar = html("div", { class: "bar" });
    bar.style.width = `${Math.round((100 * level.bytes) / largest)}%`;
    return [String(level.level), bar, formatInteger(level.files), formatBytes(level.bytes)];
  });
  show("levels", grid([["Level", "short"], [""], ["Files", "number"], ["Size", "number"]], rows, "None yet."));
}

function showDeadLetters() {
  const rows = table.latest_dead_letters.map(({ record, stage, reason, value }) =>
    [record, stage, reason, html("code", {}, value)]);
  show("letters", grid([["Record", "short"], ["Stage", "short"], ["Reason"], ["Value"]], rows, ""));
  byID("letters").parentNode.hidden = rows.length === 0;
}

function showInstances() {
  const rows = table.instances.map((instance) => [
    instance.name + (instance.self ? " (this one)" : ""),
    instance.buckets.join(", "),
    formatInteger(instance.behind),
  ]);
  show("instances", grid([["Instance"], ["Buckets"], ["Records behind the furthest", "number"]], rows, ""));
  byID("instances").parentNode.hidden = rows.length === 0;
}

// render updates the whole page from status.
function render() {
  table = status.tables.find((t) => t.name === table.name) ?? status.tables[0] ?? noTable;
  const allSources = status.sources.map(assessSource);
  const tableSources = allSources.filter((source) => source.name in table.freshness_seconds || table === noTable);
  const warningSign = allSources.some((source) => source.severity) ? "⚠ " : "";
  document.title = `${warningSign}${table.name} · merger`;

  const uptime = `up ${formatDuration(secondsSince(status.started))}`;
  show("about", [status.group && `group ${status.group}`, uptime, status.version].filter(Boolean).join(" · "));
  show("tables", status.tables.map((t) => html("button", { "aria-current": t === table }, t.name)));
  show("key", table.key.map((name) => html("input", { placeholder: name, "aria-label": name, autocomplete: "off" })));
  byID("lookup").parentNode.hidden = table.key.length === 0;
  show("verdict", summary(allSources));
  show("figures", keyFigures(tableSources));
  drawFlow(byID("flow"), tableSources, table.groups);
  drawChart(byID("throughput"), status.history, tableSources, "records_per_second", formatCompact);
  drawChart(byID("freshness"), status.history, tableSources, "freshness_seconds", formatDuration);
  showCheckpoints();
  showLevels();
  showDeadLetters();
  showInstances();
}

// poll fetches and shows the status, and schedules itself again. After a failure, the old figures stay on the page.
async function poll() {
  try {
    const reply = await request("v1/status", 5000);
    if (!reply.ok) throw new Error(`It answers with the status ${reply.status}.`);
    status = await reply.json();
    render();
    document.body.classList.remove("lost");
  } catch (error) {
    document.body.classList.add("lost");
    show("verdict", finding("bad", "The job does not answer", `What is shown is from before. ${error.message}`));
  }
  setTimeout(poll, 1000);
}

// splitRow splits a row, given as a compact JSON object, into pairs of a column's name and the JSON text of its value.
// It avoids JSON.parse for the values, because that would round large integers.
function splitRow(text) {
  // A token is a whole string, or any other single character.
  const tokens = text.trim().slice(1, -1).matchAll(/"(?:[^"\\]|\\.)*"|[^"]/g);
  const members = [[]];
  let depth = 0;
  for (const [token] of tokens) {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (depth === 0 && token === ",") members.push([]);
    else members.at(-1).push(token);
  }
  // A member's tokens are its name, a colon, and the tokens of its value.
  return members.map(([name, , ...value]) => [JSON.parse(name), value.join("")]);
}

function selectTable(event) {
  table = status.tables.find((t) => t.name === event.target.textContent) ?? table;
  show("row"); // This clears the row that was looked up in the previous table.
  render();
}

async function lookUpRow(event) {
  event.preventDefault();
  const key = [...byID("key").children].map((input) => encodeURIComponent(input.value)).join("/");
  try {
    const reply = await request(`v1/tables/${encodeURIComponent(table.name)}/rows/${key}`, 30000);
    const text = await reply.text();
    if (!reply.ok) throw new Error(JSON.parse(text).error);
    const rows = splitRow(text).map(([name, json]) => [name, html("code", {}, json)]);
    show("row", grid([["Column"], ["Value"]], rows));
  } catch (error) {
    show("row", html("p", { class: "quiet" }, error.message));
  }
}

byID("tables").addEventListener("click", selectTable);
byID("lookup").addEventListener("submit", lookUpRow);
poll();
