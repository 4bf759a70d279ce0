// The boxes that the page shows: the round's detections, with the user's decisions in their place.

import { Selection } from "../../report/web/selection.js";

export const [OPEN, ACCEPTED, REJECTED] = [0, 1, 2];
const SHAPE = ["x", "y", "ux", "uy", "vx", "vy"];
const DETECTED = ["scene", "key", "label", "score", ...SHAPE]; // As in Session.table.
const DECIDED = 2; // A score that passes any minimum.
const GREY = [130, 138, 150];

/**
 * Beside the columns of report/web/boxes.js, its boxes have `state`, `modelScore`, and `overruled` for a detection
 * that a decision or checked ground has answered. Event: "rows", whose `detail` lists the rows that changed in place,
 * or is null after the table was made anew.
 */
export class Table extends EventTarget {
  /** Whether rejected boxes are shown, and the keys of boxes that are shown whatever their state. */
  showsRejected = false;
  pinned = new Set();
  /** If set, the one class whose undecided boxes are shown. */
  onlyLabel;

  #detected = Object.fromEntries(DETECTED.map((name) => [name, new Float64Array()]));
  #detectedRows = new Map();
  #otherRows = new Map();
  #overruled = [];

  constructor(scenes, palette, store) {
    super();
    Object.assign(this, { palette, store });
    this.selection = new Selection(scenes, this.#classes(), this.#boxes());
    this.selection.filter.test = (k) => this.#shows(k);
    this.#restyle();
    store.addEventListener("edit", ({ detail }) => this.#edited(detail));
  }

  get boxes() {
    return this.selection.boxes;
  }

  rowOf(key) {
    return this.#detectedRows.get(key) ?? this.#otherRows.get(key);
  }

  /** Whether the model found it, rather than the user or an earlier round. */
  isDetected(k) {
    return k < this.#detected.key.length;
  }

  /** The box as a row of the store, accepted unless `changes` say otherwise. */
  decision(k, changes) {
    const { boxes } = this;
    return ["decisions", boxes.key[k], { image: boxes.scene[k], label: boxes.label[k], accepted: true, box: SHAPE.map((name) => boxes[name][k]), ...changes }];
  }

  setDetections(values, overruled) {
    const count = values.length / DETECTED.length;
    this.#detected = Object.fromEntries(DETECTED.map((name, n) => [name, values.subarray(n * count, (n + 1) * count)]));
    this.#detectedRows = new Map();
    this.#detected.key.forEach((key, k) => this.#detectedRows.set(key, k));
    this.#overruled = overruled;
    this.#rebuild();
  }

  setOverruled(keys) {
    if (keys.length === this.#overruled.length && keys.every((key, n) => key === this.#overruled[n])) return;
    this.#overruled = keys;
    this.#overrule(this.boxes);
    this.selection.setFilter({});
    this.dispatchEvent(new CustomEvent("rows", { detail: [] }));
  }

  #shows(k) {
    const { state, overruled, label, key } = this.selection.boxes;
    if (state[k] === OPEN) return overruled[k] === 0 && (this.onlyLabel === undefined || label[k] === this.onlyLabel);
    return state[k] === ACCEPTED || this.showsRejected || this.pinned.has(key[k]);
  }

  /** By id. An id that was undone leaves a gap. */
  #classes() {
    const { classes } = this.store.tables, length = Math.max(0, ...classes.keys(), this.#detected.label.reduce((a, b) => Math.max(a, b), 0)) + 1;
    return Array.from({ length }, (_, id) => ({ name: classes.get(id)?.name ?? "", colour: this.palette[id % this.palette.length] }));
  }

  #boxes() {
    const { decisions } = this.store.tables, detected = this.#detected;
    const others = [...decisions.keys()].filter((key) => !this.#detectedRows.has(key));
    this.#otherRows = new Map(others.map((key, n) => [key, detected.key.length + n]));
    const count = detected.key.length + others.length;
    const boxes = { count, modelScore: new Float64Array(count).fill(NaN) };
    for (const name of DETECTED) (boxes[name] = new (["scene", "label"].includes(name) ? Int32Array : Float64Array)(count)).set(detected[name]);
    for (const name of ["state", "voided", "overruled"]) boxes[name] = new Uint8Array(count);
    boxes.modelScore.set(detected.score);
    for (const [key, row] of decisions) this.#write(boxes, this.rowOf(key), key, row);
    this.#overrule(boxes);
    return boxes;
  }

  #overrule({ overruled }) {
    overruled.fill(0);
    for (const key of this.#overruled) if (this.#detectedRows.has(key)) overruled[this.#detectedRows.get(key)] = 1;
  }

  /** Without a decision, the row is its detection again. */
  #write(boxes, k, key, decision) {
    if (decision) {
      [boxes.key[k], boxes.scene[k], boxes.label[k], boxes.score[k]] = [key, decision.image, decision.label, DECIDED];
      SHAPE.forEach((name, n) => (boxes[name][k] = decision.box[n]));
    } else for (const name of DETECTED) boxes[name][k] = this.#detected[name][k];
    boxes.state[k] = !decision ? OPEN : decision.accepted ? ACCEPTED : REJECTED;
    boxes.voided[k] = boxes.state[k] === REJECTED;
  }

  /** Accepting, rejecting and reclassing move nothing, so they need no new table. */
  #edited(changes) {
    const { boxes } = this;
    const staysPut = ({ table, id, after }) => {
      if (table !== "decisions") return table === "ground";
      const k = this.rowOf(id), box = after?.box ?? SHAPE.map((name) => this.#detected[name][k]);
      return k !== undefined && SHAPE.every((name, n) => boxes[name][k] === box[n]);
    };
    if (!changes?.every(staysPut)) return this.#rebuild();
    const decided = changes.filter(({ table }) => table === "decisions");
    for (const { id, after } of decided) this.#write(boxes, this.rowOf(id), id, after);
    this.selection.setFilter({});
    this.dispatchEvent(new CustomEvent("rows", { detail: decided.map(({ id }) => this.rowOf(id)) }));
  }

  #rebuild() {
    const classes = this.#classes();
    this.selection.style.colours = [GREY, ...classes.map(({ colour }) => colour)];
    this.selection.setBoxes(this.#boxes(), classes);
    this.dispatchEvent(new CustomEvent("rows", { detail: null }));
  }

  #restyle() {
    const { selection } = this;
    selection.setStyle({
      colours: [GREY, ...selection.classes.map(({ colour }) => colour)],
      colour: (k) => (selection.boxes.state[k] === REJECTED ? 0 : selection.boxes.label[k] + 1),
      dashed: (k) => selection.boxes.state[k] === OPEN,
    });
  }
}
