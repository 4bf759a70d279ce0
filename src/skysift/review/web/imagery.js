// The images' tiles, fetched from the server as report/web/painting.js asks for them.

import { Refusal, fetchTile } from "./link.js";

const AT_ONCE = 3; // A browser opens six connections to a server, and edits must always find one free.
const MOST_KEPT = 1200;

/** Event: "progress", when `waiting` or `problem` has changed. */
export class Imagery extends EventTarget {
  /** Why a tile could not be read, most lately. */
  problem;
  #tiles = new Map();
  #queue = [];
  #fetching = 0;

  constructor(scenes, side) {
    super();
    this.side = side;
    this.numbers = new Map(scenes.map((scene, number) => [scene, number]));
  }

  get waiting() {
    return this.#queue.length + this.#fetching;
  }

  /** The tiles that are fine enough, over the coarser ones that are at hand while those are not. */
  tilesOf = (scene, rect, scale) => {
    if (!scene.coarsest) return [];
    let step = Math.min(2 ** Math.max(Math.floor(Math.log2(1.4 / scale)), 0), scene.coarsest);
    const wanted = this.#grid(scene, rect, step).map((tile) => this.#kept(tile)), under = [];
    while (!wanted.every(({ made }) => made) && (step *= 2) <= scene.coarsest) {
      under.unshift(...this.#grid(scene, rect, step).map(({ path }) => this.#tiles.get(path)).filter((tile) => tile?.made));
    }
    return [...under, ...wanted];
  };

  #grid(scene, { x0, y0, x1, y1 }, step) {
    const side = this.side * step, { width, height } = scene, tiles = [];
    for (let row = Math.max(Math.floor(y0 / side), 0); row * side < Math.min(y1, height); row++) {
      for (let column = Math.max(Math.floor(x0 / side), 0); column * side < Math.min(x1, width); column++) {
        const rect = { x0: column * side, y0: row * side, x1: Math.min((column + 1) * side, width), y1: Math.min((row + 1) * side, height) };
        tiles.push({ ...rect, step, path: `${this.numbers.get(scene)}/${step}/${column}/${row}` });
      }
    }
    return tiles;
  }

  /** The map of tiles is in order of use, and the oldest go. */
  #kept(fresh) {
    const tile = this.#tiles.get(fresh.path) ?? fresh;
    tile.bitmap ??= () => tile.made ?? (tile.coming ??= new Promise((done) => (this.#queue.push({ tile, done }), queueMicrotask(() => this.#next()))));
    this.#tiles.delete(tile.path);
    this.#tiles.set(tile.path, tile);
    if (this.#tiles.size > MOST_KEPT) this.#tiles.delete(this.#tiles.keys().next().value);
    return tile;
  }

  /** Fine tiles go first: they are quick, and chips wait for them. */
  async #next() {
    if (this.#fetching >= AT_ONCE || !this.#queue.length) return;
    const finest = this.#queue.reduce((best, { tile }, n) => (tile.step < this.#queue[best].tile.step ? n : best), 0);
    const [{ tile, done }] = this.#queue.splice(finest, 1);
    this.#fetching++;
    this.dispatchEvent(new Event("progress"));
    try {
      tile.made = await createImageBitmap(await fetchTile(tile.path));
    } catch (error) {
      if (error instanceof Refusal) this.problem = error.message;
      tile.coming = undefined;
    }
    done(tile.made);
    this.#fetching--;
    this.dispatchEvent(new Event("progress"));
    this.#next();
  }
}
