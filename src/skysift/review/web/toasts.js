// Short messages over the map.

import { byId, element } from "../../report/web/dom.js";

let last;

export const sentence = (words) => words.charAt(0).toUpperCase() + words.slice(1) + (/[.!?]$/.test(words) ? "" : ".");

/** It goes by itself, or when the next one comes. */
export function say(words) {
  last?.remove();
  const toast = (last = byId("toasts").appendChild(element("p", {}, words)));
  setTimeout(() => toast.remove(), 4000);
}

/** It stays until it is dismissed. */
export function warn(words) {
  if ([...byId("toasts").children].some(({ firstChild }) => firstChild.textContent === words)) return;
  const toast = element("p", { className: "problem", role: "alert" }, words, element("button", { onclick: () => toast.remove() }, "Dismiss"));
  byId("toasts").append(toast);
}
