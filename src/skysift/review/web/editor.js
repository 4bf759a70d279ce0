// The map's tools: moving, resizing and turning the chosen box, drawing boxes, and marking ground.
//
// A shape here is { c, u, v } on the sheet, where right angles are those of the ground: a centre, and half of the box
// along itself and across.

import { toLatLng } from "../../report/web/map.js";
import { ALL_IMAGES } from "../../report/web/selection.js";
import { cornersOfRect, rectAround, rectsMeet } from "../../report/web/sheet.js";
import { ringHolds } from "./actions.js";
import { say } from "./toasts.js";

const SLOP = 4; // Screen pixels that the pointer may stray in a click.
const HANDLES_FROM = 9; // A box that reaches fewer screen pixels from its middle gets a ring instead.
const KNOB_OUT = 20;
const CORNERS = [[-1, -1], [1, -1], [1, 1], [-1, 1]];

const plus = (a, b, times = 1) => [a[0] + times * b[0], a[1] + times * b[1]];
const scaled = (a, times) => [a[0] * times, a[1] * times];
const length = (a) => Math.hypot(...a);
const cross = (a, b) => a[0] * b[1] - a[1] * b[0];
const turned = ([x, y], angle) => [x * Math.cos(angle) - y * Math.sin(angle), x * Math.sin(angle) + y * Math.cos(angle)];
const pointOn = ({ c, u, v }, [along, across]) => plus(plus(c, u, along), v, across);

function svg(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** With the sides that `signs` name moved by `shift`, and the opposite ones left in place. */
function resized(shape, signs, shift, least) {
  const { u, v } = shape, moves = [cross(shift, v) / cross(u, v), cross(u, shift) / cross(u, v)];
  const [along, across] = [u, v].map((axis, n) => (signs[n] ? Math.max(1 + (signs[n] * moves[n]) / 2, least / length(axis)) : 1));
  return { c: pointOn(shape, [signs[0] * (along - 1), signs[1] * (across - 1)]), u: scaled(u, along), v: scaled(v, across) };
}

/** Event: "tool", when the tool or the step within it has changed. */
export class Editor extends EventTarget {
  /** "select", "draw" or "ground". */
  tool = "select";
  /** What the pointer is in the middle of. */
  gesture;
  #aspect = 0.5;
  #layer = svg("svg", { class: "editor", "data-tool": "select" });

  /** `label()` gives the class to draw, and `labels()` those that ground is checked for. */
  constructor({ map, table, actions, store }, { label, labels }) {
    super();
    Object.assign(this, { map, table, actions, store, label, labels, selection: table.selection });
    map.container.append(this.#layer);
    L.DomEvent.disableClickPropagation(this.#layer);
    this.#layer.addEventListener("pointerdown", (event) => this.#press(event));
    this.#layer.addEventListener("pointermove", (event) => this.#move(event));
    this.#layer.addEventListener("pointerup", (event) => this.#release(event));
    this.#layer.addEventListener("pointercancel", () => this.cancel());
    this.#layer.addEventListener("contextmenu", (event) => event.preventDefault());
    map.leaflet.on("move zoomend resize", () => this.#paint());
    for (const name of ["choose", "change"]) this.selection.addEventListener(name, () => this.#paint());
  }

  use(tool) {
    this.tool = this.#layer.dataset.tool = tool;
    this.map.choosing = tool === "select";
    this.cancel();
  }

  cancel() {
    this.gesture = undefined;
    this.#paint();
    this.dispatchEvent(new Event("tool"));
  }

  /** Turns the chosen box by degrees clockwise. */
  turn(degrees) {
    this.#change("turn", (shape) => ({ ...shape, u: turned(shape.u, (degrees * Math.PI) / 180), v: turned(shape.v, (degrees * Math.PI) / 180) }));
  }

  /** Moves the chosen box by screen pixels. */
  nudge(shift) {
    this.#change("move", (shape) => ({ ...shape, c: plus(shape.c, shift, 1 / this.map.scaleAt()) }));
  }

  markView() {
    const { x, y } = this.map.leaflet.getSize();
    this.#mark(rectAround([this.#toSheet([0, 0]), this.#toSheet([x, y])]));
  }

  #change(verb, change) {
    const { chosen } = this.selection;
    if (chosen !== undefined) this.#reshape(chosen, change(this.#shapeOf(chosen)), verb);
  }

  #shapeOf(k) {
    const { x, y, ux, uy, vx, vy } = this.map.placed;
    return { c: [x[k], y[k]], u: [ux[k], uy[k]], v: [vx[k], vy[k]] };
  }

  #toSheet(point) {
    const { lat, lng } = this.map.leaflet.containerPointToLatLng(point);
    return [lng, -lat];
  }

  #toScreen(point) {
    const { leaflet } = this.map;
    const { x, y } = leaflet.layerPointToContainerPoint(leaflet.project(toLatLng(point)).subtract(leaflet.getPixelOrigin()));
    return [x, y];
  }

  #pointerAt({ clientX, clientY }) {
    const { left, top } = this.map.container.getBoundingClientRect();
    return this.#toSheet([clientX - left, clientY - top]);
  }

  /** As the store has it, with its corners clockwise; nothing if its middle is off the image. */
  #stored({ c, u, v }, place) {
    const centre = place?.toPixels(...c);
    if (!place?.holds(...centre)) return void say("The middle of a box must lie on its image.");
    const [along, across] = [u, v].map((axis) => plus(place.toPixels(...plus(c, axis)), centre, -1));
    return [...centre, ...along, ...scaled(across, Math.sign(cross(along, across)))].map((value) => Math.round(value * 1000) / 1000);
  }

  #reshape(k, shape, verb) {
    const box = this.#stored(shape, this.map.sheet.places[this.table.boxes.scene[k]]);
    if (box) this.actions.reshape(k, box, verb);
  }

  #press(event) {
    const at = this.#pointerAt(event), { chosen } = this.selection, { handle } = event.target.dataset;
    this.#layer.setPointerCapture(event.pointerId);
    if (event.button) this.panning = true;
    else if (this.gesture) this.#move(event);
    else if (this.tool !== "select") this.gesture = { kind: this.tool, from: at, to: at, upright: event.shiftKey };
    else if (handle) this.gesture = { kind: "handle", handle, from: at, to: at, key: this.table.boxes.key[chosen], shape: this.#shapeOf(chosen) };
  }

  #move(event) {
    const { gesture } = this;
    if (this.panning) return void this.map.leaflet.panBy([-event.movementX, -event.movementY], { animate: false });
    if (!gesture) return;
    gesture[gesture.side ? "side" : "to"] = this.#pointerAt(event);
    this.#paint();
  }

  #release(event) {
    if (this.panning) return void (this.panning = false);
    this.#move(event);
    const { gesture } = this;
    if (!gesture) return;
    const dragged = length(plus(gesture.to, gesture.from, -1)) * this.map.scaleAt() > SLOP;
    if (gesture.kind === "draw" && !(dragged && (gesture.side || gesture.upright))) { // A second click may give the other end.
      if (dragged) gesture.side = gesture.to;
      return void this.dispatchEvent(new Event("tool"));
    }
    const shape = this.#draft();
    this.cancel();
    if (gesture.kind === "draw") this.#draw(shape);
    else if (gesture.kind === "ground") dragged ? this.#mark(rectAround([gesture.from, gesture.to])) : this.#unmark(gesture.to);
    else if (dragged && this.table.rowOf(gesture.key) !== undefined) {
      this.#reshape(this.table.rowOf(gesture.key), shape, ["move", "turn"].includes(gesture.handle) ? gesture.handle : "resize");
    }
  }

  /** The shape that the gesture gives so far. */
  #draft() {
    const { kind, from, to, side, upright, handle, shape } = this.gesture;
    const shift = plus(to, from, -1), pixel = 1 / this.map.scaleAt(), c = plus(from, shift, 0.5);
    if (kind === "ground" || upright) return { c, u: [Math.max(Math.abs(shift[0]) / 2, pixel), 0], v: [0, Math.max(Math.abs(shift[1]) / 2, pixel)] };
    if (kind === "draw") {
      const u = scaled(shift, 0.5), off = side ? Math.abs(cross(u, plus(side, c, -1))) / length(u) : 0;
      return { c, u, v: scaled([-u[1], u[0]], off > 2 * pixel ? off / length(u) : this.#aspect) };
    }
    if (handle === "move") return { ...shape, c: plus(shape.c, shift) };
    if (handle !== "turn") return resized(shape, JSON.parse(handle), shift, pixel);
    const [start, end] = [from, to].map(([x, y]) => Math.atan2(y - shape.c[1], x - shape.c[0]));
    return { c: shape.c, u: turned(shape.u, end - start), v: turned(shape.v, end - start) };
  }

  #draw(shape) {
    const { places } = this.map.sheet, image = places.findIndex((place) => place.holds(...place.toPixels(...shape.c)));
    const box = this.#stored(shape, places[image]);
    this.#aspect = length(shape.v) / length(shape.u);
    if (box && this.label() !== undefined) this.actions.draw(image, this.label(), box);
  }

  /** On every image under a rectangle of the sheet whose boxes are shown. */
  #mark(rect) {
    const { filter, imageOf } = this.selection;
    const pieces = this.map.sheet.places.flatMap((place, image) => {
      if (!place.scene.coarsest || !rectsMeet(rect, place.rect) || ![ALL_IMAGES, imageOf[image]].includes(filter.image)) return [];
      const [x0, y0, x1, y1] = ["x0", "y0", "x1", "y1"].map((edge, n) => Math[n < 2 ? "max" : "min"](rect[edge], place.rect[edge]));
      const ring = cornersOfRect({ x0, y0, x1, y1 }).map((point) => place.toPixels(...point).map((value) => Math.round(value * 100) / 100));
      return [{ image, rings: [ring] }];
    });
    if (pieces.length) this.actions.markGround(pieces, this.labels());
    else say("No image whose boxes are shown lies there.");
  }

  #unmark(point) {
    const { places } = this.map.sheet;
    const [id] = [...this.store.tables.ground].findLast(([, { image, ring }]) => ringHolds(ring, ...places[image].toPixels(...point))) ?? [];
    if (id !== undefined) this.actions.unmarkGround(id);
  }

  #paint() {
    const { gesture, map, selection } = this;
    const chosen = this.tool === "select" && map.sheet && selection.chosen < map.placed.count ? selection.chosen : undefined;
    const shape = gesture ? this.#draft() : chosen !== undefined && this.#shapeOf(chosen);
    this.#layer.replaceChildren(...(shape && !Number.isNaN(shape.c[0] + shape.v[0]) ? this.#parts(shape) : []));
  }

  #parts(shape) {
    const at = (signs) => this.#toScreen(pointOn(shape, signs)), points = CORNERS.map(at).join(" ");
    const circle = ([cx, cy], r, more) => svg("circle", { cx, cy, r, ...more });
    const line = ([x1, y1], [x2, y2], more) => svg("line", { x1, y1, x2, y2, ...more });
    if (this.tool !== "select") return [svg("polygon", { points, class: this.tool === "ground" ? "patch" : "outline" })];
    const [along, across] = [shape.u, shape.v].map((axis) => length(axis) * this.map.scaleAt());
    if (Math.max(along, across) < HANDLES_FROM) return [circle(at([0, 0]), HANDLES_FROM + 3, { class: "outline" })];
    const knob = at([1 + KNOB_OUT / along, 0]);
    const sides = CORNERS.map((first, n) => [first, CORNERS[(n + 1) % 4]]);
    return [
      svg("polygon", { points, class: this.gesture ? "outline body" : "body", "data-handle": "move" }),
      line(at([1, 0]), knob, { class: "outline" }),
      ...sides.map(([a, b]) => line(at(a), at(b), { class: "side", "data-handle": JSON.stringify(scaled(plus(a, b), 0.5)) })),
      ...CORNERS.map((signs) => circle(at(signs), 4, { class: "knob", "data-handle": JSON.stringify(signs) })),
      circle(knob, 5.5, { class: "knob turn", "data-handle": "turn" }),
    ];
  }
}
