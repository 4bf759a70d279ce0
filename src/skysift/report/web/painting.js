// Painting scenes onto a canvas, wherever they lie and in any perspective.
//
// Imagery comes from a function `imagery(scene, rect, scale)`, which is given a rectangle in the scene's pixels and
// the canvas pixels per pixel. It returns tiles, coarsest first, each { x0, y0, x1, y1, step, bitmap() }: `step` is
// the scene's pixels per pixel of the tile, and `bitmap` returns an ImageBitmap, or a promise until it has one.

import { onceAFrame } from "./dom.js";
import { cornersOfRect, rectAround, rectsMeet } from "./sheet.js";

const PATCH_ERROR = 0.7; // Canvas pixels by which a flat patch may miss the true perspective.
const LEAST_PATCH = 8;

/** A canvas over a part of the sheet. `scale` is canvas pixels per unit of the sheet, `density` per screen pixel. */
export class View {
  /** Set once the canvas is being painted anew, so that an earlier painting which ends later draws nothing. */
  stale = false;
  /** Whether to leave out tiles that are not ready, rather than wait. */
  hurried = false;

  constructor(canvas, x0, y0, scale, density) {
    const { width, height } = canvas;
    Object.assign(this, { x0, y0, x1: x0 + width / scale, y1: y0 + height / scale, width, height, scale, density });
    this.context = canvas.getContext("2d");
  }

  toCanvas([x, y]) {
    return [(x - this.x0) * this.scale, (y - this.y0) * this.scale];
  }

  /** Whether a rectangle of the sheet comes within `margin` screen pixels. */
  meets({ x0, y0, x1, y1 }, margin = 0) {
    const reach = (margin * this.density) / this.scale;
    return rectsMeet(this, { x0: x0 - reach, y0: y0 - reach, x1: x1 + reach, y1: y1 + reach });
  }

  clear() {
    this.context.clearRect(0, 0, this.width, this.height);
  }

  /** Adds points of the sheet to the context's path. */
  trace(points, closed = false) {
    points.forEach((point, n) => this.context[n ? "lineTo" : "moveTo"](...this.toCanvas(point)));
    if (closed) this.context.closePath();
  }

  /** Strokes the path over a dark edge, so that it shows on any ground. */
  stroke(colour, width) {
    for (const [strokeStyle, extra] of [["#0009", 1.5], [colour, 0]]) {
      Object.assign(this.context, { strokeStyle, lineWidth: (width + extra) * this.density, miterLimit: 2 }).stroke();
    }
  }

  /** Words on a dark patch whose top left is at a canvas pixel, cut short to `room` canvas pixels. */
  tag(words, x, y, room = 280 * this.density) {
    const { context, density } = this;
    context.font = `${12 * density}px system-ui, sans-serif`;
    const length = () => context.measureText(words).width + 10 * density;
    while (length() > room && words.length > 2) words = `…${words.slice(Math.ceil(words.length / 10) + 1)}`;
    Object.assign(context, { fillStyle: "#151a21d8" }).fillRect(x, y, length(), 18 * density);
    Object.assign(context, { fillStyle: "#e9edf2" }).fillText(words, x + 5 * density, y + 13 * density);
  }
}

/**
 * A canvas cannot draw in perspective, so the part of it that a scene covers is cut into cells, each small enough for
 * a flat transform. A patch is a `cell` of the canvas, the `rect` of pixels in it, their `transform` from the
 * rectangle's top left, and their `scale`.
 */
export function patchesOf(view, place, polygon = place.footprint) {
  const patches = [];
  const whole = { x0: 0, y0: 0, x1: place.scene.width, y1: place.scene.height };
  const toPixels = ([x, y]) => place.toPixels(view.x0 + x / view.scale, view.y0 + y / view.scale);

  function cover(cell) {
    const [width, height] = [cell.x1 - cell.x0, cell.y1 - cell.y0];
    if (width <= 0 || height <= 0) return;
    const corners = cornersOfRect(cell), pixels = corners.map(toPixels), rect = rectAround(pixels);
    const small = Math.max(width, height) <= LEAST_PATCH;
    if (Number.isNaN(rect.x0)) {
      if (small || pixels.every(([x]) => Number.isNaN(x))) return;
    } else {
      if (!rectsMeet(rect, whole)) return;
      const [cx, cy] = [cell.x0 + width / 2, cell.y0 + height / 2];
      const [px, py] = toPixels([cx, cy]);
      const [a, b, c, d] = place.slopeAt(px, py).map((slope) => slope * view.scale);
      const flat = (x, y) => [cx + a * (x - px) + c * (y - py), cy + b * (x - px) + d * (y - py)];
      const close = (pixel, n) => flat(...pixel).every((value, axis) => Math.abs(value - corners[n][axis]) < PATCH_ERROR);
      if (small || pixels.every(close)) {
        const scale = Math.sqrt(Math.abs(a * d - b * c));
        return void patches.push({ cell, rect, scale, transform: [a, b, c, d, ...flat(rect.x0, rect.y0)] });
      }
    }
    const [near, far] = width > height ? ["x0", "x1"] : ["y0", "y1"];
    const middle = (cell[near] + cell[far]) >> 1;
    cover({ ...cell, [far]: middle });
    cover({ ...cell, [near]: middle });
  }

  const { x0, y0, x1, y1 } = rectAround(polygon.map((point) => view.toCanvas(point)));
  const [left, top] = [x0, y0].map((edge) => Math.max(Math.floor(edge), 0));
  cover({ x0: left, y0: top, x1: Math.min(Math.ceil(x1), view.width), y1: Math.min(Math.ceil(y1), view.height) });
  return patches;
}

/** Calls `draw(patch)` for each patch, with the context set to its pixels and cut to `polygon` where need be. */
export function drawPatches(view, place, patches, draw, polygon = place.partial && place.footprint) {
  const { context } = view;
  context.save();
  if (polygon) {
    context.beginPath();
    view.trace(polygon, true);
    context.clip();
  }
  for (const patch of patches) {
    const { x0, y0, x1, y1 } = patch.cell;
    context.save();
    context.beginPath();
    context.rect(x0, y0, x1 - x0, y1 - y0);
    context.clip();
    context.transform(...patch.transform);
    draw(patch);
    context.restore();
  }
  context.restore();
}

/** A rectangle's x, y, width and height on a patch. It grows by half a canvas pixel, so that neighbours leave no seam. */
export function onPatch({ rect, scale }, { x0, y0, x1, y1 }) {
  const grown = 0.5 / scale;
  return [x0 - rect.x0 - grown, y0 - rect.y0 - grown, x1 - x0 + 2 * grown, y1 - y0 + 2 * grown];
}

/**
 * Replaces what the view shows with the imagery of `layers`, from the bottom up. Each is a Place and, if only a part
 * of it is wanted, a polygon. A tile without a `step` is stretched over its rectangle, and not smoothed. If it is
 * `progressive`, it shows what it has while it waits for the rest.
 */
export async function paintTiles(view, layers, imagery, progressive = false) {
  const bitmaps = new Map();
  const plans = layers.map(([place, polygon]) => {
    const patches = view.meets(place.rect, 1) ? patchesOf(view, place, polygon) : [];
    for (const patch of patches) {
      patch.tiles = imagery(place.scene, patch.rect, patch.scale);
      for (const tile of patch.tiles) if (!bitmaps.has(tile)) bitmaps.set(tile, tile.bitmap());
    }
    return { place, polygon, patches };
  });
  const coming = [...bitmaps].filter(([, bitmap]) => bitmap.then);
  for (const [tile] of coming) bitmaps.delete(tile);
  const { context } = view;
  const draw = (patch) => {
    for (const tile of patch.tiles.filter((tile) => bitmaps.get(tile))) {
      const bitmap = bitmaps.get(tile), { x0, y0, x1, y1, step } = tile;
      context.imageSmoothingEnabled = Boolean(step) || (x1 - x0) * patch.scale < bitmap.width;
      const size = step ? [(x1 - x0) / step, (y1 - y0) / step] : [bitmap.width, bitmap.height];
      context.drawImage(bitmap, 0, 0, ...size, ...onPatch(patch, tile));
    }
  };
  const paint = () => {
    if (view.stale) return;
    view.clear();
    context.imageSmoothingQuality = "medium";
    for (const { place, polygon, patches } of plans) if (patches.length) drawPatches(view, place, patches, draw, polygon);
  };
  if (coming.length && !view.hurried) {
    let waiting = progressive;
    const meanwhile = onceAFrame(() => waiting && paint());
    meanwhile();
    await Promise.all(coming.map(async ([tile, bitmap]) => (bitmaps.set(tile, await bitmap), meanwhile())));
    waiting = false;
  }
  paint();
}
