// Small helpers for making elements and words.

export const byId = (id) => document.getElementById(id);

/** Canvas pixels per screen pixel. */
export const DENSITY = Math.min(Math.ceil(devicePixelRatio), 2);

const formats = [];

export function number(value, decimals = 0) {
  formats[decimals] ??= new Intl.NumberFormat("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
  return formats[decimals].format(value);
}

export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : noun.endsWith("x") ? "es" : "s"}`;

/** Strings among `children` become text, never markup. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const span = (className, ...children) => element("span", { className }, ...children);

/** The children of a <dl>, from pairs of a term and its value. */
export const definitions = (pairs) =>
  [...pairs].flatMap(([term, value]) => [element("dt", {}, term), element("dd", {}, value)]);

/** However often the result is called, `work` runs once a frame. */
export function onceAFrame(work) {
  let pending = false;
  return () => {
    if (!pending) requestAnimationFrame(() => ((pending = false), work()));
    pending = true;
  };
}
