// What the page says of the server: what is saved, what it is busy with, and what has gone wrong.

import { byId, number, plural } from "../../report/web/dom.js";
import { Lost } from "./link.js";
import { sentence, warn } from "./toasts.js";

export function alarm(title, words) {
  byId("alarm").hidden = !title;
  [byId("alarm").firstChild.textContent, byId("alarm").lastChild.textContent] = [title ?? "", words ?? ""];
}

export function setUpStatus({ store, news, imagery }) {
  function showSaving() {
    const { unsaved } = store, trouble = store.trouble ?? news.trouble;
    byId("saved").textContent = !unsaved.length ? "✓ Saved" : trouble ? `${plural(unsaved.length, "edit")} not saved` : "Saving…";
    byId("saved").classList.toggle("unsaved", Boolean(trouble && unsaved.length));
    const listed = unsaved.map(({ words, undoes }) => (undoes === null ? words : `undo ${words}`)).join("; ");
    const state = unsaved.length ? `Not saved: ${listed}.` : "All your edits are saved.";
    if (trouble instanceof Lost) alarm("The server has stopped.", `${state} Run the same skysift review command again, and carry on in the page that it opens.`);
    else if (trouble) alarm(unsaved.length ? "Edits cannot be saved." : "The project cannot be read.", `${sentence(trouble.message)} ${state} Keep this page open: it tries again every second.`);
    else alarm();
    for (const name of ["undo", "redo"]) {
      const edit = store[`${name}s`].at(-1), keys = name === "undo" ? "Ctrl+Z" : "Ctrl+Shift+Z";
      Object.assign(byId(name), { disabled: !edit, title: edit ? `${byId(name).textContent}: ${edit.words} (${keys})` : "" });
    }
  }

  function showActivity() {
    const activity = !news.trouble && news.status.activity, [words, bar] = byId("activity").children;
    byId("activity").hidden = !activity;
    if (activity) [words.textContent, bar.value] = [`${activity.words} · ${number(100 * activity.share)}%`, activity.share];
  }

  let loading;
  imagery.addEventListener("progress", () => {
    if (imagery.problem) warn(`Some imagery cannot be shown: ${imagery.problem}`);
    imagery.problem = undefined;
    byId("loading").textContent = `Reading the imagery: ${plural(imagery.waiting, "piece")} to come`;
    if (!imagery.waiting) clearTimeout(loading), (loading = undefined), (byId("loading").hidden = true);
    else loading ??= setTimeout(() => (byId("loading").hidden = false), 700);
  });
  store.addEventListener("saving", showSaving);
  store.addEventListener("refused", ({ detail: { edit, reason } }) => warn(`Could not ${edit.undoes === null ? "" : "undo: "}${edit.words}, because ${reason}.`));
  for (const name of ["news", "lost"]) news.addEventListener(name, () => (showSaving(), showActivity()));
  addEventListener("beforeunload", (event) => store.unsaved.length && event.preventDefault());
  showSaving();
  showActivity();
}
