// Painting boxes. Canvas paths are too slow for a crowd, so a crowd is written straight into the pixels.

import { cornersOf, reachOf } from "./boxes.js";

// A view with over `crowd` boxes plots those that reach under `reach` screen pixels. The rest are paths.
export const FINE = { crowd: 400, reach: 24 };
export const DRAFT = { crowd: 30, reach: 200 };
const DOT = 3; // A box that reaches fewer screen pixels than this from its centre becomes a dot.
const RING = 5; // Screen pixels between a box and the ring around it.
let [inView, scratch] = [new Int32Array(), undefined];

/** Replaces what the view shows with `rows` of `placed`, from Sheet.carry. The first rows end up on top. */
export function paintBoxes(view, placed, rows, selection, quality = FINE) {
  const { x, y, reach } = placed;
  const margin = (2 * (DOT + RING) * view.density) / view.scale;
  const [middleX, halfX] = [(view.x0 + view.x1) / 2, (view.x1 - view.x0) / 2 + margin];
  const [middleY, halfY] = [(view.y0 + view.y1) / 2, (view.y1 - view.y0) / 2 + margin];
  if (inView.length < rows.length) inView = new Int32Array(rows.length);
  let length = 0;
  for (let n = rows.length - 1; n >= 0; n--) {
    const k = rows[n], around = 1.5 * reach[k];
    if (Math.abs(x[k] - middleX) < halfX + around && Math.abs(y[k] - middleY) < halfY + around) inView[length++] = k;
  }
  let sparse = inView.subarray(0, length);
  if (length > quality.crowd) sparse = plotCrowd(view, placed, sparse, selection, quality);
  else view.clear();
  for (const k of sparse) strokeBox(view, placed, k, selection);
}

const isHeaded = ({ scenes, boxes }, k) => scenes[boxes.scene[k]].headed;

/** From the centre to the furthest corner. */
const radiusOf = ({ ux, uy, vx, vy }, k) =>
  Math.max(Math.hypot(ux[k] + vx[k], uy[k] + vy[k]), Math.hypot(ux[k] - vx[k], uy[k] - vy[k]));

/** One box in the selection's style. `boxes` is the selection's own table or a placed one, as the view is. */
export function strokeBox(view, boxes, k, selection) {
  const { context, density, scale } = view;
  const [x, y, reach] = [boxes.x[k], boxes.y[k], (reachOf(boxes, k) * scale) / density];
  if (selection.style.ringed?.(k)) {
    context.beginPath();
    context.arc(...view.toCanvas([x, y]), radiusOf(boxes, k) * scale + RING * density, 0, 2 * Math.PI);
    view.stroke("#fff", 1.25);
  }
  context.beginPath();
  if (reach < DOT) context.arc(...view.toCanvas([x, y]), 0.75 * density, 0, 2 * Math.PI);
  else view.trace(cornersOf(boxes, k), true);
  if (reach >= 2 * DOT && isHeaded(selection, k)) {
    const [ux, uy, vx, vy] = [boxes.ux[k], boxes.uy[k], boxes.vx[k], boxes.vy[k]];
    view.trace([[x + ux / 2 - vx, y + uy / 2 - vy], [x + ux, y + uy], [x + ux / 2 + vx, y + uy / 2 + vy]]);
  }
  const dashed = reach >= 2 * DOT && selection.style.dashed?.(k);
  if (dashed) context.setLineDash([5 * density, 3 * density]);
  view.stroke(selection.cssOf(k), reach < 12 ? 1.5 : 1.75);
  if (dashed) context.setLineDash([]);
}

/** Plots the small boxes as dots and hairlines, and returns the others. */
function plotCrowd({ context, x0, y0, width, height, scale, density }, boxes, rows, selection, quality) {
  if (scratch?.width !== width || scratch.height !== height) scratch = new ImageData(width, height);
  const pixels = new Uint32Array(scratch.data.buffer).fill(0);
  const { colours, of } = selection.palette, { ringed } = selection.style;
  const inks = new Uint32Array(Uint8Array.from(colours.flatMap((colour) => [...colour, 255])).buffer);
  const dot = Math.round(2 * density);
  const plot = (x, y, ink) => {
    if (x >= 0 && y >= 0 && x < width && y < height) pixels[(y | 0) * width + (x | 0)] = ink;
  };
  const sides = (x, y, ax, ay, bx, by, ink) => { // The two that run along a, on either side by b.
    const steps = Math.ceil(2 * Math.max(Math.abs(ax), Math.abs(ay))) || 1;
    const dx = (2 * ax) / steps, dy = (2 * ay) / steps;
    for (let n = 0, px = x - ax, py = y - ay; n <= steps; n++, px += dx, py += dy) {
      plot(px - bx, py - by, ink);
      plot(px + bx, py + by, ink);
    }
  };
  const large = [];
  for (let n = 0; n < rows.length; n++) {
    const k = rows[n];
    const x = (boxes.x[k] - x0) * scale, y = (boxes.y[k] - y0) * scale;
    const reach = (boxes.reach[k] * scale) / density, ink = inks[of(k)];
    if (reach >= quality.reach) {
      large.push(k);
      continue;
    }
    if (reach < DOT) {
      for (let down = 0; down < dot; down++) {
        for (let across = 0; across < dot; across++) plot(x + across - dot / 2, y + down - dot / 2, ink);
      }
    } else {
      const ux = boxes.ux[k] * scale, uy = boxes.uy[k] * scale, vx = boxes.vx[k] * scale, vy = boxes.vy[k] * scale;
      sides(x, y, ux, uy, vx, vy, ink);
      sides(x, y, vx, vy, ux, uy, ink);
      if (isHeaded(selection, k)) {
        sides(x + 0.75 * ux - vx / 2, y + 0.75 * uy - vy / 2, ux / 4 + vx / 2, uy / 4 + vy / 2, 0, 0, ink);
        sides(x + 0.75 * ux + vx / 2, y + 0.75 * uy + vy / 2, ux / 4 - vx / 2, uy / 4 - vy / 2, 0, 0, ink);
      }
    }
    if (ringed !== undefined && ringed(k)) {
      const radius = radiusOf(boxes, k) * scale + RING * density;
      for (let turn = 0; turn < 2 * Math.PI; turn += 1 / radius) plot(x + radius * Math.cos(turn), y + radius * Math.sin(turn), 0xffffffff);
    }
  }
  context.putImageData(scratch, 0, 0);
  return large;
}
