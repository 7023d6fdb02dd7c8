// A card for each camera.
import { figure, figures, find, html, show, svg } from "./common.js";
import { edit, isEditing } from "./editor.js";
import { drawn, play, zonesOf } from "./picture.js";

const PICTURES_A_SECOND = 24, MOST_FOR_ONE = 8; // all cards together, so that a wall of them leaves the machine its time
const cards = new Map(), inView = new Set();
const watcher = new IntersectionObserver(changes => {
  for (const { target, isIntersecting } of changes) isIntersecting ? inView.add(target) : inView.delete(target);
});

class Card {
  constructor(name) {
    this.state = html("span");
    this.button = html("button", {}, "Zones");
    this.button.onclick = () => edit(this.camera);
    this.image = html("img", { alt: `The live picture of ${name}` });
    this.canvas = svg("svg");
    this.picture = html("div", { class: "picture" }, this.image, this.canvas);
    this.facts = html("div", { class: "facts" });
    const head = html("div", { class: "row" }, html("h3", {}, name), this.state, this.button);
    this.node = html("article", { class: "card camera" }, head, this.picture, this.facts);
    find("#cameras").append(this.node);
    watcher.observe(this.node);
    const wanted = () => inView.has(this.node) && !isEditing() && (this.camera.state === "up" || !this.image.src) && name;
    play(this.image, wanted, () => Math.max(inView.size / PICTURES_A_SECOND, 1 / MOST_FOR_ONE));
  }

  update(camera) {
    this.camera = camera;
    this.state.className = `state ${camera.state}`;
    this.state.textContent = camera.state;
    this.button.disabled = !camera.size;
    this.picture.classList.toggle("stale", camera.state !== "up");
    if (camera.size) this.picture.style.setProperty("--aspect", camera.size[0] / camera.size[1]);
    show(this.canvas, zonesOf(camera).flatMap(zone => drawn(zone, this.canvas)));

    const lines = Object.entries(camera.today).flatMap(([zone, byClass]) => Object.entries(byClass).map(([kind, values]) => {
      const name = Object.keys(byClass).length > 1 ? `${zone}, ${kind}` : zone;
      return html("div", {}, html("span", {}, name), html("b", {}, figures(values)));
    }));
    const notes = [
      [!Object.keys(camera.zones).length, "soft", "Nothing is counted yet. Draw a line or an area under Zones."],
      [camera.reason, camera.state, camera.reason],
      [camera.overloaded, "warning", "It detects less often, because the machine is overloaded."],
      [!camera.reliable, "warning", "Its model is unreliable now."],
      [camera.state === "up", "soft", `${figure(camera.fps)} frames and ${figure(camera.detect_rate)} detections a second`],
    ];
    show(this.facts, [...lines, ...notes.filter(([shown]) => shown).map(([, kind, text]) => html("p", { class: kind }, text))]);
  }

  remove() {
    watcher.unobserve(this.node);
    inView.delete(this.node);
    this.node.remove();
  }
}

export function showCameras(cameras) {
  for (const [name, card] of cards) {
    if (cameras.some(camera => camera.name === name)) continue;
    card.remove();
    cards.delete(name);
  }
  for (const camera of cameras) {
    if (!cards.has(camera.name)) cards.set(camera.name, new Card(camera.name));
    cards.get(camera.name).update(camera);
  }
}
