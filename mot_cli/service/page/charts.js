// Footfall and occupancy by hour or day. Times are the service's local ones, wherever the browser is.
import { address, ask, figure, find, html, show } from "./common.js";

const COUNTED = ["in", "out", "left", "right", "up", "down", "entries", "exits"];
const WHOLE = 0.98; // of a period; with less observed, it is marked
const MAX_LABELS = 6, REFRESH_SECONDS = 15;
const form = find("#choice"), { place, span, until } = form.elements;
let status, asked = 0, shown = { at: -Infinity, newest: -1 };

export function showCharts(latest) {
  const earlier = status?.now.slice(0, 10);
  status = latest;
  if (!until.value || until.value === earlier) until.value = status.now.slice(0, 10);
  const places = [
    ...status.spaces.map(space => [space.name, "", space.name, ""]),
    ...status.cameras.flatMap(camera => Object.entries(camera.today).flatMap(([zone, byClass]) => Object.keys(byClass).map(
      (kind, _, kinds) => [`${camera.name}: ${zone}${kinds.length > 1 ? `, ${kind}` : ""}`, camera.name, zone, kind],
    ))),
  ];
  const chosen = place.value;
  show(place, places.map(([title, ...name]) => html("option", { value: JSON.stringify(name) }, title)));
  if ([...place.options].some(option => option.value === chosen)) place.value = chosen;
  const age = performance.now() / 1000 - shown.at, busy = status.newest !== shown.newest && span.selectedIndex === 0;
  if (place.value !== chosen || age > (busy ? 2 : REFRESH_SECONDS)) refresh();
}

async function refresh() {
  const [by, days] = span.value.split(" "), mine = ++asked, last = new Date(until.value);
  shown = { at: performance.now() / 1000, newest: status.newest };
  let charts;
  try {
    const period = { by, since: new Date(last - (days - 1) * 86400e3).toISOString().slice(0, 10), until: until.value };
    find("#counts-file").href = address("counts.csv", period);
    find("#events-file").href = address("events.csv", period);
    const [camera, zone, kind] = JSON.parse(place.value || "[]");
    const rows = place.value ? (await ask("counts", { ...period, camera, zone })).filter(row => row.class === kind) : [];
    charts = rows.length ? chartsOf(rows, by) : [html("p", { class: "soft" }, "Nothing was observed here in this time.")];
  } catch (error) {
    charts = [html("p", { class: "error" }, error.message)];
  }
  if (mine === asked) show(find("#charts"), charts);
}

function chartsOf(rows, by) {
  const has = name => rows.some(row => name in row), counted = COUNTED.filter(has);
  const totals = counted.map(name => [name, `${name}: ${figure(rows.reduce((sum, row) => sum + (row[name] ?? 0), 0))}`]);
  // A line whose directions have been renamed has two pairs of them.
  const pairs = totals.filter((_, at) => at % 2 === 0).map((_, at) => totals.slice(2 * at, 2 * at + 2));
  const charts = pairs.map(pair => chart("Footfall", `people per ${by}`, pair, rows, by));
  const levels = [["occupancy_mean", "mean"], ["occupancy_max", "most"]];
  return has("occupancy_mean") ? [...charts, chart("Occupancy", "people at a time", levels, rows, by)] : charts;
}

function chart(title, unit, series, rows, by) {
  const most = Math.max(1, ...rows.flatMap(row => series.map(([name]) => row[name] ?? 0)));
  const power = 10 ** Math.floor(Math.log10(Math.max(most / 4, 1)));
  const step = [1, 2, 5, 10].map(digit => digit * power).find(each => 4 * each >= most), top = Math.ceil(most / step) * step;
  const sized = (node, side, value) => { node.style[side] = `${100 * value / top}%`; return node; };
  const levels = Array.from({ length: top / step + 1 }, (_, at) =>
    sized(html("div", { class: "level" }, html("span", {}, figure(at * step))), "bottom", at * step));

  const periods = rows.map((row, at) => {
    const passed = Math.min(row.seconds, (Date.parse(status.now) - Date.parse(row.utc)) / 1000);
    const share = row.seconds_observed / passed, missed = passed - row.seconds_observed;
    const mark = passed <= 0 || missed < 10 ? "" : !share ? "unseen" : share < WHOLE ? "partly" : "";
    const when = by === "hour" ? row.local.slice(11, 16)
      : new Date(row.local.slice(0, 10)).toLocaleDateString(undefined, { timeZone: "UTC", day: "numeric", month: "short" });
    const told = series.filter(([name]) => name in row).map(([name]) => `${name.replace("_", " ")} ${figure(row[name])}`);
    if (mark) told.push(share ? `${Math.floor(100 * share)}% observed` : "not observed");
    if (row.reliability === "unreliable") told.push("partly by an unreliable model");
    const bars = series.map(([name]) => sized(html("i"), "height", row[name] ?? 0));
    const label = at % Math.ceil(rows.length / MAX_LABELS) ? [] : [html("span", { class: "label" }, when)];
    return html("div", { class: `period ${mark}`, title: [when, ...told].join(", ") }, ...bars, ...label);
  });
  const key = [...series.map(([, text], at) => [at ? "second" : "first", text]), ["unseen", "not observed"], ["partly", "partly observed"]];
  return html("figure", { class: "card columns" },
    html("figcaption", {}, title), html("p", { class: "unit" }, unit), html("div", { class: "periods" }, ...levels, ...periods),
    html("p", { class: "key" }, ...key.map(([kind, text]) => html("span", {}, html("i", { class: kind }), text))));
}

form.onchange = refresh;
form.onsubmit = event => event.preventDefault();
