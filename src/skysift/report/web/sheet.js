// The plane that the map shows, with x to the right and y down. Each site of report/layout.py is a panel on it,
// and so is each scene that has no place on the ground. Panels lie side by side.
//
// A scene is { name, width, height }, and optionally:
//   headed   its boxes have noses
//   frame    it is this frame of a video
//   hidden   it has boxes and chips, but is no part of the mosaic
//   map      { site, matrix, metres, north, outline?, core? }: the 3 x 3 transform from its pixels to its site's
//            plane, by rows; the metres in a unit of that plane; the degrees clockwise from up to true north; the
//            pixels around what lies below the horizon; and the part of the plane where it lies on top

import { reachOf } from "./boxes.js";

const IDENTITY = [1, 0, 0, 0, 1, 0, 0, 0, 1];

/** NaN beyond the horizon. */
function transformed(m, x, y) {
  const w = m[6] * x + m[7] * y + m[8];
  return w > 0 ? [(m[0] * x + m[1] * y + m[2]) / w, (m[3] * x + m[4] * y + m[5]) / w] : [NaN, NaN];
}

function inverted([a, b, c, d, e, f, g, h, i]) {
  const adjugate = [e * i - f * h, c * h - b * i, b * f - c * e, f * g - d * i, a * i - c * g, c * d - a * f, d * h - e * g, b * g - a * h, a * e - b * d];
  const determinant = a * adjugate[0] + b * adjugate[3] + c * adjugate[6];
  return adjugate.map((value) => value / determinant);
}

/** The { x0, y0, x1, y1 } around some points. */
export function rectAround(points) {
  const rect = { x0: Infinity, y0: Infinity, x1: -Infinity, y1: -Infinity };
  for (const [x, y] of points) {
    [rect.x0, rect.y0, rect.x1, rect.y1] = [Math.min(rect.x0, x), Math.min(rect.y0, y), Math.max(rect.x1, x), Math.max(rect.y1, y)];
  }
  return rect;
}

export const cornersOfRect = ({ x0, y0, x1, y1 }) => [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];
export const rectsMeet = (a, b) => a.x0 < b.x1 && a.y0 < b.y1 && a.x1 > b.x0 && a.y1 > b.y0;

/** Where one scene lies. Without a `map` that is in its own pixels, as for a chip. */
export class Place {
  constructor(scene, map, { left = 0, top = 0, zoom = 1 } = {}) {
    const m = map?.matrix ?? IDENTITY;
    this.scene = scene;
    /** Whether it has a panel to itself, rather than a place on the ground. */
    this.alone = !map;
    this.matrix = m.map((value, n) => (n < 6 ? zoom * value + (n < 3 ? left : top) * m[6 + (n % 3)] : value));
    this.inverse = inverted(this.matrix);
    this.flat = !m[6] && !m[7];
    this.partial = Boolean(map?.outline);
    this.pixels = map?.outline ?? cornersOfRect({ x0: 0, y0: 0, x1: scene.width, y1: scene.height });
    this.footprint = this.pixels.map(([x, y]) => this.toSheet(x, y));
    this.rect = rectAround(this.footprint);
    this.core = map?.core?.map(([x, y]) => [left + zoom * x, top + zoom * y]);
    [this.metres, this.north] = map ? [map.metres / zoom, map.north] : [];
  }

  toSheet(x, y) {
    return transformed(this.matrix, x, y);
  }

  toPixels(x, y) {
    return transformed(this.inverse, x, y);
  }

  /** The sheet's x and y per pixel along x, and then per pixel along y, at a pixel. */
  slopeAt(x, y) {
    const m = this.matrix, w = m[6] * x + m[7] * y + m[8];
    const [sx, sy] = this.toSheet(x, y);
    return [(m[0] - sx * m[6]) / w, (m[3] - sy * m[6]) / w, (m[1] - sx * m[7]) / w, (m[4] - sy * m[7]) / w];
  }

  /** Whether a pixel is in the part of the scene that is shown. */
  holds(x, y) {
    const sides = this.pixels.map(([ax, ay], n) => {
      const [bx, by] = this.pixels.at(n - 1);
      return (bx - ax) * (y - ay) - (by - ay) * (x - ax);
    });
    return sides.every((side) => side >= 0) || sides.every((side) => side <= 0);
  }
}

/** Gives each panel a left, a top and a zoom, in rows that make a sheet about `aspect` times as wide as high. */
function arrange(panels, aspect) {
  const side = ({ rect }) => Math.max(rect.x1 - rect.x0, rect.y1 - rect.y0);
  const widest = Math.max(0, ...panels.filter(({ site }) => site !== undefined).map(side));
  for (const panel of panels) {
    const zoom = Math.max(1, widest / (2 * Math.sqrt(panels.length) * side(panel))); // Else it is lost beside a wide site.
    Object.assign(panel, { zoom, width: zoom * (panel.rect.x1 - panel.rect.x0), height: zoom * (panel.rect.y1 - panel.rect.y0) });
  }
  const area = panels.reduce((sum, { width, height }) => sum + width * height, 0);
  const gap = Math.ceil(Math.sqrt(area / panels.length) / (widest ? 8 : 25));
  let [x, y, bottom] = [0, 0, 0];
  for (const panel of panels) {
    const { rect, zoom, width, height } = panel;
    if (x && x + width / 2 > Math.sqrt(area * aspect)) [x, y] = [0, bottom + gap];
    Object.assign(panel, { left: x - zoom * rect.x0, top: y - zoom * rect.y0, rect: { x0: x, y0: y, x1: x + width, y1: y + height } });
    [x, bottom] = [x + width + gap, Math.max(bottom, y + height)];
  }
}

export class Sheet {
  /** With `sideBySide`, every scene lies in its own pixels. `include(scene)` may leave some out. */
  constructor(scenes, { sideBySide = false, aspect = 1, include = () => true } = {}) {
    const [sites, panels] = [new Map(), []];
    const panelOf = scenes.map((scene) => {
      const map = sideBySide ? undefined : scene.map;
      if (!include(scene) || (scene.hidden && !map)) return undefined;
      const panel = sites.get(map?.site) ?? { site: map?.site, points: [] };
      if (!panel.points.length) panels.push(panel);
      if (map) sites.set(map.site, panel);
      panel.points.push(...new Place(scene, map).footprint);
      return panel;
    });
    for (const panel of panels) panel.rect = rectAround(panel.points);
    arrange(panels, aspect);
    this.sideBySide = sideBySide;
    this.panels = panels;
    /** The panel of each site, by its number. A point of the site's plane lies at `left + zoom * x`. */
    this.sites = sites;
    /** For each scene its Place, if it has one on this sheet. */
    this.places = scenes.map((scene, k) => panelOf[k] && new Place(scene, sideBySide ? undefined : scene.map, panelOf[k]));
    this.shown = this.places.filter((place) => place && !place.scene.hidden);
    this.rect = rectAround(panels.flatMap(({ rect }) => cornersOfRect(rect)));
  }

  /** The same boxes on the sheet, with the `reach` of each. One that has no place here has NaN for its x. */
  carry(boxes) {
    const { count, scene, x, y, ux, uy, vx, vy } = boxes;
    const to = { count, x: new Float64Array(count).fill(NaN), y: new Float64Array(count) };
    for (const name of ["ux", "uy", "vx", "vy", "reach"]) to[name] = new Float32Array(count);
    for (let k = 0; k < count; k++) {
      const place = this.places[scene[k]];
      if (!place || (place.partial && !place.holds(x[k], y[k]))) continue;
      const m = place.matrix, w = m[6] * x[k] + m[7] * y[k] + m[8];
      const sx = (to.x[k] = (m[0] * x[k] + m[1] * y[k] + m[2]) / w), sy = (to.y[k] = (m[3] * x[k] + m[4] * y[k] + m[5]) / w);
      const a = (m[0] - sx * m[6]) / w, b = (m[3] - sy * m[6]) / w, c = (m[1] - sx * m[7]) / w, d = (m[4] - sy * m[7]) / w;
      to.ux[k] = a * ux[k] + c * uy[k], to.uy[k] = b * ux[k] + d * uy[k];
      to.vx[k] = a * vx[k] + c * vy[k], to.vy[k] = b * vx[k] + d * vy[k];
      to.reach[k] = reachOf(to, k);
    }
    return to;
  }

  /** The shown place that is nearest to a point, and among those that hold it, the one whose middle is. */
  nearest(x, y) {
    let [best, least] = [undefined, [Infinity, Infinity]];
    for (const place of this.shown) {
      const { x0, y0, x1, y1 } = place.rect;
      const outside = place.holds(...place.toPixels(x, y)) ? -1 : Math.hypot(Math.max(x0 - x, x - x1, 0), Math.max(y0 - y, y - y1, 0));
      const off = Math.hypot(x - (x0 + x1) / 2, y - (y0 + y1) / 2);
      if (outside < least[0] || (outside === least[0] && off < least[1])) [best, least] = [place, [outside, off]];
    }
    return best;
  }
}
