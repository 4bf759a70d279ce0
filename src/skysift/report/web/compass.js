// The north arrow and the scale bar.

import { element, number, span } from "./dom.js";

const LONGEST_BAR = 120;

/** `north` is in degrees clockwise from up, and `metres` is per screen pixel. */
export function compass(north, metres) {
  const most = LONGEST_BAR * metres, power = 10 ** Math.floor(Math.log10(most));
  const length = [5, 2, 1].find((step) => step * power <= most) * power;
  const words = length >= 1000 ? `${number(length / 1000)} km` : length >= 1 ? `${number(length)} m` : `${number(length * 100)} cm`;
  const arrow = element("span", { className: "north", role: "img", ariaLabel: "North" }, "N");
  const bar = span("scale", words);
  arrow.style.rotate = `${north}deg`;
  bar.style.width = `${length / metres}px`;
  return [arrow, bar];
}
