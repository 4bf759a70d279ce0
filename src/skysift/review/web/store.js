// The user's classes, decisions and checked ground. An edit shows at once, and is sent to the server in its turn.
// review/edits.py describes edits and their rows.

import { Refusal, ask, pause } from "./link.js";

/** An id that no other tab will choose. */
export const newId = () => Number(crypto.getRandomValues(new BigUint64Array(1))[0] >> 12n);

let lastId = 0;

/** The same, and greater than any before it. Teach goes by the order in which ground was marked. */
export const laterId = () => (lastId = Math.max(lastId + 1, Date.now() * 1024 + (newId() % 1024)));

const copyOf = (tables) => Object.fromEntries(Object.entries(tables).map(([name, rows]) => [name, new Map(rows)]));
const reversed = (changes) => changes.map((change) => ({ ...change, before: change.after, after: change.before })).reverse();

function apply(tables, { changes }) {
  for (const { table, id, after } of changes) after ? tables[table].set(id, after) : tables[table].delete(id);
}

/**
 * Events: "edit", whose `detail` lists the changes, or is null if anything may have changed; "saving" when `unsaved`
 * or `trouble` has changed; "saved"; and "refused", whose `detail` has the `edit` and the `reason`.
 */
export class Store extends EventTarget {
  /** Maps by id: `classes`, `decisions` and `ground`. */
  tables;
  /** This tab's edits that the server has not yet told of, and those of them that it has not saved. */
  pending = [];
  unsaved = [];
  redos = [];
  /** Why the first unsaved edit could not be saved so far. */
  trouble;
  #known;

  constructor({ tables, history, revision }) {
    super();
    [this.tables, this.#known, this.revision] = [copyOf(tables), copyOf(tables), revision];
    const undone = new Set(history.map(({ undoes }) => undoes));
    this.undos = history.filter(({ key, words, undoes }) => words && undoes === null && !undone.has(key));
  }

  /** Each of `rows` is a table's name, an id, and the new row or null. */
  edit(words, rows) {
    const changes = rows.map(([table, id, after]) => ({ table, id, before: this.tables[table].get(id) ?? null, after }));
    this.redos = [];
    return this.#do({ words, changes });
  }

  undo() {
    const edit = this.undos.pop();
    this.redos.push(edit);
    return this.#send({ words: edit.words, undoes: edit.key, changes: reversed(edit.changes) });
  }

  redo() {
    return this.#do(this.redos.pop());
  }

  /** Takes the edits that the server has saved, in their order, whichever tab made them. */
  learn(edits, revision) {
    const own = new Set(this.pending.map(({ key }) => key)), saved = new Set(edits.map(({ key }) => key));
    for (const edit of edits) apply(this.#known, edit);
    this.pending = this.pending.filter(({ key }) => !saved.has(key));
    this.revision = revision;
    if (edits.some(({ key }) => !own.has(key))) this.#recompute();
  }

  #do({ words, changes }) {
    this.undos.push({ key: newId(), words, changes });
    return this.#send(this.undos.at(-1));
  }

  #send({ key = newId(), words, undoes = null, changes }) {
    const edit = { key, words: words.slice(0, 200).toWellFormed(), undoes, changes };
    apply(this.tables, edit);
    this.pending.push(edit);
    if (this.unsaved.push(edit) === 1) this.#flush();
    this.#tell("edit", changes);
    this.#tell("saving");
    return edit;
  }

  async #flush() {
    while (this.unsaved.length) {
      const [edit] = this.unsaved, error = await ask("edit", edit).then(() => undefined, (error) => error);
      const refused = error instanceof Refusal && !error.passing;
      this.trouble = refused ? undefined : error;
      if (!this.trouble) this.unsaved.shift();
      if (refused) {
        for (const name of ["pending", "undos", "redos"]) this[name] = this[name].filter(({ key }) => key !== edit.key && key !== edit.undoes);
        this.#recompute();
        this.#tell("refused", { edit, reason: error.message });
      }
      this.#tell("saving");
      if (this.trouble) await pause(1000);
      else this.#tell("saved");
    }
  }

  #recompute() {
    this.tables = copyOf(this.#known);
    for (const edit of this.pending) apply(this.tables, edit);
    this.#tell("edit", null);
  }

  #tell(name, detail) {
    this.dispatchEvent(new CustomEvent(name, { detail }));
  }
}
