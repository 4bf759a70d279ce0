// The list of classes with their number keys, the menu of the class to draw, and the dialog that names one.

import { byId, element } from "../../report/web/dom.js";
import { tickList } from "../../report/web/panel.js";
import { ACCEPTED } from "./table.js";

const NEW = "new";

/** Event: "filter", when the user has ticked or unticked a class. */
export class Classes extends EventTarget {
  /** The ids that are listed, in the order of their keys. It only grows, so that a key keeps its meaning. */
  listed = [];
  #drawn;
  #written;
  #stop = () => {};

  constructor({ store, news, table, actions }) {
    super();
    Object.assign(this, { store, news, table, actions, selection: table.selection });
    table.addEventListener("rows", () => this.#update());
    byId("classes").addEventListener("change", () => this.dispatchEvent(new Event("filter")));
  }

  /** The class that new boxes get. */
  get drawn() {
    return this.store.tables.classes.has(this.#drawn) ? this.#drawn : undefined;
  }

  set drawn(label) {
    this.#drawn = label;
    this.reveal([label]);
  }

  get ticked() {
    return [...this.store.tables.classes.keys()].filter((id) => !this.selection.filter.hidden.label.has(id));
  }

  /** How many accepted boxes each class has, for those that have any. */
  accepted() {
    const { state, label, count } = this.table.boxes, counts = new Map();
    for (let k = 0; k < count; k++) if (state[k] === ACCEPTED) counts.set(label[k], (counts.get(label[k]) ?? 0) + 1);
    return counts;
  }

  nameOf(id) {
    return this.store.tables.classes.get(id)?.name;
  }

  /** Lists and ticks these. */
  reveal(ids) {
    const unticked = ids.filter((id) => this.selection.filter.hidden.label.delete(id));
    if (unticked.length) (this.#written = undefined), this.selection.setFilter({});
    this.#update(ids);
  }

  /** The listed classes and then the others, for a menu. */
  options() {
    const others = [...this.store.tables.classes.keys()].filter((id) => !this.listed.includes(id));
    return [...this.listed, ...others].map((id) => new Option(this.nameOf(id), id));
  }

  /** Fills a menu that ends in "New class", and calls `picked(id)` when the user has chosen. */
  offer(menu, current, picked) {
    if (document.activeElement === menu) return;
    menu.replaceChildren(...this.options(), new Option("New class…", NEW));
    menu.value = current;
    menu.onchange = async () => {
      menu.blur();
      const id = menu.value === NEW ? await this.ask("Add a class") : Number(menu.value);
      if (id === undefined) menu.value = current;
      else this.reveal([id]), picked(id);
    };
  }

  /** Asks for a class by name, and adds it if it is new. Gives its id, or nothing if the user cancels. */
  async ask(title) {
    const name = await this.#prompt(title, "", [...this.store.tables.classes.values()].map(({ name }) => name));
    if (!name) return undefined;
    const known = this.#named(name), id = known ?? Math.max(-1, ...this.store.tables.classes.keys()) + 1;
    return known !== undefined || this.actions.nameClass(id, name) ? id : undefined;
  }

  async #rename(id) {
    const taken = (name) => ![undefined, id].includes(this.#named(name));
    const name = await this.#prompt(`Rename ${this.nameOf(id)}`, this.nameOf(id), [], taken);
    if (name && name !== this.nameOf(id)) this.actions.nameClass(id, name);
  }

  #named(wanted) {
    return [...this.store.tables.classes].find(([, { name }]) => name.toLowerCase() === wanted.toLowerCase())?.[0];
  }

  #prompt(title, value, suggestions, taken = () => false) {
    const dialog = byId("naming"), input = byId("class-name");
    const tidied = () => input.value.toWellFormed().normalize("NFC").replace(/[\s\p{Cc}]+/gu, " ").trim();
    dialog.querySelector("h3").textContent = title;
    byId("known-classes").replaceChildren(...suggestions.map((name) => new Option(name)));
    input.value = value;
    (input.oninput = () => input.setCustomValidity(taken(tidied()) ? "Another class has that name." : ""))();
    dialog.showModal();
    input.select();
    return new Promise((done) => {
      dialog.querySelector("form").onsubmit = (event) => (event.preventDefault(), done(tidied()), dialog.close());
      dialog.onclose = () => dialog.open || done();
    });
  }

  /** A model's class is listed once it has a box. The user's own always are. */
  #update(more = []) {
    const { classes } = this.store.tables, counts = this.selection.counts.label;
    const fromModels = new Set(this.news.status?.rounds.filter(({ taught }) => !taught).flatMap(({ labels }) => Object.values(labels)) ?? classes.keys());
    const wanted = [...classes.keys()].filter((id) => counts[id] || !fromModels.has(id) || more.includes(id));
    wanted.sort((a, b) => fromModels.has(a) - fromModels.has(b) || counts[b] - counts[a]);
    this.listed = [...new Set([...this.listed.filter((id) => classes.has(id)), ...wanted])];
    const written = JSON.stringify(this.listed.map((id) => [id, this.nameOf(id)]));
    if (written === this.#written) return;
    this.#written = written;
    const entries = this.listed.map((value, n) => {
      const rename = element("button", { className: "rename", ariaLabel: `Rename ${this.nameOf(value)}`, onclick: () => this.#rename(value) }, "Rename");
      return { ...this.selection.classes[value], value, more: [...(n < 9 ? [element("kbd", {}, `${n + 1}`)] : []), rename] };
    });
    this.#stop();
    this.#stop = tickList(byId("classes"), this.selection, "label", entries).stop;
  }
}
