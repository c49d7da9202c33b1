// Asks for the status each second, judges it and shows it.
import { brief, bytes, chart, counted, flow, grid, html, span, whole } from "./view.js";

const place = (id) => document.getElementById(id);
// An address may hold a token, with which fetch refuses a relative one.
const ask = (path, millis) => fetch(new URL(path, location.origin + location.pathname), { signal: AbortSignal.timeout(millis) });
const noTable = { name: "", key: [], groups: [], checkpoints: [], levels: [], latest_dead_letters: [], instances: [], freshness_seconds: {} };
let status, table = noTable;

// show leaves a part alone unless it has changed, so that its text can be selected.
function show(id, ...nodes) {
  const fresh = html("div", {}, ...nodes);
  if (fresh.innerHTML !== place(id).innerHTML) place(id).replaceChildren(...fresh.childNodes);
}

// judge adds to a source what the page says of it. A record may wait for a checkpoint, and then for its commit.
function judge(source, index) {
  const recent = status.history.slice(-5), freshness = Math.max(0, ...status.tables.map((t) => t.freshness_seconds[source.name] ?? 0));
  const judged = {
    ...source, freshness, colour: `c${index % 8}`, tone: "",
    rate: recent.reduce((sum, sample) => sum + (sample.records_per_second[source.name] ?? 0), 0) / Math.max(1, recent.length),
    silence: source.newest_record ? (Date.parse(status.now) - Date.parse(source.newest_record)) / 1000 : 0,
  };
  if (source.trouble) return { ...judged, tone: "bad", word: "unreachable" };
  if (freshness > 2 * status.checkpoint_interval_seconds + 10) return { ...judged, tone: "warn", word: `${span(freshness)} behind` };
  return judged;
}

const finding = (tone, title, text) => html("p", { class: tone }, html("b", {}, title), text);

function verdict(sources) {
  const findings = sources.filter((s) => s.tone).map((s) => {
    const columns = status.tables.flatMap((t) => t.groups).filter((g) => g.sources.includes(s.name)).flatMap((g) => g.columns);
    const stale = `Stale: ${columns.slice(0, 8).join(", ")}${columns.length > 8 ? ", …" : "."}`;
    return finding(s.tone, `${s.name} is ${s.word}`, s.trouble ?? (s.lag ? `${counted(s.lag, "record")} unread. ${stale}` : stale));
  });
  if (status.stall) findings.unshift(finding("bad", "The job cannot commit", status.stall));
  if (status.state === "starting") findings.push(finding("warn", "Starting", "The job is recovering, or waits for its brokers or its buckets."));
  if (status.state === "spare") findings.push(finding("good", "A spare", "The group has no bucket for this instance. It takes over when another leaves."));
  if (findings.length === 0) findings.push(finding("good", "All streams are fresh", `The job commits every ${span(status.checkpoint_interval_seconds)}.`));
  for (const t of status.tables.filter((t) => t.dead_letters > 0)) {
    findings.push(finding("bad", counted(t.dead_letters, "dead letter"), `They were set aside in ${t.name}_dead_letters, and the job has gone on.`));
  }
  for (const g of status.tables.flatMap((t) => t.groups).filter((g) => g.unsequenced_events > 0)) {
    findings.push(finding("warn", `${counted(g.unsequenced_events, "event")} with a null ${g.name}`, "Their values for that sequence group were left out."));
  }
  return findings;
}

function figures(sources) {
  const total = (name) => sources.reduce((sum, s) => sum + s[name], 0);
  return [
    ["Records a second", brief(total("rate"))], ["Unread records", brief(total("lag"))],
    ["Freshness", span(Math.max(0, ...sources.map((s) => s.freshness))), sources.some((s) => s.tone === "warn") ? "warn" : ""],
    ["Rows", brief(table.rows ?? 0)], ["Compaction debt", bytes(table.compaction_debt_bytes ?? 0)],
    [`Memory, of ${bytes(status.memory_budget_bytes)}`, bytes(status.memory_bytes)],
  ].map(([title, text, tone]) => html("div", { class: tone ?? "" }, html("small", {}, title), html("b", {}, text)));
}

function showLists() {
  const largest = Math.max(...table.levels.map((l) => l.bytes));
  const bar = (level) => {
    const node = html("div", { class: "bar" });
    node.style.width = `${Math.round((100 * level.bytes) / largest)}%`;
    return node;
  };
  show("checkpoints", grid([["Snapshot"], ["At"], ["Events", "number"], ["Took", "number"]],
    table.checkpoints.slice(0, 8).map((c) => [String(c.snapshot), new Date(c.time).toLocaleTimeString("en-GB"), whole(c.events), span(c.seconds)]), "None yet."));
  show("levels", grid([["Level", "short"], [""], ["Files", "number"], ["Size", "number"]],
    table.levels.map((l) => [String(l.level), bar(l), whole(l.files), bytes(l.bytes)]), "None yet."));
  show("letters", grid([["Record", "short"], ["Stage", "short"], ["Reason"], ["Value"]],
    table.latest_dead_letters.map((l) => [l.record, l.stage, l.reason, html("code", {}, l.value)]), ""));
  show("instances", grid([["Instance"], ["Buckets"], ["Records behind the furthest", "number"]],
    table.instances.map((i) => [i.name + (i.self ? " (this one)" : ""), i.buckets.join(", "), whole(i.behind)]), ""));
  place("letters").parentNode.hidden = table.latest_dead_letters.length === 0;
  place("instances").parentNode.hidden = table.instances.length === 0;
}

function render() {
  table = status.tables.find((t) => t.name === table.name) ?? status.tables[0] ?? noTable;
  const all = status.sources.map(judge), sources = all.filter((s) => s.name in table.freshness_seconds || table === noTable);
  document.title = `${all.some((s) => s.tone) ? "⚠ " : ""}${table.name} · merger`;
  show("about", [status.group && `group ${status.group}`, `up ${span((Date.parse(status.now) - Date.parse(status.started)) / 1000)}`, status.version].filter(Boolean).join(" · "));
  show("tables", status.tables.map((t) => html("button", { "aria-current": t === table }, t.name)));
  show("key", table.key.map((name) => html("input", { placeholder: name, "aria-label": name, autocomplete: "off" })));
  place("lookup").parentNode.hidden = table.key.length === 0;
  show("verdict", verdict(all));
  show("figures", figures(sources));
  flow(place("flow"), sources, table.groups);
  chart(place("throughput"), status.history, sources, "records_per_second", brief);
  chart(place("freshness"), status.history, sources, "freshness_seconds", span);
  showLists();
}

async function poll() {
  try {
    const reply = await ask("v1/status", 5000);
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

// cells splits a row into its columns, each as the JSON that was sent. JSON.parse would round large integers.
function cells(text) {
  const members = [[]];
  let depth = 0;
  for (const [token] of text.trim().slice(1, -1).matchAll(/"(?:[^"\\]|\\.)*"|[^"]/g)) {
    depth += "{[".includes(token) - "}]".includes(token);
    if (depth === 0 && token === ",") members.push([]);
    else members.at(-1).push(token);
  }
  return members.map(([name, , ...json]) => [JSON.parse(name), json.join("")]);
}

place("tables").addEventListener("click", (event) => {
  table = status.tables.find((t) => t.name === event.target.textContent) ?? table;
  show("row");
  render();
});

place("lookup").addEventListener("submit", async (event) => {
  event.preventDefault();
  const key = [...place("key").children].map((input) => encodeURIComponent(input.value)).join("/");
  try {
    const reply = await ask(`v1/tables/${encodeURIComponent(table.name)}/rows/${key}`, 30000), text = await reply.text();
    if (!reply.ok) throw new Error(JSON.parse(text).error);
    show("row", grid([["Column"], ["Value"]], cells(text).map(([name, json]) => [name, html("code", {}, json)])));
  } catch (error) {
    show("row", html("p", { class: "quiet" }, error.message));
  }
});

poll();
