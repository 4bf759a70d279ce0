// The panel of the third step: the class to count, and its estimate so far.

import { byId, definitions, number } from "../../report/web/dom.js";

/** Returns the function that brings the panel up to date, and gives the task that it asks for. */
export function setUpEstimate({ news, table, classes, order, refresh }) {
  let [label, drawing] = [news.guidance.estimates[0]?.label, false];
  const menu = byId("counted");
  menu.onchange = () => ((label = Number(menu.value)), menu.blur(), refresh());
  byId("draw-sample").onclick = byId("redraw-sample").onclick = async ({ target }) => {
    target.blur();
    [label, drawing] = [Number(menu.value), true];
    refresh();
    await order("sample", { label });
    drawing = false;
  };

  function commonest() {
    const counts = table.selection.counts.label;
    return classes.listed.toSorted((a, b) => counts[b] - counts[a])[0];
  }

  function showInterval({ total, low, high, detected }) {
    const [least, most] = [0.8 * Math.min(low, detected), 1.2 * Math.max(high, detected, 1)];
    const share = (value) => `${(100 * value) / (most - least)}%`, [range, middle, found] = byId("interval").children;
    Object.assign(range.style, { left: share(low - least), width: share(high - low) });
    [middle.style.left, found.style.left] = [share(total - least), share(detected - least)];
  }

  function show(estimate) {
    const { total, low, high, cells, needed, detected, sentence, next } = estimate, known = total !== null;
    byId("estimate-total").parentElement.hidden = byId("interval").hidden = !known;
    byId("estimate-total").textContent = known ? number(total) : "";
    byId("estimate-margin").textContent = known && total && low < high ? `give or take ${number((50 * (high - low)) / total)}%` : "";
    byId("estimate-sentence").textContent = sentence;
    Object.assign(byId("estimate-needed"), { hidden: known, max: cells + needed || 1, value: cells });
    if (known) showInterval(estimate);
    const facts = [["Cells corrected", number(cells)], [`Detector's count${known ? " ○" : ""}`, number(detected)]];
    if (known && low < high) facts.push(["Interval", next ? "95%. More cells narrow it." : "95%. The sample has no more cells."]);
    byId("estimate-facts").replaceChildren(...definitions(facts));
  }

  return () => {
    const { status: { scanned, failures }, guidance: { estimates } } = news;
    if (classes.nameOf(label) === undefined) label = undefined;
    if (document.activeElement !== menu) {
      menu.replaceChildren(...classes.options());
      menu.value = label ?? commonest() ?? menu.value;
    }
    const estimate = !drawing && estimates.find((each) => each.label === Number(menu.value));
    const obstacle = failures.length ? "Some images were not scanned; Check lists them." : scanned ? "" : "It can start when the scan has ended.";
    const known = Object.values(news.round.labels).includes(Number(menu.value));
    Object.assign(byId("draw-sample"), { hidden: Boolean(estimate), disabled: Boolean(obstacle) || drawing, textContent: drawing ? "Drawing cells…" : "Start" });
    byId("redraw-sample").disabled = Boolean(obstacle);
    byId("estimate-obstacle").textContent = estimate ? "" : obstacle || (known ? "" : "The model does not know this class. Teach it first, and far fewer cells will do.");
    byId("estimate").hidden = !estimate;
    if (!estimate) return undefined;
    show(estimate);
    const words = `Cell ${estimate.cells + 1}. Give one box to each ${classes.nameOf(estimate.label)} whose middle is in the frame: reject wrong ones, and draw missing ones.`;
    return estimate.next ? { ...estimate.next, label: estimate.label, words } : undefined;
  };
}
