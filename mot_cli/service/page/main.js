// Asks for the service's state each second while the page is in view, and shows it.
import { showCameras } from "./cameras.js";
import { showCharts } from "./charts.js";
import { ask, figure, figures, find, html, pause, show } from "./common.js";

const EVENTS = 15, MAX_ALERTS = 4;
const signIn = find("#sign-in");
let newest = null;

function showHealth(kind, text, alerts) {
  find("#health").className = `state ${kind}`;
  find("#health").textContent = text;
  show(find("#alerts"), alerts.map(([style, said]) => html("p", { class: style }, said)));
}

function showStatus(status) {
  [signIn.hidden, find("main").hidden] = [true, false];
  const { cameras, failures, warnings } = status, up = cameras.filter(camera => camera.state === "up").length;
  const more = failures.length - MAX_ALERTS; // a fault of the store comes last, and must be seen
  const failed = [...failures.slice(-MAX_ALERTS), ...(more > 0 ? [`and ${more} more cameras are down`] : [])];
  const alerts = [...failed.map(text => ["failed", text]), ...warnings.map(text => ["warning", text])];
  showHealth(failures.length ? "failed" : "up", `${up} of ${cameras.length} up`, alerts);
  find("#clock").textContent = `${status.now.slice(11, 16)} ${status.timezone}`;
  show(find("#spaces"), status.spaces.map(spaceCard));
  showCameras(cameras);
  showCharts(status);
}

function spaceCard({ name, occupancy, limit, over, observed, today }) {
  const level = html("p", { class: over ? "failed" : "" }, html("b", {}, figure(occupancy)), " inside");
  if (limit !== null) level.append(over ? `, over the limit of ${limit}` : `, of at most ${limit}`);
  return html("article", { class: "card" }, html("h3", {}, name), level,
    ...(limit ? [html("meter", { max: limit, value: occupancy, high: 0.9 * limit, optimum: 0, "aria-label": "Share of the limit" })] : []),
    html("p", { class: "soft" }, `today: ${figures(today)}`),
    ...(observed ? [] : [html("p", { class: "warning" }, "A door is not being watched.")]));
}

function eventRow(event, today) {
  const what = {
    cross: `${event.class} went ${event.direction}`,
    enter: `${event.class} entered`,
    exit: `${event.class} left after ${figure(event.dwell ?? 0)} s`,
    limit: `${event.direction === "over" ? "over" : "back within"} its limit, with ${event.occupancy}`,
  }[event.kind];
  const when = event.local.slice(event.local.startsWith(today) ? 11 : 0, 19).replace("T", " ");
  const where = event.camera ? `${event.camera}: ${event.zone}` : event.zone;
  return html("tr", { class: event.direction === "over" ? "failed" : "" }, ...[when, where, what].map(text => html("td", {}, text)));
}

async function refresh() {
  try {
    const status = await ask("status");
    showStatus(status);
    if (status.newest === newest) return;
    const events = (await ask("events", { limit: EVENTS })).sort((a, b) => b.utc.localeCompare(a.utc));
    const none = html("tr", {}, html("td", { colspan: 3, class: "soft" }, "None yet."));
    show(find("#events"), events.length ? events.map(event => eventRow(event, status.now.slice(0, 10))) : [none]);
    newest = status.newest;
  } catch (error) {
    if (error.status === 401) {
      [signIn.hidden, find("main").hidden] = [false, true];
      showHealth("", "", []);
    } else {
      showHealth("failed", "no answer", [["failed", `The service does not answer (${error.message}), so this page is out of date.`]]);
      for (const picture of document.querySelectorAll(".camera .picture")) picture.classList.add("stale");
    }
  }
}

signIn.onsubmit = async event => {
  event.preventDefault();
  try {
    await ask("session", {}, { method: "POST", headers: { Authorization: `Bearer ${signIn.elements.token.value.trim()}` } });
    signIn.reset();
    await refresh();
  } catch (error) {
    find("#sign-in .error").textContent = error.status === 401 ? "That is not the token." : error.message;
  }
};
addEventListener("saved", event => showStatus(event.detail));

for (;;) {
  if (!document.hidden && signIn.hidden) await refresh();
  await pause(1);
}
