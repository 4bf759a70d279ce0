// The panel of the first step: counts, the minimum score, the images, and what the scan has to say.

import { byId, definitions, element, number, plural } from "../../report/web/dom.js";
import { imageList, scoreSlider } from "../../report/web/panel.js";
import { ALL_IMAGES } from "../../report/web/selection.js";
import { ACCEPTED, REJECTED } from "./table.js";

export function setUpCheck({ project, news, table, map, deck, classes, order }) {
  const { selection } = table;
  scoreSlider(byId("scores"), selection, Math.min(...news.status.rounds.map(({ floor }) => floor)));
  byId("score").addEventListener("change", ({ target }) => (selection.setFilter({ score: target.valueAsNumber }), deck.restart()));
  classes.addEventListener("filter", () => deck.restart());
  if (selection.images.length > 1) imageList(byId("images"), selection, () => (deck.restart(), map.fit()));
  byId("images").hidden = selection.images.length < 2;
  byId("overlap-note").hidden = !project.overlapping;
  byId("retry").onclick = () => order("retry");

  const count = () => {
    const { rows, boxes, filter, images } = selection;
    let [accepted, rejected] = [0, 0];
    for (let n = 0; n < rows.length; n++) accepted += boxes.state[rows[n]] === ACCEPTED;
    for (let k = 0; k < boxes.count; k++) rejected += boxes.state[k] === REJECTED;
    byId("total").textContent = number(rows.length);
    const where = filter.image !== ALL_IMAGES ? ` in ${images[filter.image]}` : news.status.scanned ? "" : " so far";
    byId("total-of").textContent = plural(rows.length, project.overlapping ? "box" : "object").replace(/^\S+ /, "") + where;
    Object.assign(byId("checked-share"), { max: rows.length || 1, value: accepted });
    byId("tally").textContent = `${number(accepted)} accepted · ${number(rows.length - accepted)} to check · ${number(rejected)} rejected`;
  };
  let told;
  const tell = () => {
    const { status: { notes, failures, retry, scanned }, round } = news, state = JSON.stringify([notes, failures, retry, scanned, round.id]);
    if (state === told) return;
    told = state;
    const facts = [["Model", round.taught ? `Round ${round.id}, taught here` : round.name], ["Terms", round.terms || "Not stated"]];
    byId("about").replaceChildren(...definitions(facts));
    for (const [name, lines] of Object.entries({ notes, failures })) byId(name).replaceChildren(...lines.map((line) => element("li", {}, line)));
    byId("failure-section").hidden = !failures.length;
    byId("retry").hidden = !retry;
    count();
    deck.describe();
  };
  selection.addEventListener("change", count);
  news.addEventListener("news", tell);
  tell();
}
