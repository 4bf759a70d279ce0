// The map: a Sheet in Leaflet, with its imagery and the selected boxes. Zoom 0 fits the sheet.

import { boxAt, cornersOf } from "./boxes.js";
import { compass } from "./compass.js";
import { DENSITY, element } from "./dom.js";
import { DRAFT, FINE, paintBoxes } from "./outlines.js";
import { View, paintTiles } from "./painting.js";
import { ALL_IMAGES } from "./selection.js";
import { Sheet, cornersOfRect, rectAround } from "./sheet.js";

const CANVAS_SIDE = 512;
const MIN_ZOOM = -2;

export const toLatLng = ([x, y]) => L.latLng(-y, x);
const toBounds = (rect) => L.latLngBounds(cornersOfRect(rect).map(toLatLng));

/** A layer of canvases, each filled by `paint(view, ...more)`, which may be asynchronous. */
const Painted = L.GridLayer.extend({
  createTile({ x, y, z }, done) {
    const { density, owner } = this.options;
    const canvas = element("canvas", { width: CANVAS_SIDE * density, height: CANVAS_SIDE * density });
    const side = CANVAS_SIDE / owner.scaleAt(z);
    canvas.view = new View(canvas, x * side, y * side, canvas.width / side, density);
    Promise.resolve(this.options.paint(canvas.view)).then(() => done(null, canvas), done);
    return canvas;
  },
  repaint(...more) {
    for (const canvas of this.getContainer()?.querySelectorAll("canvas") ?? []) {
      const { x0, y0, scale, density } = Object.assign(canvas.view, { stale: true });
      this.options.paint((canvas.view = new View(canvas, x0, y0, scale, density)), ...more);
    }
  },
});

export class SceneMap {
  /** The layers by name. Each is a Leaflet layer with `repaint()`. */
  layers = {};
  /** Whether a click or Enter chooses a box. A page that edits turns it off while it draws. */
  choosing = true;

  #fitted = 1;
  #version;
  #refining;
  #raised;
  #include = () => true;
  #marker = L.polygon([], { color: "#fff", weight: 3, fill: false, interactive: false, className: "chosen" });
  #compass = element("div", { className: "compass" });
  #card = element("div", { className: "card", role: "status", hidden: true });

  /**
   * `imagery` and `progressive` are as in painting.js. `describe(k)` gives the elements for the chosen box's card; without it there is
   * no card. Call `arrange` once the page around the map has its shape.
   */
  constructor(container, selection, { imagery, describe, progressive }) {
    Object.assign(this, { container, selection, describe });
    this.leaflet = L.map(container, {
      crs: { ...L.CRS.Simple },
      attributionControl: false,
      fadeAnimation: false,
      zoomAnimation: !matchMedia("(prefers-reduced-motion)").matches,
      trackResize: false,
      minZoom: MIN_ZOOM,
    });
    new ResizeObserver(() => container.clientWidth && this.leaflet.invalidateSize()).observe(container);
    container.after(this.#compass, this.#card);
    this.addLayer("imagery", 1, (view) => paintTiles(view, this.#stack(), imagery, progressive));
    this.addLayer("boxes", 9, (view, quality) => paintBoxes(view, this.placed, this.drawn, selection, quality), { keepBuffer: 0 });
    this.#listen();
  }

  /** `paint(view)` replaces what the view shows. The layer lies over those of a lower `zIndex`; boxes have 9. */
  addLayer(name, zIndex, paint, { shown = true, ...options } = {}) {
    const common = { owner: this, density: DENSITY, tileSize: CANVAS_SIDE, keepBuffer: 1, updateWhenIdle: false, minZoom: MIN_ZOOM };
    this.layers[name] = new Painted({ className: name, zIndex, paint, bounds: this.sheet && this.#bounds(), ...common, ...options });
    this.showLayer(name, shown);
    return this.layers[name];
  }

  showLayer(name, shown) {
    this.layers[name].shown = shown;
    if (shown && this.sheet) this.layers[name].addTo(this.leaflet);
    else this.layers[name].remove();
  }

  /** Lays the scenes out anew, with the options of Sheet, and shows them all. */
  arrange(options) {
    const { leaflet, container } = this;
    const [width, height] = [container.clientWidth || CANVAS_SIDE, container.clientHeight || CANVAS_SIDE];
    for (const layer of [...Object.values(this.layers), this.#marker]) layer.remove();
    const { rect, shown } = (this.sheet = new Sheet(this.selection.scenes, { aspect: width / height, ...options }));
    this.#fitted = 0.96 * Math.min(width / (rect.x1 - rect.x0), height / (rect.y1 - rect.y0));
    const pixel = Math.min(...shown.map((place) => Math.hypot(...place.slopeAt(...place.pixels.reduce((a, b) => (b[1] > a[1] ? b : a))).slice(0, 2))));
    leaflet.options.crs.transformation = new L.Transformation(this.#fitted, 0, -this.#fitted, 0);
    leaflet.options.maxZoom = Math.max(Math.ceil(Math.log2(6 / (this.#fitted * pixel))), 0);
    leaflet.invalidateSize().setView(toBounds(rect).getCenter(), 0, { reset: true }).fire("zoomlevelschange");
    this.#version = undefined;
    this.#place();
    for (const [name, layer] of Object.entries(this.layers)) {
      layer.options.bounds = this.#bounds();
      this.showLayer(name, layer.shown);
    }
    this.#raised = this.#onTop();
    this.#mark();
    this.#orient();
  }

  /** Shows the imagery only of the scenes that pass `include(scene, alone)`, such as those of one date. */
  showScenes(include) {
    this.#include = include;
    for (const layer of Object.values(this.layers)) layer.repaint();
  }

  /** The places whose imagery is shown. */
  get places() {
    return this.sheet.shown.filter(({ scene, alone }) => this.#include(scene, alone));
  }

  /** Screen pixels per unit of the sheet. */
  scaleAt(zoom = this.leaflet.getZoom()) {
    return this.#fitted * 2 ** zoom;
  }

  /** Shows a rectangle of the sheet: by default the picked image, or everything. */
  fit(rect) {
    const picked = this.#picked().flatMap(({ footprint }) => footprint);
    this.leaflet.fitBounds(toBounds(rect ?? (picked.length ? rectAround(picked) : this.sheet.rect)), { animate: false });
  }

  /** Chooses a box and goes near enough to see it well. False if it has no place on this sheet. */
  find(k) {
    const { x, y, reach } = this.placed;
    const placed = !Number.isNaN(x[k]);
    if (placed) {
      const { ux, uy } = this.selection.boxes;
      const pixel = Math.hypot(this.placed.ux[k], this.placed.uy[k]) / Math.hypot(ux[k], uy[k]) || 1;
      const zoom = Math.round(Math.log2(Math.min(2 / pixel, 70 / reach[k]) / this.#fitted));
      this.leaflet.setView(toLatLng([x[k], y[k]]), zoom, { animate: false });
    }
    this.selection.choose(k);
    this.container.scrollIntoView({ block: "nearest" });
    return placed;
  }

  /** The drawn box at a Leaflet position, or the nearest within `slack` screen pixels. */
  boxAt({ lat, lng }, slack) {
    return this.layers.boxes.shown ? boxAt(this.placed, this.drawn, lng, -lat, slack / this.scaleAt()) : undefined;
  }

  /** The whole sheet with the layers that are shown, on a canvas that fits `width` x `height` screen pixels. */
  snapshot(width, height) {
    const { x0, y0, x1, y1 } = this.sheet.rect, [density, margin] = [2, 8];
    const scale = Math.min((width - 2 * margin) / (x1 - x0), (height - 2 * margin) / (y1 - y0));
    const size = { width: density * width, height: density * Math.ceil(scale * (y1 - y0) + 2 * margin) };
    const [whole, part] = [element("canvas", size), element("canvas", size)];
    for (const { options } of Object.values(this.layers).filter(({ shown }) => shown).sort((a, b) => a.options.zIndex - b.options.zIndex)) {
      const view = new View(part, (x0 + x1 - width / scale) / 2, y0 - margin / scale, density * scale, density);
      options.paint(Object.assign(view, { hurried: true }));
      whole.getContext("2d").drawImage(part, 0, 0);
    }
    const [place] = this.sheet.panels.length === 1 ? this.sheet.shown : [];
    return [whole, ...(place?.metres ? [element("div", { className: "compass" }, ...compass(place.north, place.metres / scale))] : [])];
  }

  #bounds() {
    const { x0, y0, x1, y1 } = this.sheet.rect, margin = Math.max(x1 - x0, y1 - y0) / 4; // For names.
    return toBounds({ x0: x0 - margin, y0: y0 - margin, x1: x1 + margin, y1: y1 + margin });
  }

  #picked() {
    const { filter, imageOf } = this.selection;
    return filter.image === ALL_IMAGES ? [] : this.sheet.places.filter((place, k) => place && imageOf[k] === filter.image);
  }

  /** The scenes that lie on top: a picked still image, and the chosen box's. */
  #onTop() {
    const { chosen, boxes } = this.selection;
    const own = this.sheet.places[boxes.scene[chosen]];
    const places = [...this.#picked().filter(({ scene }) => scene.frame === undefined), ...(own && this.#include(own.scene, own.alone) ? [own] : [])];
    return this.sheet.places.length > 1 ? [...new Set(places)].filter(({ alone }) => !alone) : [];
  }

  #stack() {
    const { places } = this;
    const cores = places.filter(({ core }) => core).map((place) => [place, place.core]);
    return [...places.map((place) => [place]), ...cores, ...this.#onTop().map((place) => [place])];
  }

  /** Sets `placed`, the boxes on the sheet, and `drawn`, the rows to draw. On the ground an object is drawn once. */
  #place() {
    const { boxes, version, views, filter } = this.selection;
    if (this.#version !== version) [this.placed, this.#version] = [this.sheet.carry(boxes), version];
    const everyView = this.sheet.places.map((place) => place && (place.alone || (filter.image !== ALL_IMAGES && place.scene.frame === undefined)));
    const { x } = this.placed, { repeat, scene } = boxes;
    const drawn = new Int32Array(views.length);
    let length = 0;
    for (let n = 0; n < views.length; n++) {
      const k = views[n];
      if (!Number.isNaN(x[k]) && (!repeat || !repeat[k] || everyView[scene[k]])) drawn[length++] = k;
    }
    this.drawn = drawn.subarray(0, length);
  }

  #raise() {
    const onTop = this.#onTop();
    if (onTop.length !== this.#raised.length || onTop.some((place, n) => place !== this.#raised[n])) this.layers.imagery.repaint();
    this.#raised = onTop;
  }

  /** Outlines the chosen box, and describes it on a card that leaves the box in sight. */
  #mark() {
    const { chosen } = this.selection, card = this.#card;
    this.#marker.remove();
    card.hidden = chosen === undefined || !this.describe;
    card.replaceChildren();
    if (chosen === undefined) return;
    if (this.describe) {
      const close = element("button", { className: "close", ariaLabel: "Close", onclick: () => this.selection.choose() }, "×");
      card.append(close, ...this.describe(chosen));
    }
    if (Number.isNaN(this.placed.x[chosen])) return;
    this.#marker.setLatLngs(cornersOf(this.placed, chosen).map(toLatLng)).addTo(this.leaflet);
    if (card.hidden) return;
    const { x, y } = this.leaflet.latLngToContainerPoint(this.#marker.getBounds().getCenter());
    const reach = Math.min(this.placed.reach[chosen] * this.scaleAt(), 100) + 8;
    const { offsetLeft: left, offsetTop: top, offsetHeight: height } = card;
    if (x + reach < left || y + reach < top || y - reach > top + height) return;
    this.leaflet.panBy(left > top ? [x - Math.max(left - reach, left / 2), 0] : [0, y - top / 2], { animate: false });
  }

  #orient() {
    const { lat, lng } = this.leaflet.getCenter();
    const place = this.sheet.nearest(lng, -lat);
    this.#compass.hidden = !place?.metres;
    if (place?.metres) this.#compass.replaceChildren(...compass(place.north, place.metres / this.scaleAt()));
  }

  #listen() {
    const { leaflet, selection, container } = this;
    selection.addEventListener("change", () => { // A draft at once, and the fine drawing when the changes have come to rest.
      if (!this.sheet) return;
      this.#place();
      this.#raise();
      this.layers.boxes.repaint(DRAFT);
      clearTimeout(this.#refining);
      this.#refining = setTimeout(() => this.layers.boxes.repaint(FINE), 250);
    });
    selection.addEventListener("choose", () => this.sheet && (this.#mark(), this.#raise()));
    leaflet.on("moveend", () => this.#orient());
    leaflet.on("click", ({ latlng }) => this.choosing && selection.choose(this.boxAt(latlng, 10)));
    container.addEventListener("keydown", ({ key, target }) => {
      if (key === "Enter" && target === container && this.choosing) selection.choose(this.boxAt(leaflet.getCenter(), CANVAS_SIDE));
    });
    document.addEventListener("keydown", ({ key }) => key === "Escape" && selection.chosen !== undefined && selection.choose());
    const button = element("a", { href: "#", title: "Show everything", ariaLabel: "Show everything", role: "button", className: "fit" }, "⤢");
    L.DomEvent.disableClickPropagation(button).on(button, "click", L.DomEvent.preventDefault).on(button, "click", () => this.fit());
    leaflet.zoomControl.getContainer().append(button);
  }
}
