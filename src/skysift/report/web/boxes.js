// Boxes are a table of columns, each an array with a value for every row:
//
//   count            how many rows there are
//   scene, label     indices into the scenes and the classes
//   score            from 0 to 1, or more for a box that passes any minimum
//   x, y             the centre, in its scene's pixels
//   ux, uy, vx, vy   half the box along itself and across; a headed box faces along u
//   repeat           optional: 1 for a further view of an object that another row stands for
//   voided           optional: 1 for a box that is drawn and never counted
//   key              optional: names a box, so that it stays chosen when the table is replaced
//
// Any other column is the page's own.

export function cornersOf(boxes, k) {
  const [x, y, ux, uy, vx, vy] = [boxes.x[k], boxes.y[k], boxes.ux[k], boxes.uy[k], boxes.vx[k], boxes.vy[k]];
  return [[x - ux - vx, y - uy - vy], [x + ux - vx, y + uy - vy], [x + ux + vx, y + uy + vy], [x - ux + vx, y - uy + vy]];
}

/** From the centre to the furthest side of the upright hull. */
export const reachOf = ({ ux, uy, vx, vy }, k) =>
  Math.max(Math.abs(ux[k]) + Math.abs(vx[k]), Math.abs(uy[k]) + Math.abs(vy[k]));

/** Among `rows`, the box at (x, y), the smallest if several are, or else the nearest within `slack`. */
export function boxAt(boxes, rows, x, y, slack) {
  let [best, least] = [undefined, slack];
  for (const k of rows) {
    const dx = x - boxes.x[k], dy = y - boxes.y[k];
    if (Math.max(Math.abs(dx), Math.abs(dy)) > reachOf(boxes, k) + slack) continue;
    const [ux, uy, vx, vy] = [boxes.ux[k], boxes.uy[k], boxes.vx[k], boxes.vy[k]];
    const area = Math.abs(ux * vy - uy * vx);
    const inside = Math.abs(dx * vy - dy * vx) < area && Math.abs(dx * uy - dy * ux) < area;
    const rank = inside ? -1 / area : Math.hypot(dx, dy);
    if (rank < least) [best, least] = [k, rank];
  }
  return best;
}
