// The gallery: a chip for each box of a list, painted as it scrolls into sight. It is a strip or a grid, as its
// container's style says.

import { reachOf } from "./boxes.js";
import { DENSITY, element, number, span } from "./dom.js";
import { strokeBox } from "./outlines.js";
import { View, paintTiles } from "./painting.js";
import { Place } from "./sheet.js";

const CHIP = 128;
const BATCH = 32;

/** The square of its scene that a box's chip shows: { scene, x, y, side }. */
export function spotOf({ boxes, scenes }, k, { least = 64, context = 1.3 } = {}) {
  const side = Math.max(Math.ceil(2 * context * reachOf(boxes, k)), least);
  return { scene: scenes[boxes.scene[k]], x: boxes.x[k], y: boxes.y[k], side };
}

/** A canvas that comes to show a spot, with the outline of box `k` if that is given. */
export function chipCanvas(selection, imagery, { scene, x, y, side }, k) {
  const canvas = element("canvas", { width: CHIP * DENSITY, height: CHIP * DENSITY });
  const view = new View(canvas, x - side / 2, y - side / 2, canvas.width / side, DENSITY);
  const { version } = selection;
  paintTiles(view, [[new Place(scene)]], imagery).then(() => {
    if (k !== undefined && version === selection.version) strokeBox(view, selection.boxes, k, selection);
  });
  return canvas;
}

/** A chip's words: the class and the score. */
export const captionOf = ({ boxes, classes }, k) => [span("name", classes[boxes.label[k]].name), span("quiet", number(boxes.score[k], 2))];

export class Gallery {
  rows = [];
  #version;

  /** `fill(k)` gives a chip's children, from chipCanvas, captionOf and spans of class "badge". `open(k)` is for a click. */
  constructor(container, selection, { fill, open }) {
    Object.assign(this, { container, selection, fill, open });
    container.classList.add("chips");
    container.addEventListener("scroll", () => this.#extend());
    container.addEventListener("focusin", ({ target }) => this.#makeTabStop(target));
    container.addEventListener("keydown", (event) => this.#move(event));
    container.addEventListener("wheel", ({ deltaY }) => (container.scrollLeft += deltaY), { passive: true });
    selection.addEventListener("choose", () => this.#markChosen());
  }

  /** Lists these rows. With `whole`, they are one page: all get their chips at once, and the focus keeps its place. */
  show(rows, { whole = false } = {}) {
    const { container, selection } = this;
    const { children } = container;
    const focused = [...children].indexOf(document.activeElement);
    const made = new Map(this.#version === selection.version ? Array.from(children, (chip) => [chip.row, chip]) : []);
    const chips = Array.from(whole ? rows : rows.slice(0, BATCH), (k) => made.get(k) ?? this.#chip(k));
    [this.rows, this.#version] = [rows, selection.version];
    if (chips.length !== children.length || chips.some((chip, n) => chip !== children[n])) {
      container.replaceChildren(...chips);
      container.scrollTo(0, 0);
      this.#makeTabStop(chips[0]);
      if (whole && focused >= 0) this.focus(Math.min(focused, chips.length - 1));
    }
    this.#markChosen();
  }

  /** Makes a row's chip anew, after that row was changed in place. */
  refresh(k) {
    [...this.container.children].find(({ row }) => row === k)?.replaceChildren(...this.fill(k));
  }

  /** Moves the focus to the chip at a position in the list. */
  focus(position) {
    while (this.container.childElementCount <= Math.min(position, this.rows.length - 1)) this.#append();
    this.container.children[position]?.focus();
  }

  #chip(k) {
    const chip = element("button", { className: "chip", tabIndex: -1, row: k, onclick: () => this.open(k) }, ...this.fill(k));
    chip.title = `${chip.querySelector(".name")?.textContent ?? ""} in ${this.selection.scenes[this.selection.boxes.scene[k]].name}`;
    return chip;
  }

  #append() {
    const { childElementCount: count } = this.container;
    this.container.append(...Array.from(this.rows.slice(count, count + BATCH), (k) => this.#chip(k)));
  }

  #extend() {
    const { scrollLeft, scrollTop, scrollWidth, scrollHeight, clientWidth, clientHeight } = this.container;
    if (scrollLeft + 2 * clientWidth >= scrollWidth && scrollTop + 2 * clientHeight >= scrollHeight) this.#append();
  }

  #markChosen() {
    for (const chip of this.container.children) chip.ariaCurrent = chip.row === this.selection.chosen ? "true" : null;
  }

  /** The gallery is one stop for the Tab key, and arrow keys move within it. */
  #makeTabStop(stop) {
    for (const chip of this.container.children) chip.tabIndex = chip === stop ? 0 : -1;
  }

  #move(event) {
    const chips = [...this.container.children], at = chips.indexOf(event.target);
    const across = chips.filter(({ offsetTop }) => offsetTop === chips[0].offsetTop).length;
    const vertical = across < chips.length && { ArrowUp: at - across, ArrowDown: at + across };
    const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, ...vertical }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    this.focus(next);
  }
}
