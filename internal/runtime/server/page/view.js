// The page's parts. Text only ever enters the page as text nodes.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat());
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const whole = (n) => Math.round(n).toLocaleString("en");
export const brief = (n) => n.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
export const counted = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;

export function span(seconds) {
  for (const [unit, size] of [["d", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * size) return `${Math.round(seconds / size)} ${unit}`;
  }
  return seconds > 0 && seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${+seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
}

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  const size = n / 1024 ** power;
  return `${+size.toFixed(size < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// grid takes its columns as [title, class].
export function grid(columns, rows, empty) {
  if (rows.length === 0) return html("p", { class: "quiet" }, empty);
  const line = (tag, cells) => html("tr", {}, cells.map((cell, i) => html(tag, { class: columns[i][1] ?? "" }, cell)));
  return html("table", {}, line("th", columns.map(([title]) => title)), rows.map((row) => line("td", row)));
}

// chart draws a line for each source, from samples that end now.
export function chart(place, history, sources, figure, spell) {
  const width = place.clientWidth, left = 52, top = 8, bottom = 130;
  const end = Date.parse(history.at(-1)?.time ?? 0);
  const seconds = [60, 120, 300].find((s) => s * 1000 >= end - Date.parse(history[0]?.time ?? 0)) ?? 300;
  const highest = Math.max(1, ...history.flatMap((sample) => Object.values(sample[figure])));
  const unit = spell === span ? [86400, 3600, 60].find((size) => highest >= 2 * size) ?? 1 : 1;
  const decade = unit * 10 ** Math.floor(Math.log10(highest / unit));
  const ceiling = decade * [1, 2, 4, 6, 8, 10].find((step) => step * decade >= highest);
  const x = (time) => Math.max(left, width - ((end - Date.parse(time)) / 1000 / seconds) * (width - left));
  const y = (value) => bottom - (value / ceiling) * (bottom - top);
  place.replaceChildren(
    svg("svg", { role: "img", "aria-label": figure.replaceAll("_", " ") },
      [0, ceiling / 2, ceiling].flatMap((value) => [
        svg("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
        svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, spell(value)),
      ]),
      svg("text", { x: left, y: bottom + 15 }, `${seconds / 60} min ago`),
      svg("text", { x: width, y: bottom + 15, "text-anchor": "end" }, "now"),
      sources.map((s) => svg("polyline", { class: s.colour, points: history.map((sample) => `${x(sample.time)},${y(sample[figure][s.name] ?? 0)}`).join(" ") }))),
    html("p", { class: "quiet" }, sources.map((s) => html("span", { class: `dot ${s.colour}` }, s.name))));
}

function groupNode(group, sources) {
  const columnsMax = 14, stalest = sources.find((s) => s.tone && group.sources.includes(s.name));
  const late = group.events ? ` · ${whole(group.late_events)} late (${+((100 * group.late_events) / group.events).toFixed(1)}%)` : "";
  const unsequenced = group.unsequenced_events ? ` · ${whole(group.unsequenced_events)} without a sequence` : "";
  return html("div", { class: `node ${stalest?.tone ?? ""}` },
    html("p", {},
      html("b", {}, group.name), html("small", {}, group.ordered ? counted(group.events, "event") + late + unsequenced : "in order of arrival"),
      html("span", {}, group.sources.length ? stalest?.word ?? "fresh" : "not fed by this job")),
    group.columns.slice(0, columnsMax).map((name) => html("code", {}, name)),
    group.columns.length > columnsMax ? html("small", {}, `and ${group.columns.length - columnsMax} more`) : "");
}

// flow draws the sources, the groups, and between them a ribbon as wide as its share of the records.
export function flow(place, sources, groups) {
  const from = sources.map((s) => html("div", { class: `node ${s.tone}` },
    html("p", {}, html("b", { class: `dot ${s.colour}` }, s.name), html("span", {}, s.word ?? `${brief(s.rate)} / s`)),
    html("p", { class: "quiet" }, s.reads),
    html("p", { class: "quiet" }, `${counted(s.records, "record")} · ${whole(s.lag)} unread`, s.bad_records ? ` · ${whole(s.bad_records)} bad` : "",
      s.silence > 60 ? ` · the last is ${span(s.silence)} old` : "")));
  const to = groups.map((group) => groupNode(group, sources));
  const ribbons = svg("svg", { "aria-hidden": true });
  place.replaceChildren(ribbons, html("div", { class: "sources" }, from), html("div", { class: "groups" }, to));
  const origin = place.getBoundingClientRect(), fastest = Math.max(1, ...sources.map((s) => s.rate));
  sources.forEach((s, i) => groups.forEach((group, j) => {
    if (!group.sources.includes(s.name)) return;
    const a = from[i].getBoundingClientRect(), b = to[j].getBoundingClientRect();
    const [x1, x2, y1, y2] = [a.right - origin.x, b.left - origin.x, a.y + a.height / 2 - origin.y, b.y + b.height / 2 - origin.y];
    ribbons.append(svg("path", {
      class: `${s.colour} ${s.tone} ${s.rate ? "" : "idle"}`, "stroke-width": 2 + (18 * s.rate) / fastest,
      d: `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`,
    }));
  }));
}
