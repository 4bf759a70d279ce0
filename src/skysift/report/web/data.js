// Reading what report/contents.py put into the page.

import { rectsMeet } from "./sheet.js";

const MISSING = -(2 ** 31);

function blobOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let k = 0; k < text.length; k++) bytes[k] = text.charCodeAt(k);
  return new Blob([bytes]);
}

/** A table of report/packing.py, as its `count` and an array for each column. */
export async function unpack({ length, columns, data }) {
  const stream = blobOf(data).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const arrays = columns.map(([name, steps, whole], column) => {
    const values = whole ? new Int32Array(length) : new Float64Array(length);
    for (let k = 0, at = 4 * column * length; k < length; k++, at++) {
      const value = bytes[at] | (bytes[at + length] << 8) | (bytes[at + 2 * length] << 16) | (bytes[at + 3 * length] << 24);
      values[k] = value === MISSING ? NaN : value / steps;
    }
    return [name, values];
  });
  return { count: length, ...Object.fromEntries(arrays) };
}

function packedTile([x0, y0, x1, y1, step, base64]) {
  let bitmap;
  return { x0, y0, x1, y1, step, bitmap: () => (bitmap ??= createImageBitmap(blobOf(base64)).then((made) => (bitmap = made))) };
}

/** The report, with its tables unpacked and each scene's tiles, heat map and windows ready to paint. */
export async function readReport(json) {
  const report = JSON.parse(json);
  const tables = [report.boxes, report.chips, report.columns, report.windows, report.others];
  const [boxes, chips, further, windows, others] = await Promise.all(tables.map((table) => table && unpack(table)));
  for (const scene of report.scenes) {
    scene.tiles = scene.tiles.map(packedTile);
    scene.heat &&= packedTile([0, 0, scene.width, scene.height, undefined, scene.heat]);
    if (scene.scanned !== undefined) scene.windows = [];
  }
  for (let k = 0; k < windows.count; k++) {
    report.scenes[windows.scene[k]].windows.push({ x0: windows.x0[k], y0: windows.y0[k], x1: windows.x1[k], y1: windows.y1[k] });
  }
  const texts = new Map(Object.entries(report.columns.texts));
  const columns = new Map(report.columns.columns.map(([name, steps]) => [name, { values: further[name], decimals: Math.log10(steps), texts: texts.get(name) }]));
  return { ...report, boxes: { ...boxes, sharp: chips.sharp }, columns, others };
}

/** The overview, and over it the finer tiles once they would show more. A hidden scene has only its chips. */
export function packedImagery({ tiles, hidden }, rect, scale) {
  const coarsest = tiles[0]?.step;
  return tiles.filter((tile) => rectsMeet(tile, rect) && (hidden || tile.step === coarsest || coarsest * scale > 1));
}
