// The controls that set a Selection's filter and show its counts. Each fills a container, and keeps it up to date.

import { element, number, onceAFrame, plural, span } from "./dom.js";
import { ALL_IMAGES, binOf } from "./selection.js";

const FEW_IMAGES = 8;

/** Runs `update` now and after each change. Returns the function that stops it. */
function follow(selection, update) {
  update();
  selection.addEventListener("change", update);
  return () => selection.removeEventListener("change", update);
}

/**
 * A tick box, a count and a bar for each of `entries`, { value, name, colour }, which are values of `column`.
 * An entry's `more` elements follow its name. With `single`, only one is ticked at a time. Returns { tickAll(ticked), stop() }.
 */
export function tickList(container, selection, column, entries, { single = false } = {}) {
  const hidden = (selection.filter.hidden[column] ??= new Set());
  const rows = entries.map(({ value, name, colour, more = [] }) => {
    const tick = element("input", { type: single ? "radio" : "checkbox", name: column, checked: !hidden.has(value), autocomplete: "off", onchange: () => apply() });
    const [count, bar] = [span("count"), span("bar")];
    const row = element("label", { title: name }, tick, span("name", name), ...more, count, bar);
    row.style.setProperty("--colour", `rgb(${colour})`);
    return { value, tick, count, bar, row };
  });
  const apply = () => {
    for (const { value, tick } of rows) hidden[tick.checked ? "delete" : "add"](value);
    selection.setFilter({});
  };
  container.classList.add("ticks");
  container.replaceChildren(...rows.map(({ row }) => row));
  if (!selection.counts[column]) selection.setFilter({});
  const stop = follow(selection, () => {
    const counts = selection.counts[column], most = Math.max(...counts, 1);
    for (const { value, count, bar } of rows) {
      count.textContent = number(counts[value] ?? 0);
      bar.style.transform = `scaleX(${(counts[value] ?? 0) / most})`;
    }
  });
  const tickAll = (ticked) => {
    for (const { tick } of rows) tick.checked = ticked;
    apply();
  };
  return { tickAll, stop };
}

/** The minimum score, from `lowest` up, under a histogram of the scores. */
export function scoreSlider(container, selection, lowest) {
  const first = binOf(lowest);
  const value = element("span", { id: "score-value" });
  const columns = Array.from({ length: 100 - first }, () => element("i"));
  const slider = element("input", { type: "range", id: "score", step: 0.01, min: first / 100, max: 1, autocomplete: "off" });
  slider.addEventListener("input", onceAFrame(() => selection.setFilter({ score: slider.valueAsNumber })));
  container.append(
    element("label", { className: "field", htmlFor: "score" }, "Minimum score", value),
    element("div", { className: "histogram", ariaHidden: "true" }, ...columns),
    slider,
  );
  follow(selection, () => {
    const { histogram, filter, boxes } = selection, tallest = Math.max(...histogram, 1);
    slider.disabled = !boxes.count;
    if (document.activeElement !== slider) slider.value = Math.max(filter.score, first / 100);
    value.textContent = number(Math.max(filter.score, first / 100), 2);
    columns.forEach((column, n) => {
      column.style.height = `${100 * Math.sqrt(histogram[first + n] / tallest)}%`;
      column.classList.toggle("below", (first + n) / 100 < filter.score);
    });
  });
}

/** The images with their counts under the filter, most first or by name. A click picks one, and calls `picked()`. */
export function imageList(container, selection, picked) {
  const { images } = selection, collator = new Intl.Collator("en", { numeric: true });
  const byName = images.map((_, k) => k).sort((a, b) => collator.compare(images[a], images[b]));
  const order = element("select", { ariaLabel: "Order of the images", autocomplete: "off", onchange: () => update() });
  order.append(new Option("Most first", "most"), new Option("Fewest first", "fewest"), new Option("By name", "name"));
  const list = element("div", { className: "images" });
  const more = element("button", { hidden: images.length <= FEW_IMAGES, onclick: () => ((all = !all), update()) });
  const rows = images.map((name, image) => {
    const onclick = () => {
      selection.setFilter({ image: selection.filter.image === image ? ALL_IMAGES : image });
      picked();
    };
    return element("button", { title: name, onclick }, span("name", name), span("count"));
  });
  let [all, waiting] = [false, undefined];

  function update() {
    const { perImage, filter } = selection, sign = { most: -1, fewest: 1, name: 0 }[order.value];
    const listed = byName.toSorted((a, b) => sign * (perImage[a] - perImage[b])).slice(0, all ? undefined : FEW_IMAGES);
    for (const image of listed) {
      rows[image].lastChild.textContent = number(perImage[image]);
      rows[image].ariaPressed = String(image === filter.image);
      rows[image].classList.toggle("empty", !perImage[image]);
    }
    if (listed.length !== list.childElementCount || listed.some((image, n) => rows[image] !== list.children[n])) {
      list.replaceChildren(...listed.map((image) => rows[image]));
    }
    more.textContent = all ? "Show fewer" : `Show all ${plural(images.length, "image")}`;
  }

  container.append(element("div", { className: "heading" }, element("h2", {}, "Images"), order), list, more);
  follow(selection, () => { // A long list waits for a slider to come to rest.
    clearTimeout(waiting);
    if (all && images.length > 100) waiting = setTimeout(update, 100);
    else update();
  });
}
