// The layers that tell about the ground: footprints and names, what was skipped, the area of interest, and tracks.
// Each function replaces what a view shows. Paths are flat lists of x, y, x, y and so on.

import { number } from "./dom.js";
import { drawPatches, onPatch, patchesOf } from "./painting.js";
import { cornersOfRect, rectAround, rectsMeet } from "./sheet.js";

const AREA_COLOUR = "#ffe066";
const SPECK = 12; // An image of fewer screen pixels than this gets a mark, so that it can be found.

const pointsOf = (path, move) => Array.from({ length: path.length / 2 }, (_, n) => move(path[2 * n], path[2 * n + 1]));

export function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${number((tenths % 600) / 10, 1).padStart(4, "0")}`;
}

/** The name of each scene that has a panel to itself, and the frame and name of each site among other panels. */
export function paintNames(view, sheet, siteNames) {
  const { context, density } = view;
  view.clear();
  const videos = new Set(sheet.shown.map(({ scene }) => scene.name)).size;
  for (const { scene, rect, alone } of sheet.shown) {
    if (!alone || !view.meets(rect)) continue;
    const [width, height] = [(rect.x1 - rect.x0) * view.scale, (rect.y1 - rect.y0) * view.scale];
    const words = scene.frame === undefined ? scene.name : `${videos > 1 ? `${scene.name}, ` : ""}${clock(scene.time ?? 0)}`;
    if (width > 90 * density && height > 60 * density) view.tag(words, ...view.toCanvas([rect.x0, rect.y0]), width);
  }
  for (const [site, { rect }] of sheet.panels.length > 1 ? sheet.sites : []) {
    context.beginPath();
    view.trace(cornersOfRect(rect), true);
    view.stroke("#9ba8b8", 1);
    const [x, y] = view.toCanvas([rect.x0, rect.y1]);
    if (view.meets(rect, 300)) view.tag(siteNames[site], x, y - 18 * density);
  }
}

/** The outline of each image on the ground. */
export function paintFootprints(view, places) {
  const { context, density } = view;
  view.clear();
  const near = places.filter(({ alone, rect }) => !alone && view.meets(rect, 300));
  const isSpeck = ({ rect }) => Math.max(rect.x1 - rect.x0, rect.y1 - rect.y0) * view.scale < SPECK * density;
  context.beginPath();
  for (const { footprint } of near) view.trace(footprint, true);
  Object.assign(context, { strokeStyle: places.length > 8 ? "#ffffff50" : "#ffffffa0", lineWidth: density }).stroke();
  for (const { rect, scene } of near.filter(isSpeck)) {
    const [x, y] = view.toCanvas([(rect.x0 + rect.x1) / 2, (rect.y0 + rect.y1) / 2]);
    context.beginPath();
    context.rect(x - (SPECK * density) / 2, y - (SPECK * density) / 2, SPECK * density, SPECK * density);
    view.stroke("#fff", 1);
    if (places.length <= 20) view.tag(scene.name, x + SPECK * density, y - 9 * density);
  }
}

/** Fills what lies in the scenes' areas of interest, or all of a scene that has none. */
function fillInside(view, places) {
  for (const place of places) {
    const paths = place.scene.area?.inside;
    view.context.beginPath();
    if (paths) for (const path of paths) view.trace(pointsOf(path, (x, y) => place.toSheet(x, y)), true);
    else view.trace(place.footprint, true);
    view.context.fill("evenodd");
    Object.assign(view.context, { strokeStyle: view.context.fillStyle, lineWidth: 1 }).stroke(); // Against seams.
  }
}

/** Gives all that the view holds the colour or pattern `fillStyle`. */
function tint({ context, width, height }, fillStyle) {
  Object.assign(context, { globalCompositeOperation: "source-in", fillStyle }).fillRect(0, 0, width, height);
  context.globalCompositeOperation = "source-over";
}

/** Dark with light stripes, so that it shows on snow and on water alike. */
function hatching({ context, density }) {
  const side = 8 * density, pixels = new ImageData(side, side), canvas = new OffscreenCanvas(side, side);
  for (let n = 0; n < side * side; n++) {
    pixels.data.set(((n % side) + Math.floor(n / side)) % side < density ? [200, 190, 255, 170] : [10, 12, 44, 120], 4 * n);
  }
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return context.createPattern(canvas, "repeat");
}

/** Hatches the ground that was asked for and that no `scene.windows` cover. Scenes without `windows` stay clear. */
export function paintSkipped(view, places) {
  const scanned = places.filter(({ scene, rect }) => scene.windows && view.meets(rect));
  view.clear();
  view.context.fillStyle = "#000";
  fillInside(view, scanned);
  for (const place of scanned) {
    drawPatches(view, place, patchesOf(view, place), (patch) => {
      for (const rect of place.scene.windows) if (rectsMeet(rect, patch.rect)) view.context.clearRect(...onPatch(patch, rect));
    });
  }
  tint(view, hatching(view));
}

/** Veils the ground outside the area of interest, and outlines and names its polygons and any counting lines. */
export function paintArea(view, places) {
  const { context, density } = view;
  const near = places.filter(({ scene, rect }) => scene.area && view.meets(rect, 2));
  const veiled = near.filter(({ scene }) => scene.area.inside);
  view.clear();
  context.fillStyle = "#000";
  fillInside(view, veiled.map(({ footprint }) => ({ footprint, scene: {} })));
  context.globalCompositeOperation = "destination-out";
  fillInside(view, veiled);
  tint(view, "#3c424bc0");
  context.beginPath();
  for (const place of near) for (const path of place.scene.area.edges) view.trace(pointsOf(path, (x, y) => place.toSheet(x, y)));
  view.stroke(AREA_COLOUR, 1.75);
  const labels = new Map(); // On the ground a name is written once, where most of its shape is.
  for (const place of places) {
    for (const [name, x, y, size] of place.scene.area?.names ?? []) {
      const key = place.alone ? {} : name;
      if (!(labels.get(key)?.size > size)) labels.set(key, { name, x, y, size, place });
    }
  }
  for (const { name, x, y, size, place } of labels.values()) {
    const room = size * Math.hypot(...place.slopeAt(x, y).slice(0, 2)) * view.scale;
    const at = place.toSheet(x, y);
    if (room > 60 * density && view.meets(rectAround([at]), 300)) view.tag(name, ...view.toCanvas(at).map((value) => value - 9 * density));
  }
}

/** Paths on their sites' planes, each [site, id, path]. `colourOf(id)` gives a CSS colour, or nothing to hide it. */
export function paintPaths(view, sheet, paths, colourOf) {
  view.clear();
  for (const [site, id, path] of paths) {
    const [panel, colour] = [sheet.sites.get(site), colourOf(id)];
    if (!panel || !colour) continue;
    const points = pointsOf(path, (x, y) => [panel.left + panel.zoom * x, panel.top + panel.zoom * y]);
    if (!view.meets(rectAround(points), 4)) continue;
    view.context.beginPath();
    view.trace(points);
    view.context.moveTo(...view.toCanvas(points.at(-1)));
    view.context.arc(...view.toCanvas(points.at(-1)), 1.5 * view.density, 0, 2 * Math.PI);
    view.stroke(colour, 1.5);
  }
}
