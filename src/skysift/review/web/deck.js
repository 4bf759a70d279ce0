// The gallery, a page of chips at a time. A decided chip keeps its place, so that a slip can be seen and mended.

import { DENSITY, byId, number, plural, span } from "../../report/web/dom.js";
import { Gallery, chipCanvas, spotOf } from "../../report/web/gallery.js";
import { liesOn } from "./actions.js";
import { ACCEPTED, OPEN, REJECTED } from "./table.js";

const CHIP = { least: 48, context: 1.7 };
const [LEAST_SIDE, GAP, FRAME, CAPTION, PAINTED] = [104, 6, 2, 21, 128]; // As the styles have them.
const FOLLOW_AFTER = 150; // The map waits for the keys to rest.

export class Deck {
  /** The ground whose boxes are listed, in place of all that pass the filter. */
  task;
  /** The keys on each page that has been shown. */
  #pages = [[]];
  #at = 0;
  #size = 1;
  #across = 1;
  #following;

  constructor({ table, actions, imagery, map, news }) {
    Object.assign(this, { table, actions, imagery, map, news, selection: table.selection });
    this.gallery = new Gallery(byId("chips"), this.selection, { fill: (k) => this.#chip(k), open: (k) => this.#choose(k) });
    table.addEventListener("rows", ({ detail }) => {
      this.#fill();
      if (detail?.length) for (const k of this.rows) if (detail.includes(k)) this.gallery.refresh(k);
    });
    for (const name of ["listed", "order"]) byId(name).addEventListener("change", ({ target }) => (target.blur(), this.restart()));
    byId("page-back").onclick = () => this.turn(-1);
    byId("page-on").onclick = () => this.turn(1);
    byId("accept").onclick = () => this.judge((k) => actions.accept([k]));
    byId("reject").onclick = () => this.judge((k) => actions.reject(k));
    byId("accept-page").onclick = () => this.acceptPage();
    this.selection.addEventListener("choose", () => this.#updateControls());
    new ResizeObserver(() => this.#resize()).observe(byId("deck"));
    this.#resize();
  }

  get rows() {
    return this.gallery.rows;
  }

  /** Lists anew from the first page, as after a change of filter. */
  restart(task = this.task) {
    [this.task, this.#pages, this.#at] = [task, [[]], 0];
    this.table.showsRejected = !task && Number(byId("listed").value) === REJECTED;
    this.table.pinned = new Set();
    this.selection.setFilter({});
    byId("listed").hidden = byId("order").hidden = Boolean(task);
    byId("gallery-task").hidden = !task;
    this.#fill();
    this.selection.choose(this.rows[0]);
  }

  /** Decides the chosen box with `verdict(k)`, and if it is on this page, moves on. */
  judge(verdict) {
    const { chosen } = this.selection, position = this.rows.indexOf(chosen);
    if (chosen === undefined) return this.move(0);
    if (verdict(chosen) && position >= 0) this.#goTo(position + 1);
  }

  acceptPage() {
    const open = this.rows.filter((k) => this.table.boxes.state[k] === OPEN);
    if (!open.length || this.actions.accept(open)) this.turn(1);
  }

  /** By chips along a row, or with `down`, by rows. */
  move(by, down = false) {
    const position = this.rows.indexOf(this.selection.chosen), next = position + by * (down ? this.#across : 1);
    if (position < 0) this.#choose(this.rows.find((k) => this.table.boxes.state[k] === OPEN) ?? this.rows[0]);
    else if (!down || next in this.rows) this.#goTo(next);
  }

  /** Past the last page it starts again with what was skipped, if anything was. */
  turn(by, chosen = 0) {
    if (this.#at + by < 0) return;
    if (this.#at + by === this.#pages.length && !this.#unseen(1).length) {
      if (this.task || Number(byId("listed").value) !== OPEN) return;
      this.restart();
    } else {
      this.#pages[(this.#at += by)] ??= [];
      this.#fill();
    }
    this.#choose(this.rows.at(chosen));
  }

  /** Brings up the box that an edit changed, as after an undo. */
  reveal(edit) {
    const key = edit?.changes?.findLast(({ table }) => table === "decisions")?.id;
    const page = this.#pages.findIndex((keys) => keys.includes(key)), k = this.table.rowOf(key);
    if (page >= 0 && page !== this.#at) (this.#at = page), this.#fill();
    if (this.rows.includes(k)) this.#choose(k);
  }

  #goTo(position) {
    if (position < 0) this.turn(-1, -1);
    else if (position >= this.rows.length) this.turn(1);
    else this.#choose(this.rows[position]);
  }

  #choose(k) {
    clearTimeout(this.#following);
    if (k === undefined) return;
    this.selection.choose(k);
    this.gallery.focus(this.rows.indexOf(k));
    if (!this.task) this.#following = setTimeout(() => this.selection.chosen === k && this.map.find(k), FOLLOW_AFTER);
  }

  #isListed() {
    const { boxes } = this.table, { task } = this, wanted = Number(byId("listed").value);
    return task ? (k) => boxes.state[k] !== REJECTED && (task.label ?? boxes.label[k]) === boxes.label[k] && liesOn(boxes, k, task) : (k) => boxes.state[k] === wanted;
  }

  /** The next rows of the list that have been on no page. */
  #unseen(count) {
    const { views } = this.selection, { key } = this.table.boxes, isListed = this.#isListed();
    const seen = new Set(this.#pages.flat()), backwards = !this.task && byId("order").value === "weakest", found = [];
    for (let n = 0; n < views.length && found.length < count; n++) {
      const k = views[backwards ? views.length - 1 - n : n];
      if (isListed(k) && !seen.has(key[k])) found.push(k);
    }
    return found;
  }

  /** Shows the page without the boxes that are gone, and fills it up. */
  #fill() {
    const { table, selection } = this, { key, state, overruled, score } = table.boxes;
    const stays = (k) => k !== undefined && (state[k] !== OPEN || (!overruled[k] && score[k] >= selection.filter.score));
    const kept = this.#pages[this.#at].map((each) => table.rowOf(each)).filter(stays).slice(0, this.#size);
    this.#pages[this.#at] = kept.map((k) => key[k]);
    const coming = this.#unseen(2 * this.#size - kept.length), rows = [...kept, ...coming.splice(0, this.#size - kept.length)];
    this.#pages[this.#at] = rows.map((k) => key[k]);
    const unpinned = rows.some((k) => state[k] === REJECTED && !table.pinned.has(key[k]));
    table.pinned = new Set(this.#pages[this.#at]);
    if (unpinned) selection.setFilter({});
    this.gallery.show(rows, { whole: true });
    if (!kept.length && selection.chosen === undefined && rows.length) selection.choose(rows[0]);
    this.#updateControls();
    this.describe();
    for (const k of coming) this.#prefetch(k);
  }

  #prefetch(k) {
    const { scene, x, y, side } = spotOf(this.selection, k, CHIP);
    const rect = { x0: x - side / 2, y0: y - side / 2, x1: x + side / 2, y1: y + side / 2 };
    for (const tile of this.imagery.tilesOf(scene, rect, (PAINTED * DENSITY) / side)) tile.bitmap();
  }

  #chip(k) {
    const { selection } = this, { state, label, modelScore } = selection.boxes;
    const badge = { [ACCEPTED]: ["badge yes", "✓"], [REJECTED]: ["badge no", "✕"] }[state[k]];
    return [
      chipCanvas(selection, this.imagery.tilesOf, spotOf(selection, k, CHIP), k),
      span("name", selection.classes[label[k]].name),
      span("quiet", state[k] === OPEN ? number(modelScore[k], 2) : ""),
      span("badges", ...(badge ? [span(...badge)] : [])),
    ];
  }

  #updateControls() {
    byId("accept").disabled = byId("reject").disabled = this.selection.chosen === undefined;
    byId("accept-page").disabled = !this.rows.some((k) => this.table.boxes.state[k] === OPEN);
    byId("page-back").disabled = !this.#at;
    byId("page-on").disabled = !this.rows.length;
  }

  /** Writes how many boxes are listed, or why none is. */
  describe() {
    const { views } = this.selection, isListed = this.#isListed(), wanted = Number(byId("listed").value);
    let count = 0;
    for (let n = 0; n < views.length; n++) count += isListed(views[n]);
    byId("gallery-count").textContent = !this.task && wanted === OPEN ? `${number(count)} left` : plural(count, "box");
    byId("no-chips").hidden = this.rows.length > 0;
    const [title, advice] = this.#whyEmpty(wanted);
    [byId("no-chips").firstChild.textContent, byId("no-chips").lastChild.textContent] = [title, advice];
  }

  #whyEmpty(wanted) {
    const { status } = this.news;
    if (this.task) return ["No box in the frame", "Draw any object that was missed, and then mark the ground as checked."];
    if (wanted !== OPEN) return [`No ${wanted === ACCEPTED ? "accepted" : "rejected"} boxes`, "None passes the filters on the left."];
    if (!status?.scanned) return ["Scanning…", "Boxes appear here as they are found. You can draw meanwhile."];
    if (this.table.boxes.state.includes(ACCEPTED)) return ["Nothing left to check", "Lower the minimum score to see weaker boxes, or go on to Teach, Estimate or Export."];
    return ["Nothing was found", "Lower the minimum score, or draw about 20 of your objects and teach them."];
  }

  #resize() {
    const { clientWidth, clientHeight } = byId("deck");
    this.#across = Math.max(Math.floor(clientWidth / (LEAST_SIDE + FRAME + GAP)), 1);
    const widest = Math.floor(clientWidth / this.#across) - FRAME - GAP;
    const down = Math.max(Math.round(clientHeight / (widest + FRAME + CAPTION + GAP)), 1);
    const side = Math.min(widest, Math.floor(clientHeight / down) - FRAME - CAPTION - GAP);
    this.#across = Math.max(Math.floor(clientWidth / (side + FRAME + GAP)), 1);
    byId("chips").style.setProperty("--chip", `${side}px`);
    this.#size = this.#across * down;
    this.#fill();
  }
}
