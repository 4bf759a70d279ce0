// What the user can do to the project. Each is one edit, and so one step of undo.

import { plural } from "../../report/web/dom.js";
import { laterId, newId } from "./store.js";
import { OPEN } from "./table.js";
import { say } from "./toasts.js";

/** By the even-odd rule. */
export function ringHolds(ring, x, y) {
  let inside = false;
  for (let n = 0, [ax, ay] = ring.at(-1); n < ring.length; [ax, ay] = ring[n++]) {
    const [bx, by] = ring[n];
    if (ay > y !== by > y && x < ax + ((y - ay) * (bx - ax)) / (by - ay)) inside = !inside;
  }
  return inside;
}

/** Whether a box's middle lies on some ground, which is { image, rings }. */
export const liesOn = ({ scene, x, y }, k, { image, rings }) => scene[k] === image && rings.some((ring) => ringHolds(ring, x[k], y[k]));

/** Each returns the edit that it made, or nothing if it made none. */
export class Actions {
  constructor(store, news, table) {
    Object.assign(this, { store, news, table });
  }

  /** Nothing more is taken while edits cannot be saved, so that little can be lost. */
  get #able() {
    const able = !this.store.trouble && !this.news.trouble;
    if (!able) say("Editing is paused until edits can be saved again.");
    return able;
  }

  #edit(words, rows) {
    return rows.length && this.#able ? this.store.edit(words, rows) : undefined;
  }

  #nameOf(label) {
    return this.store.tables.classes.get(label).name;
  }

  accept(rows) {
    return this.#edit(`accept ${plural(rows.length, "box")}`, Array.from(rows, (k) => this.table.decision(k)));
  }

  reject(k) {
    return this.#edit("reject a box", [this.table.decision(k, { accepted: false })]);
  }

  reclass(k, label) {
    return this.#edit(`accept a box as ${this.#nameOf(label)}`, [this.table.decision(k, { label })]);
  }

  reshape(k, box, verb) {
    return this.#edit(`${verb} a box`, [this.table.decision(k, { box })]);
  }

  draw(image, label, box) {
    return this.#edit("draw a box", [["decisions", newId(), { image, label, accepted: true, box }]]);
  }

  /** A box that the model found is rejected, since it would come back otherwise. */
  remove(k) {
    const { table } = this;
    return this.#edit("delete a box", [table.isDetected(k) ? table.decision(k, { accepted: false }) : ["decisions", table.boxes.key[k], null]]);
  }

  nameClass(id, name) {
    return this.#edit(this.store.tables.classes.has(id) ? `rename ${this.#nameOf(id)}` : `add the class ${name}`, [["classes", id, { name }]]);
  }

  /** Says that `pieces` of ground hold no more of the classes `labels` than is shown, and accepts what is shown. */
  markGround(pieces, labels) {
    const { boxes, selection } = this.table, wanted = new Set(labels);
    const shown = selection.rows.filter((k) => boxes.state[k] === OPEN && wanted.has(boxes.label[k]) && pieces.some((piece) => liesOn(boxes, k, piece)));
    const ground = pieces.flatMap(({ image, rings }) => rings.map((ring) => ["ground", laterId(), { image, ring, labels }]));
    const edit = ground.length && this.#edit("mark ground as checked", [...ground, ...Array.from(shown, (k) => this.table.decision(k))]);
    if (edit) say(`Marked as checked${shown.length ? `, accepting ${plural(shown.length, "box")}` : ""}.`);
    return edit;
  }

  unmarkGround(id) {
    const edit = this.#edit("unmark ground", [["ground", id, null]]);
    if (edit) say("That ground is no longer marked as checked. Its boxes stay.");
    return edit;
  }

  /** Says that ground which was checked for other classes lacks no object of `labels` either. */
  extendGround(ids, labels) {
    const { ground } = this.store.tables;
    const rows = ids.map((id) => ["ground", id, { ...ground.get(id), labels: [...new Set([...ground.get(id).labels, ...labels])] }]);
    return this.#edit("mark ground as checked for more classes", rows);
  }

  undo() {
    const edit = this.store.undos.length && this.#able && this.store.undo();
    if (edit) say(`Undone: ${edit.words}.`);
    return edit;
  }

  redo() {
    const edit = this.store.redos.length && this.#able && this.store.redo();
    if (edit) say(`Redone: ${edit.words}.`);
    return edit;
  }
}
