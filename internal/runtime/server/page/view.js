// Builds the elements of the status page: tables, charts and the diagram of sources and column groups.
//
// The status includes text from records, which cannot be trusted. Text is therefore added only as text nodes, never as
// HTML. A "source" here is a source of /v1/status, with the extra fields that assessSource in page.js adds.
import { durationUnits, formatCompact, formatCount, formatDuration, formatInteger } from "./format.js";

// fill sets an element's attributes and appends its children. A child may be a node, a string, or an array of those.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat());
  return element;
}

// html creates an HTML element.
export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

// svg creates an SVG element.
function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// grid creates a table. Each column is given as [title, CSS class]. If there are no rows, it shows emptyText instead.
export function grid(columns, rows, emptyText) {
  if (rows.length === 0) return html("p", { class: "quiet" }, emptyText);
  const line = (tag, cells) => html("tr", {}, cells.map((cell, i) => html(tag, { class: columns[i][1] ?? "" }, cell)));
  return html("table", {}, line("th", columns.map(([title]) => title)), rows.map((row) => line("td", row)));
}

// axisMaximum returns a round number that is at least highest. A duration is rounded in the unit that its label uses.
function axisMaximum(highest, isDuration) {
  const unitSizes = isDuration ? durationUnits.map(([, size]) => size) : [];
  const unit = unitSizes.find((size) => highest >= 2 * size) ?? 1;
  const decade = unit * 10 ** Math.floor(Math.log10(highest / unit));
  return decade * [1, 2, 4, 6, 8, 10].find((step) => step * decade >= highest);
}

// drawChart fills container with a chart that has one line for each source, with the newest sample at the right edge.
// metric names the field of the samples to draw, and formatValue formats the labels of the vertical axis.
export function drawChart(container, history, sources, metric, formatValue) {
  // These are the edges of the plot, in pixels.
  const left = 52;
  const right = container.clientWidth;
  const top = 8;
  const bottom = 130;

  const oldestMillis = Date.parse(history[0]?.time ?? 0);
  const newestMillis = Date.parse(history.at(-1)?.time ?? 0);
  const secondsShown = [60, 120, 300].find((seconds) => seconds * 1000 >= newestMillis - oldestMillis) ?? 300;
  const highest = Math.max(1, ...history.flatMap((sample) => Object.values(sample[metric])));
  const maximum = axisMaximum(highest, formatValue === formatDuration);

  const ageSeconds = (time) => (newestMillis - Date.parse(time)) / 1000;
  const x = (time) => Math.max(left, right - (ageSeconds(time) / secondsShown) * (right - left));
  const y = (value) => bottom - (value / maximum) * (bottom - top);

  const gridLines = [0, maximum / 2, maximum].flatMap((value) => [
    svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, formatValue(value)),
  ]);
  const timeLabels = [
    svg("text", { x: left, y: bottom + 15 }, `${secondsShown / 60} min ago`),
    svg("text", { x: right, y: bottom + 15, "text-anchor": "end" }, "now"),
  ];
  const curves = sources.map((source) => {
    const points = history.map((sample) => `${x(sample.time)},${y(sample[metric][source.name] ?? 0)}`);
    return svg("polyline", { class: source.colour, points: points.join(" ") });
  });
  const legend = sources.map((source) => html("span", { class: `dot ${source.colour}` }, source.name));
  container.replaceChildren(
    svg("svg", { role: "img", "aria-label": metric.replaceAll("_", " ") }, gridLines, timeLabels, curves),
    html("p", { class: "quiet" }, legend));
}

// sourceBox creates the diagram's box for one source.
function sourceBox(source) {
  const title = html("b", { class: `dot ${source.colour}` }, source.name);
  const state = html("span", {}, source.problem ?? `${formatCompact(source.rate)} / s`);
  const counts = [`${formatCount(source.records, "record")} · ${formatInteger(source.lag)} unread`];
  if (source.bad_records) counts.push(` · ${formatInteger(source.bad_records)} bad`);
  if (source.lastRecordAge > 60) counts.push(` · the last is ${formatDuration(source.lastRecordAge)} old`);
  return html("div", { class: `node ${source.severity}` },
    html("p", {}, title, state),
    html("p", { class: "quiet" }, source.reads),
    html("p", { class: "quiet" }, counts));
}

// groupCounts describes the events that a column group has received.
function groupCounts(group) {
  if (!group.ordered) return "in order of arrival";
  let text = formatCount(group.events, "event");
  if (group.events) {
    const latePercent = Number(((100 * group.late_events) / group.events).toFixed(1));
    text += ` · ${formatInteger(group.late_events)} late (${latePercent}%)`;
  }
  if (group.unsequenced_events) text += ` · ${formatInteger(group.unsequenced_events)} without a sequence`;
  return text;
}

// groupBox creates the diagram's box for one column group. If a source that feeds the group has a problem, the box
// shows that problem too.
function groupBox(group, sources) {
  const columnsShownMax = 14;
  const hiddenColumns = group.columns.length - columnsShownMax;
  const unhealthySource = sources.find((source) => source.severity && group.sources.includes(source.name));
  const state = group.sources.length === 0 ? "not fed by this job" : unhealthySource?.problem ?? "fresh";
  return html("div", { class: `node ${unhealthySource?.severity ?? ""}` },
    html("p", {}, html("b", {}, group.name), html("small", {}, groupCounts(group)), html("span", {}, state)),
    group.columns.slice(0, columnsShownMax).map((name) => html("code", {}, name)),
    hiddenColumns > 0 ? html("small", {}, `and ${hiddenColumns} more`) : "");
}

// ribbonPath returns an SVG curve from the right edge of one box to the left edge of another, in the coordinates of
// their container.
function ribbonPath(container, fromBox, toBox) {
  const origin = container.getBoundingClientRect();
  const from = fromBox.getBoundingClientRect();
  const to = toBox.getBoundingClientRect();
  const x1 = from.right - origin.x;
  const y1 = from.y + from.height / 2 - origin.y;
  const x2 = to.left - origin.x;
  const y2 = to.y + to.height / 2 - origin.y;
  const middle = (x1 + x2) / 2;
  return `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}`;
}

// drawFlow fills container with a diagram that has the sources on the left and the table's column groups on the right.
// A ribbon joins each source to each group that it feeds. A faster source has a wider ribbon.
export function drawFlow(container, sources, groups) {
  const sourceBoxes = sources.map(sourceBox);
  const groupBoxes = groups.map((group) => groupBox(group, sources));
  const ribbons = svg("svg", { "aria-hidden": true });
  // The boxes must be in the page before their positions can be measured.
  container.replaceChildren(
    ribbons,
    html("div", { class: "sources" }, sourceBoxes),
    html("div", { class: "groups" }, groupBoxes));
  const highestRate = Math.max(1, ...sources.map((source) => source.rate));
  for (const [i, source] of sources.entries()) {
    for (const [j, group] of groups.entries()) {
      if (!group.sources.includes(source.name)) continue;
      ribbons.append(svg("path", {
        class: `${source.colour} ${source.severity} ${source.rate ? "" : "idle"}`,
        "stroke-width": 2 + (18 * source.rate) / highestRate,
        d: ribbonPath(container, sourceBoxes[i], groupBoxes[j]),
      }));
    }
  }
}
