// Drawing, moving and naming a camera's zones, by mouse or finger. The arrow keys move a point that has the focus.
import { ask, find, html, svg } from "./common.js";
import { directions, drawn, placed, play, zonesOf } from "./picture.js";

const NEAR = 14; // pixels
const HINTS = {
  none: "Drag a zone or its points to move them.",
  line: "Drag across the way that people walk, or tap the line's two ends.",
  area: "Tap its corners in turn, and then the first again.",
};
const KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const dialog = find("#editor"), image = find("#editor img"), canvas = find("#editor svg"), error = find("#editor .error");
let camera, zones = [], tool = "none", draft = [], pointer = null, drag = null;

export const isEditing = () => dialog.open;

export function edit(chosen) {
  camera = chosen;
  zones = zonesOf(camera).map(zone => ({ ...zone, was: zone.name }));
  find("#editor-title").textContent = `Zones of ${camera.name}`;
  find("#editor .picture").style.setProperty("--aspect", camera.size[0] / camera.size[1]);
  image.removeAttribute("src");
  error.textContent = "";
  dialog.showModal();
  choose("none");
  list();
}

function choose(chosen) {
  [tool, draft, pointer] = [chosen, [], null];
  for (const each of ["line", "area"]) find(`#add-${each}`).setAttribute("aria-pressed", tool === each);
  find("#hint").textContent = `${HINTS[tool]} People are counted at their ${camera.point}.`;
  canvas.classList.toggle("drawing", tool !== "none");
  draw();
}

function draw() {
  const handles = zones.flatMap((zone, index) => placed(zone.points, canvas).map(([cx, cy], at) => svg("circle", {
    class: "handle", cx, cy, r: 6, tabindex: 0, "data-zone": index, "data-point": at, "aria-label": `${zone.name}, point ${at + 1}`,
  })));
  // Lines come last, so that one which lies in an area can be taken hold of.
  const grips = [...zones.entries()].sort(([, a], [, b]) => b.points.length - a.points.length)
    .map(([index, zone]) => svg("polygon", { class: "grip", points: placed(zone.points, canvas).join(" "), "data-zone": index }));
  const sketch = placed(pointer && draft.length ? [...draft, pointer] : draft, canvas);
  canvas.replaceChildren(
    ...zones.flatMap(zone => drawn(zone, canvas)), ...grips, ...handles,
    svg("polyline", { class: "zone open", points: sketch.join(" ") }),
    ...placed(draft, canvas).map(([cx, cy]) => svg("circle", { class: "handle", cx, cy, r: 6 })),
  );
  find("#end-area").hidden = !(tool === "area" && draft.length > 2);
}

function list() {
  find("#zone-list").replaceChildren(...zones.map(zone => {
    const name = html("input", { "aria-label": "Name", maxlength: 100, value: zone.name }), remove = html("button", {}, "Remove");
    name.oninput = () => { zone.name = name.value.trim(); draw(); };
    remove.onclick = () => { zones = zones.filter(each => each !== zone); list(); };
    if (zone.points.length > 2) return html("li", {}, name, remove);
    const ways = directions(zone.points).map((way, side) => html("option", { value: side }, `in is ${way}`));
    const way = html("select", { "aria-label": "Which way is in" }, html("option", { value: -1 }, "no in or out"), ...ways);
    way.value = zone.side;
    way.onchange = () => { zone.side = Number(way.value); draw(); };
    return html("li", {}, name, way, remove);
  }));
  draw();
}

function finish() {
  let number = 1;
  while (zones.some(zone => zone.name === `${tool} ${number}`)) number++;
  zones.push({ name: `${tool} ${number}`, points: draft, side: -1 });
  choose("none");
  list();
}

const within = (value, low, high) => Math.min(Math.max(value, low), high);
const rounded = value => Math.round(1000 * within(value, 0, 1)) / 1000;
const isNear = (a, b) => Math.hypot(...placed([[a[0] - b[0], a[1] - b[1]]], canvas)[0]) < NEAR;

function pointAt(event) {
  const box = canvas.getBoundingClientRect();
  return [rounded((event.clientX - box.left) / box.width), rounded((event.clientY - box.top) / box.height)];
}

/** Moves one point, or with none named the whole zone, which keeps its shape at the picture's edge. */
function move(zone, from, point, step) {
  const moves = at => point === undefined || at === Number(point), moving = from.filter((_, at) => moves(at));
  const allowed = step.map((by, axis) => {
    const values = moving.map(each => each[axis]);
    return within(by, -Math.min(...values), 1 - Math.max(...values));
  });
  zone.points = from.map((each, at) => moves(at) ? each.map((value, axis) => rounded(value + allowed[axis])) : each);
  draw();
}

canvas.onpointerdown = event => {
  const { zone, point } = event.target.dataset, start = pointAt(event);
  canvas.setPointerCapture(event.pointerId);
  if (tool === "line" && !draft.length) draft.push(start);
  if (tool === "none" && zone) drag = { zone: zones[zone], from: zones[zone].points, point, start };
};
canvas.onpointermove = event => {
  pointer = pointAt(event);
  if (drag) move(drag.zone, drag.from, drag.point, pointer.map((value, axis) => value - drag.start[axis]));
  else if (draft.length) draw();
};
canvas.onpointerup = event => {
  const point = pointAt(event), isNew = !draft.some(each => isNear(each, point));
  if (drag) list(); // a line that has turned has other directions
  drag = null;
  if (tool !== "none" && isNew) draft.push(point);
  if (tool === "line" ? draft.length === 2 : draft.length > 2 && isNear(draft[0], point)) finish();
  else draw();
};
canvas.onpointercancel = () => { drag = null; };
canvas.onkeydown = event => {
  const { zone, point } = event.target.dataset;
  if (!point || !Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  move(zones[zone], zones[zone].points, point, KEYS[event.key].map(by => by / 100));
  list();
  canvas.querySelector(`[data-zone="${zone}"][data-point="${point}"]`).focus();
};

for (const each of ["line", "area"]) find(`#add-${each}`).onclick = () => choose(tool === each ? "none" : each);
find("#end-area").onclick = finish;
find("#cancel").onclick = () => dialog.close();
find("#save").onclick = async () => {
  if (tool === "area" && draft.length > 2) finish();
  const named = (some, value) => Object.fromEntries(some.map(zone => [zone.name, value(zone)]));
  try {
    if (new Set(zones.map(zone => zone.name)).size < zones.length) throw new Error("Two zones have the same name.");
    const body = JSON.stringify({
      version: camera.version,
      zones: named(zones, zone => zone.points),
      inward: named(zones.filter(zone => zone.side >= 0), zone => directions(zone.points)[zone.side]),
      renamed: Object.fromEntries(zones.filter(zone => zone.was).map(zone => [zone.was, zone.name])),
    });
    const status = await ask("zones", { camera: camera.name }, { method: "PUT", headers: { "Content-Type": "application/json" }, body });
    dialog.close();
    dispatchEvent(new CustomEvent("saved", { detail: status }));
  } catch (refusal) {
    error.textContent = refusal.message;
  }
};
new ResizeObserver(draw).observe(find("#editor .picture"));
play(image, () => dialog.open && camera.name, () => 0.15);
