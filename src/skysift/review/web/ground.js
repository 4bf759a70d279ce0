// Checked ground on the map, and the task: one framed piece of ground that Teach or Estimate asks the user to check.

import { byId } from "../../report/web/dom.js";
import { ALL_IMAGES } from "../../report/web/selection.js";
import { rectAround } from "../../report/web/sheet.js";

/** Event: "task", when another is shown, or none. */
export class Ground extends EventTarget {
  /** { image, rings, words }, and the `label` if it is about one class. */
  task;
  #finishing;

  constructor({ store, table, map, classes, actions, deck }) {
    super();
    Object.assign(this, { store, table, map, classes, actions, deck });
    map.addLayer("checked", 3, (view) => this.#paintChecked(view));
    map.addLayer("task", 10, (view) => this.#paintTask(view), { shown: false });
    let painted;
    table.addEventListener("rows", () => {
      const state = JSON.stringify([[...store.tables.ground.keys()], this.stale()]);
      if (state !== painted) this.#repaint();
      painted = state;
    });
    byId("finish").onclick = () => this.finish();
  }

  /** The classes that matter now: the one being counted, or else all that have an accepted box. */
  get labels() {
    return this.table.onlyLabel === undefined ? [...this.classes.accepted().keys()] : [this.table.onlyLabel];
  }

  /** The ids of the ground that was not checked for all of those. */
  stale() {
    const wanted = this.store.tables.ground.size ? this.labels : [];
    return [...this.store.tables.ground].filter(([, { labels }]) => !wanted.every((label) => labels.includes(label))).map(([id]) => id);
  }

  show(task) {
    const { map, table } = this, same = JSON.stringify(task) === JSON.stringify(this.task);
    if (same) return;
    [this.task, table.onlyLabel] = [task, task?.label];
    byId("task").hidden = !task;
    byId("task").firstChild.textContent = task?.words ?? "";
    this.dispatchEvent(new Event("task"));
    map.showLayer("task", Boolean(task));
    map.layers.task.repaint();
    this.#repaint();
    if (task) {
      table.selection.filter.image = ALL_IMAGES;
      this.classes.reveal(this.labels);
    }
    this.deck.restart(task ?? null);
    if (!task) return;
    const { x0, y0, x1, y1 } = rectAround(this.#onSheet(task.image, task.rings.flat())), margin = Math.max(x1 - x0, y1 - y0) / 25;
    map.leaflet.invalidateSize();
    map.fit({ x0: x0 - margin, y0: y0 - margin, x1: x1 + margin, y1: y1 + margin });
  }

  /** The server says what comes next, so a second press meanwhile does nothing. */
  finish() {
    const { task, store } = this;
    if (!task || store.pending.includes(this.#finishing)) return;
    this.#finishing = this.actions.markGround([task], task.label === undefined ? this.classes.ticked : [task.label]);
  }

  #repaint() {
    byId("stale-key").hidden = !(this.staleIds = new Set(this.stale())).size;
    this.map.layers.checked.repaint();
  }

  #onSheet(image, ring) {
    return ring.map((point) => this.map.sheet.places[image].toSheet(...point));
  }

  #paintChecked(view) {
    const { context, density } = view;
    view.clear();
    for (const [id, { image, ring }] of this.store.tables.ground) {
      const points = this.#onSheet(image, ring), stale = this.staleIds?.has(id);
      if (!view.meets(rectAround(points), 4)) continue;
      context.beginPath();
      view.trace(points, true);
      if (!stale) Object.assign(context, { fillStyle: "#4ade8020" }).fill();
      context.setLineDash(stale ? [8 * density, 5 * density] : []);
      view.stroke(stale ? "#ffb454" : "#4ade80", 1.25);
    }
  }

  #paintTask(view) {
    const { context, width, height } = view;
    view.clear();
    if (!this.task) return;
    const trace = () => this.task.rings.forEach((ring) => view.trace(this.#onSheet(this.task.image, ring), true));
    context.beginPath();
    context.rect(0, 0, width, height);
    trace();
    Object.assign(context, { fillStyle: "#0b0e1290" }).fill("evenodd");
    context.beginPath();
    trace();
    view.stroke("#5cc8ff", 2);
  }
}
