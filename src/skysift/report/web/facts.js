// What the report says of one box.

import { number, plural } from "./dom.js";
import { clock } from "./ground.js";

const CHANGES = {
  stayed: "Stayed: there on both dates",
  arrived: "Arrived: only on the later date",
  left: "Left: only on the earlier date",
  unseen: "Unknown: only one date shows this ground",
};

/** A column's value for one box as words, or "" if it has none. */
export function wordsOf({ values, decimals, texts }, k) {
  return Number.isNaN(values[k]) ? "" : (texts?.[values[k]] ?? number(values[k], decimals));
}

function furtherFact(name, words, value, scene) {
  switch (name) {
    case "id": return ["Object", `no. ${words.replaceAll(",", "")}`];
    case "seen": return ["Seen in", plural(value, scene.frame === undefined ? "image" : "frame")];
    case "speed_mps": return ["Speed", `${words} m/s`];
    case "change": return ["Change", Object.hasOwn(CHANGES, words) ? CHANGES[words] : words];
    case "audit": return ["Found by", "the audit, on ground that was skipped at first"];
  }
  const [, stem, unit = ""] = name.match(/^(.*?)(?:_(m|s))?$/s);
  return [stem.charAt(0).toUpperCase() + stem.slice(1).replaceAll("_", " "), `${words} ${unit}`.trim()];
}

/** Pairs of a term and its value. */
export function* factsOf({ boxes, scenes, columns }, k) {
  const scene = scenes[boxes.scene[k]];
  const [x, y] = [boxes.x[k], boxes.y[k]];
  yield ["Score", number(boxes.score[k], 3)];
  for (const [name, column] of columns) {
    const words = wordsOf(column, k);
    if (words) yield furtherFact(name, words, column.values[k], scene);
  }
  if (!Number.isNaN(boxes.length[k])) {
    yield ["Size", `${number(boxes.length[k], 1)} × ${number(boxes.width[k], 1)} m`];
    yield [scene.headed ? "Heading" : "Azimuth", `${number(boxes.azimuth[k], 1)}°`];
  }
  if (!Number.isNaN(boxes.lat[k])) yield ["Lat, lon", `${boxes.lat[k].toFixed(6)}, ${boxes.lon[k].toFixed(6)}`];
  else if (scene.grid) {
    const [a, b, c, d, e, f] = scene.grid;
    yield ["Map x, y", `${(a * x + b * y + c).toFixed(2)}, ${(d * x + e * y + f).toFixed(2)}`];
  } else if (scene.map?.outline) yield ["Position", "none, so near the horizon"];
  if (scenes.some(({ name }) => name !== scene.name)) yield [scene.frame === undefined ? "Image" : "Video", scene.name];
  if (scene.frame !== undefined) yield ["Frame", `${scene.frame}, at ${clock(scene.time ?? 0)}`];
  yield ["Pixels", `${number(boxes.long[k])} × ${number(boxes.short[k])} at ${x.toFixed(0)}, ${y.toFixed(0)}`];
}
