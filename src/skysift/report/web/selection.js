// The boxes, and the one filter that the map, the counts and the gallery all follow.

export const ALL_IMAGES = -1;

/** The hundredth that a score lies in. */
export const binOf = (score) => Math.min(Math.floor(score * 100 + 1e-9), 99);

/**
 * Events: "change" when the boxes, the filter or the style have changed, and "choose" when `chosen` has.
 *
 * After each change it holds:
 *   rows        the objects that pass, best first; with one still image picked, all that the image shows
 *   views       the same, with the further views of those objects, and voided boxes
 *   counts      for each column in `filter.hidden`, the count per value, whether that value is hidden or not
 *   perImage    the count in each image, whichever is picked
 *   histogram   the count in each hundredth of score, also below the minimum
 */
export class Selection extends EventTarget {
  /** `hidden` has, for any column of small whole numbers, the set of values to hide. `test(k)` is optional. */
  filter = { image: ALL_IMAGES, score: 0, hidden: { label: new Set() }, test: undefined };

  /**
   * All optional: `colours`, a list of [r, g, b], with `colour(k)` that picks from it, in place of the class's;
   * `dashed(k)`; and `ringed(k)`.
   */
  style = {};

  /** The row of the box that is marked, if any. */
  chosen;

  #order;

  /** Scenes are as in sheet.js, classes are { name, colour: [r, g, b] }, and boxes are as in boxes.js. */
  constructor(scenes, classes, boxes) {
    super();
    const numbers = new Map();
    for (const { name } of scenes) if (!numbers.has(name)) numbers.set(name, numbers.size);
    this.scenes = scenes;
    /** The names of the images. The frames of a video are one image here. */
    this.images = [...numbers.keys()];
    this.imageOf = Int32Array.from(scenes, ({ name }) => numbers.get(name));
    this.setBoxes(boxes, classes);
  }

  /** Takes a new table, or the same one after it was edited. */
  setBoxes(boxes, classes = this.classes) {
    const { chosen } = this;
    const key = this.boxes?.key?.[chosen];
    const { score, count } = boxes;
    this.#order = Int32Array.from({ length: count }, (_, k) => k);
    if (this.#order.some((k) => score[k] < score[k + 1])) this.#order.sort((a, b) => score[b] - score[a] || a - b);
    Object.assign(this, { boxes, classes, version: (this.version ?? 0) + 1 });
    const row = key === undefined ? -1 : boxes.key.indexOf(key);
    this.chosen = row < 0 ? undefined : row;
    this.#update(chosen !== undefined);
  }

  setFilter(changes) {
    Object.assign(this.filter, changes);
    this.#update();
  }

  setStyle(style) {
    this.style = style;
    this.version++;
    this.#update();
  }

  choose(k) {
    this.chosen = k;
    this.dispatchEvent(new Event("choose"));
  }

  /** The colours in use, and the function that gives a row's index into them. */
  get palette() {
    const { label } = this.boxes;
    return { colours: this.style.colours ?? this.classes.map(({ colour }) => colour), of: this.style.colour ?? ((k) => label[k]) };
  }

  cssOf(k) {
    return `rgb(${this.style.colour ? this.style.colours[this.style.colour(k)] : this.classes[this.boxes.label[k]].colour})`;
  }

  #update(chosenMoved) {
    const { boxes, filter, imageOf } = this;
    const { scene, score, repeat, voided, count } = boxes;
    const still = Uint8Array.from(this.scenes, ({ frame }) => frame === undefined);
    const facets = Object.entries(filter.hidden).map(([name, hidden]) => {
      let size = name === "label" ? this.classes.length : 0;
      if (!size) for (const value of boxes[name]) if (value >= size) size = value + 1;
      const hides = Uint8Array.from({ length: size }, (_, value) => hidden.has(value));
      return { name, values: boxes[name], hides, counts: new Int32Array(size) };
    });
    const [rows, views] = [new Int32Array(count), new Int32Array(count)];
    const [perImage, histogram] = [new Int32Array(this.images.length), new Int32Array(100)];
    const { image: picked, score: least, test } = filter;
    const order = this.#order;
    let objects = 0, seen = 0;
    for (let n = 0; n < count; n++) {
      const k = order[n];
      if (test && !test(k)) continue;
      let hiders = 0, hider;
      for (let f = 0; f < facets.length; f++) if (facets[f].hides[facets[f].values[k]]) hiders++, (hider = facets[f]);
      const image = imageOf[scene[k]], strong = score[k] >= least;
      const again = repeat !== undefined && repeat[k] === 1, inImage = !again || still[scene[k]] === 1;
      const counted = voided === undefined || voided[k] === 0;
      if (strong && !hiders && inImage && counted) perImage[image]++;
      if (picked !== ALL_IMAGES && image !== picked) continue;
      if (strong && !hiders) views[seen++] = k;
      if (!counted || (picked === ALL_IMAGES ? again : !inImage)) continue;
      if (!hiders && score[k] <= 1) histogram[binOf(score[k])]++;
      if (!strong) continue;
      if (hiders === 1) hider.counts[hider.values[k]]++;
      if (hiders) continue;
      for (let f = 0; f < facets.length; f++) facets[f].counts[facets[f].values[k]]++;
      rows[objects++] = k;
    }
    const counts = Object.fromEntries(facets.map(({ name, counts }) => [name, counts]));
    Object.assign(this, { rows: rows.subarray(0, objects), views: views.subarray(0, seen), counts, perImage, histogram });
    const lost = this.chosen !== undefined && !this.views.includes(this.chosen);
    if (lost) this.chosen = undefined;
    this.dispatchEvent(new Event("change"));
    if (lost || chosenMoved) this.choose(this.chosen);
  }
}
