// A camera's live picture, and the zones on it.
import { pause, request, svg } from "./common.js";

/** Fetches one picture after another, as long as `wanted` gives a camera's name. The server draws none unasked. */
export async function play(image, wanted, seconds) {
  while (image.isConnected) {
    const camera = document.hidden ? null : wanted(), waiting = pause(seconds());
    try {
      const width = Math.max(1, Math.round(image.clientWidth * Math.min(devicePixelRatio, 2)));
      const answer = camera && await request("picture", { camera, width });
      const picture = answer?.status === 200 && await answer.blob();
      if (picture && wanted() === camera) {
        const earlier = image.src;
        image.src = URL.createObjectURL(picture);
        await image.decode().finally(() => URL.revokeObjectURL(earlier));
      }
    } catch {
      await pause(2); // the status line says what is wrong
    }
    await waiting;
  }
}

/** What crossing a line looks like in the picture: towards the right hand of one who walks along it, and back. */
export function directions([[x0, y0], [x1, y1]]) {
  if (Math.abs(x1 - x0) >= Math.abs(y1 - y0)) return x1 > x0 ? ["down", "up"] : ["up", "down"];
  return y1 > y0 ? ["left", "right"] : ["right", "left"];
}

/** A camera's zones. A line's `side` is the index among its directions of the one named in, or -1. */
export const zonesOf = camera => Object.entries(camera.zones).map(([name, points]) => ({
  name,
  points: points.map(point => [...point]),
  side: points.length === 2 ? directions(points).indexOf(camera.inward[name]) : -1,
}));

export const placed = (points, canvas) => points.map(([x, y]) => [x * canvas.clientWidth, y * canvas.clientHeight]);

export function drawn(zone, canvas) {
  const points = placed(zone.points, canvas), [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const label = (text, x, y, anchor) =>
    svg("text", { x: Math.min(Math.max(x, 6), width - 6), y: Math.min(Math.max(y, 16), height - 6), "text-anchor": anchor }, text);
  const [x0, y0] = points[0], parts = [svg("polygon", { class: "zone", points: points.join(" ") })];
  if (zone.side >= 0) {
    const [x1, y1] = points[1], length = (Math.hypot(x1 - x0, y1 - y0) || 1) * (zone.side ? -1 : 1);
    const [dx, dy] = [(y0 - y1) / length, (x1 - x0) / length];
    const at = (ahead, aside) => [(x0 + x1) / 2 + ahead * dx - aside * dy, (y0 + y1) / 2 + ahead * dy + aside * dx];
    parts.push(svg("polyline", { class: "zone open", points: [at(0, 0), at(22, 0), at(14, 6), at(22, 0), at(14, -6)].join(" ") }));
    parts.push(label("in", at(34, 0)[0], at(34, 0)[1] + 4, "middle"));
  }
  const onRight = x0 > 0.7 * width;
  return [...parts, label(zone.name, x0 + (onRight ? -10 : 10), y0 - 10, onRight ? "end" : "start")];
}
