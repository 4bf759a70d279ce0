// The report: its data, joined to the map, the gallery and the controls.

import { packedImagery, readReport } from "./data.js";
import { byId, definitions, element, number, plural, span } from "./dom.js";
import { factsOf, wordsOf } from "./facts.js";
import { Gallery, captionOf, chipCanvas, spotOf } from "./gallery.js";
import { paintArea, paintFootprints, paintNames, paintPaths, paintSkipped } from "./ground.js";
import { SceneMap } from "./map.js";
import { paintTiles } from "./painting.js";
import { imageList, scoreSlider, tickList } from "./panel.js";
import { ALL_IMAGES, Selection } from "./selection.js";

const CHANGE_COLOURS = new Map([["arrived", [80, 255, 80]], ["left", [255, 64, 64]], ["stayed", [64, 160, 255]], ["unseen", [200, 200, 200]]]);
const NEUTRAL = [155, 168, 184];
const PRINTED = [680, 560]; // The most screen pixels that the map takes on paper.

const report = await readReport(byId("data").textContent);
byId("data").remove();
const { scenes, classes, boxes, columns, about } = report;
const [ids, audit, change] = ["id", "audit", "change"].map((name) => columns.get(name));
Object.assign(boxes, { audit: audit?.values, change: change?.texts && change.values });
const selection = new Selection(scenes, classes, boxes);
const objectCount = selection.rows.length;
const apart = !boxes.change && report.dates.length > 1; // Dates of the same ground, whose counts must not be added up.
const changeColours = change?.texts?.map((name) => CHANGE_COLOURS.get(name) ?? [255, 255, 255]);
selection.setStyle({
  dashed: (k) => boxes.repeat[k],
  ringed: boxes.audit?.includes(1) ? (k) => boxes.audit[k] === 1 : undefined,
  ...(boxes.change && { colours: changeColours, colour: (k) => boxes.change[k] || 0 }),
});

function onChange(update) {
  update();
  selection.addEventListener("change", update);
}

function fillHeader() {
  const { images } = selection;
  const title = images.length === 1 ? images[0] : plural(images.length, scenes.every(({ frame }) => frame >= 0) ? "video" : "image");
  document.title = `${title} · skysift`;
  byId("title").textContent = title;
  if (images.length === 1) byId("size").textContent = `${number(scenes[0].width)} × ${number(scenes[0].height)} px`;
  const facts = new Map(about.facts);
  byId("made").textContent = [facts.get("Model"), facts.get("Made").slice(0, 10)].filter(Boolean).join(" · ");
  byId("about").append(...definitions(about.facts));
  for (const name of ["summary", "limits", "failures"]) byId(name).append(...about[name].map((line) => element("li", {}, line)));
  byId("failure-section").hidden = byId("warning").hidden = !about.failed;
  byId("warning").textContent = `${plural(about.failed, "input")} failed`;
  byId("warning").addEventListener("click", () => byId("failure-section").scrollIntoView());
  byId("method").hidden = !scenes.some(({ scanned }) => scanned < 1);
}

function fillCounts(map) {
  const totals = classes.map(() => 0);
  for (const label of boxes.label) totals[label]++;
  const found = classes.map((kind, value) => ({ ...kind, value })).filter(({ value }) => totals[value]);
  found.sort((a, b) => selection.counts.label[b.value] - selection.counts.label[a.value]);
  const { tickAll } = tickList(byId("classes"), selection, "label", boxes.change ? found.map((kind) => ({ ...kind, colour: NEUTRAL })) : found);
  for (const name of ["all", "none"]) Object.assign(byId(name), { hidden: found.length < 2, onclick: () => tickAll(name === "all") });
  const absent = (about.sought ?? []).filter((name) => !found.some((kind) => kind.name === name));
  byId("absent").textContent = absent.length ? `Sought, and none found: ${absent.join(", ")}.` : "";

  scoreSlider(byId("scores"), selection, Math.min(about.minScore ?? 1, boxes.score.at(-1) ?? about.minScore ?? 0));
  if (boxes.change) {
    const rank = ({ name }) => [...CHANGE_COLOURS.keys()].indexOf(name);
    const entries = change.texts.map((name, value) => ({ name, value, colour: changeColours[value] }));
    tickList(byId("changes"), selection, "change", entries.sort((a, b) => rank(a) - rank(b)));
    byId("change-section").hidden = false;
  }
  if (apart) fillDates(map);
  if (selection.style.ringed) {
    const entries = ["the main scan", "the audit (ringed)"].map((name, value) => ({ name, value, colour: NEUTRAL }));
    tickList(byId("finders"), selection, "audit", entries);
    byId("audit-section").hidden = false;
  }
  if (selection.images.length > 1) imageList(byId("images"), selection, () => map.fit());
  byId("images").hidden = selection.images.length < 2;
  byId("picked").addEventListener("click", () => (selection.setFilter({ image: ALL_IMAGES }), map.fit()));
  onChange(() => {
    const { rows, filter, images } = selection;
    byId("total").textContent = number(rows.length);
    const filtered = !apart && filter.image === ALL_IMAGES && rows.length < objectCount;
    byId("total-of").textContent = filtered ? `of ${plural(objectCount, "object")}` : rows.length === 1 ? "object" : "objects";
    byId("picked").hidden = filter.image === ALL_IMAGES;
    byId("picked").firstChild.textContent = `in ${images[filter.image]}`;
  });
}

function fillDates(map) {
  const dateOf = scenes.map(({ date }) => report.dates.indexOf(date));
  boxes.date = boxes.scene.map((scene) => dateOf[scene]);
  const hidden = (selection.filter.hidden.date = new Set([...report.dates.keys()].slice(1)));
  const entries = report.dates.map((name, value) => ({ name, value, colour: NEUTRAL }));
  tickList(byId("date-list"), selection, "date", entries, { single: true });
  const show = () => map.showScenes(({ date }) => !hidden.has(report.dates.indexOf(date)));
  byId("date-list").addEventListener("change", show);
  byId("date-section").hidden = false;
  show();
}

/** A box's own chip, or in a comparison the two dates' chips in their order. */
function chipsOf(k) {
  const own = spotOf(selection, k, report.chipSize), { others } = report;
  const chip = chipCanvas(selection, packedImagery, own, k);
  if (!(others?.scene[k] >= 0)) return [chip];
  const other = chipCanvas(selection, packedImagery, { scene: scenes[others.scene[k]], x: others.x[k], y: others.y[k], side: own.side * others.zoom[k] });
  const pair = own.scene.date === "before" ? [chip, other] : [other, chip];
  return [span("pair", ...pair.map((canvas, n) => span("", canvas, span("badge date", ["before", "after"][n]))))];
}

function describe(k) {
  const name = element("strong", {}, classes[boxes.label[k]].name);
  name.style.setProperty("--colour", selection.cssOf(k));
  const offMap = scenes[boxes.scene[k]].hidden && !scenes[boxes.scene[k]].map;
  return [element("div", { className: "facts" }, name, ...(offMap ? chipsOf(k) : []), element("dl", {}, ...definitions(factsOf(report, k))))];
}

/** Adds a tick box for a layer, and the layer too if `paint` is given. */
function offer(map, name, label, shown, zIndex, paint, options) {
  if (paint) map.addLayer(name, zIndex, paint, { shown, ...options });
  const tick = element("input", { type: "checkbox", id: `show-${name}`, checked: shown, autocomplete: "off" });
  tick.addEventListener("change", () => (map.showLayer(name, tick.checked), updateLegend(map)));
  byId("layers").append(element("label", {}, tick, label));
}

function updateLegend(map) {
  const shown = (name) => Boolean(map.layers[name]?.shown);
  const everyView = byId("side-by-side").checked || selection.filter.image !== ALL_IMAGES || scenes.some((scene) => !scene.map);
  const wanted = {
    heat: shown("heat"),
    skipped: shown("skipped"),
    area: shown("area"),
    outside: shown("area") && scenes.some(({ area }) => area?.inside),
    audit: shown("boxes") && selection.style.ringed,
    repeat: shown("boxes") && objectCount < boxes.count && everyView,
  };
  for (const [name, on] of Object.entries(wanted)) byId(`${name}-key`).hidden = !on;
  byId("legend").hidden = !Object.values(wanted).some(Boolean);
}

/** A stage's layer, such as tracks. A path that belongs to an object takes its colour, and follows the filter. */
function offerPaths(map, { name, paths }, n) {
  let colours;
  const recolour = () => (colours = new Map(Array.from(ids ? selection.rows : [], (k) => [ids.values[k], k])));
  const colourOf = (id) => (id === null || !ids ? "#fff" : colours.has(id) && selection.cssOf(colours.get(id)));
  recolour();
  offer(map, `paths-${n}`, name.charAt(0).toUpperCase() + name.slice(1), true, 7, (view) => paintPaths(view, map.sheet, paths, colourOf));
  selection.addEventListener("change", () => (recolour(), map.layers[`paths-${n}`].repaint()));
}

function makeMap() {
  const map = new SceneMap(byId("map"), selection, { imagery: packedImagery, describe });
  const visible = scenes.filter(({ hidden }) => !hidden), placed = visible.filter((scene) => scene.map);
  offer(map, "boxes", "Boxes", true);
  report.layers.forEach((layer, n) => offerPaths(map, layer, n));
  if (visible.length > 1) map.addLayer("names", 8, (view) => paintNames(view, map.sheet, report.sites));
  if (placed.length && visible.length > 1) offer(map, "footprints", "Footprints", true, 5, (view) => paintFootprints(view, map.places));
  if (scenes.some(({ area }) => area)) {
    const label = scenes.some(({ frame }) => frame >= 0) ? "Areas and lines" : "Area of interest";
    offer(map, "area", label, true, 4, (view) => paintArea(view, map.places));
    byId("area-key").append(label);
  }
  if (scenes.some(({ windows }) => windows)) offer(map, "skipped", "Skipped ground", false, 2, (view) => paintSkipped(view, map.places), { density: 1 });
  if (scenes.some(({ heat }) => heat)) {
    const paint = (view) => paintTiles(view, map.places.map((place) => [place]), ({ heat }) => (heat ? [heat] : []));
    offer(map, "heat", "Heat map", false, 3, paint, { density: 1 });
    byId("show-heat").addEventListener("change", () => scenes.forEach(({ heat }) => heat?.bitmap())); // To print them all.
    for (const background of report.heatLegend) byId("ramp").appendChild(element("i")).style.background = background;
  }

  byId("arrangement").hidden = !placed.length || (visible.length === 1 && !placed[0].map.matrix[6] && !placed[0].map.matrix[7]);
  byId("arrangement").addEventListener("change", () => {
    updateLegend(map);
    map.arrange({ sideBySide: byId("side-by-side").checked });
    map.fit();
  });
  const dates = [...new Set(placed.map(({ date }) => date).filter(Boolean))];
  if (boxes.change && dates.length > 1) {
    const showDate = () => map.showScenes(({ date }, alone) => alone || date === byId("dates").querySelector(":checked").value);
    for (const value of report.dates.filter((date) => dates.includes(date))) {
      const choice = element("input", { type: "radio", name: "date", value, checked: true, autocomplete: "off", onchange: showDate });
      byId("dates").append(element("label", {}, choice, value.charAt(0).toUpperCase() + value.slice(1)));
    }
    byId("dates").hidden = false;
    showDate();
  }
  onChange(() => updateLegend(map));
  addEventListener("beforeprint", () => byId("printed").replaceChildren(...map.snapshot(...PRINTED)));
  return map;
}

/** Shows a box on the map. One that has no place there is shown in its own photo, or in a key frame that has it too. */
function reveal(map, k) {
  if (map.find(k)) return;
  if (!scenes[boxes.scene[k]].hidden) {
    byId("side-by-side").click();
    map.find(k);
  } else if (ids) {
    const other = map.drawn.find((row) => ids.values[row] === ids.values[k]);
    if (other !== undefined) map.find(other);
  }
}

function makeGallery(map) {
  const fill = (k) => {
    const badges = [boxes.change && wordsOf(change, k), boxes.audit?.[k] === 1 && "audit", !boxes.sharp[k] && "reduced"].filter(Boolean);
    return [...chipsOf(k), ...captionOf(selection, k), span("badges", ...badges.map((words) => span("badge", words)))];
  };
  const gallery = new Gallery(byId("chips"), selection, { fill, open: (k) => reveal(map, k) });
  const update = () => {
    const { rows } = selection, sharp = rows.filter((k) => boxes.sharp[k]);
    const listed = byId("sharp").checked ? sharp : rows;
    gallery.show(byId("order").value === "weakest" ? listed.toReversed() : listed);
    byId("gallery-count").textContent = !rows.length
      ? "No objects"
      : plural(rows.length, "object") + (sharp.length < rows.length ? `, ${number(sharp.length)} with a sharp chip` : "");
  };
  byId("gallery").hidden = !boxes.count;
  byId("sharp").parentElement.hidden = !selection.rows.some((k) => !boxes.sharp[k]);
  for (const name of ["order", "sharp"]) byId(name).addEventListener("change", update);
  onChange(update);
}

fillHeader();
const sceneMap = makeMap();
fillCounts(sceneMap);
makeGallery(sceneMap);
sceneMap.arrange();
document.body.dataset.ready = "";
