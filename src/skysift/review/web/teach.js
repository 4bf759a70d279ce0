// The panel of the second step: what a round needs, its progress, the ground to check next, and the rounds.

import { byId, element, number, plural, span } from "../../report/web/dom.js";
import { sentence } from "./toasts.js";

const ENOUGH_BOXES = 20;

/** Returns the function that brings the panel up to date, and gives the task that it asks for. */
export function setUpTeach({ project, store, news, classes, ground, actions, order, refresh }) {
  let picked = {}; // The patch that is framed. One that was done already when it was picked is looked at `again`.
  let awaited; // The round that this tab asked for. Its first patch is framed without asking.
  let written;
  byId("teach").onclick = () => {
    [picked, awaited] = [{}, news.status.rounds.length];
    order("teach", { imagenet: byId("start").value === "imagenet" });
  };
  byId("cancel").onclick = () => order("cancel");
  byId("start").onchange = refresh;
  byId("start").value = news.round.taught?.start === "ImageNet" ? "imagenet" : "model";
  byId("stale").lastChild.onclick = () => actions.extendGround(ground.stale(), ground.labels);

  function todo(id, done, words) {
    byId(id).classList.toggle("done", done);
    byId(id).lastChild.textContent = words;
  }

  function showNeeds() {
    const counts = [...classes.accepted()], stale = ground.stale().length, checked = store.tables.ground.size - stale;
    const listed = counts.map(([label, count]) => `${number(count)} ${classes.nameOf(label)}`).join(", ");
    todo("todo-boxes", counts.reduce((sum, [, count]) => sum + count, 0) >= ENOUGH_BOXES, listed ? `So far: ${listed}` : "None yet. Press D to draw.");
    todo("todo-ground", checked > 0, checked ? `So far: ${plural(checked, "piece")} of ground` : "Press G, and drag over ground where no object lacks its box. That teaches what is not an object.");
    byId("todo-boxes").parentElement.hidden = Boolean(news.round.taught) && checked > 0; // Room for the round's score.
    byId("stale").hidden = !stale;
    byId("stale").firstChild.textContent = `${plural(stale, "piece")} of ground, dashed on the map, ${stale === 1 ? "was" : "were"} not checked for all of these classes, and will not be used.`;
  }

  function showButton() {
    const { status: { activity, problem, rounds }, guidance: { obstacle } } = news, busy = activity?.kind === "teach";
    const base = rounds.findLast(({ kept, taught }) => kept && !taught);
    byId("start").options[0].text = base?.teachable ? base.name : "dota-light";
    byId("start-terms").textContent = byId("start").value === "imagenet" ? "Free of the shipped model's research-only data. It needs more boxes and time." : "";
    byId("start").disabled = busy;
    Object.assign(byId("teach"), { hidden: busy, disabled: Boolean(obstacle) || store.unsaved.length > 0, textContent: news.round.taught ? "Teach again" : "Teach" });
    byId("teaching").hidden = !busy;
    if (busy) [byId("teaching").children[0].textContent, byId("teaching").children[1].value] = [activity.words, activity.share];
    byId("obstacle").textContent = busy ? "You can keep working. Edits from now on go into the next round." : obstacle ? sentence(obstacle) : "";
    byId("teach-problem").textContent = problem ? `Teaching failed, and nothing was changed. ${sentence(problem)}` : "";
  }

  function roundItem({ id, kept, name, model, taught }, rounds) {
    const shown = id === news.round.id, alone = kept && rounds.filter((each) => each.kept).length === 1;
    const toggle = element("button", { hidden: alone || (!taught && !id), onclick: () => order("round", { id, kept: !kept }) }, kept ? "Drop" : "Restore");
    const title = element("b", { className: "name" }, taught ? `Round ${id}` : name);
    const item = element("li", { className: kept ? "" : "dropped", ariaCurrent: shown ? "true" : null });
    item.append(element("div", { className: "heading" }, title, span("quiet", shown ? "Shown" : kept ? "" : "Dropped"), toggle));
    if (!taught) return item;
    const worse = taught.score !== null && taught.previous_score !== null && Math.round(100 * taught.score) < Math.round(100 * taught.previous_score);
    item.append(span("", taught.summary), ...taught.notes.map((note) => span("quiet", note)));
    if (worse && kept) item.append(span("caution", "It scored below the round before it."));
    item.append(span("quiet", `Saved as ${project.name}/${model[0]}`));
    return item;
  }

  return () => {
    const { status: { rounds, scanned }, guidance: { patches }, round } = news;
    if (picked.round !== round.id) picked = { round: round.id, number: -1 };
    if (awaited !== undefined && round.id >= awaited && patches.length) [picked.number, awaited] = [0, undefined];
    if (patches[picked.number]?.done && !picked.again) picked.number = patches.findIndex(({ done }) => !done);
    const number = patches[picked.number] ? picked.number : -1;
    showNeeds();
    showButton();
    const state = JSON.stringify([rounds, round.id, patches, number, scanned]);
    if (state !== written) {
      written = state;
      byId("rounds").replaceChildren(...rounds.toReversed().map((each) => roundItem(each, rounds)));
      byId("patch-section").hidden = !round.taught || (scanned && !patches.length);
      const rows = patches.map(({ reason, done }, n) => {
        const onclick = () => ((picked = { round: round.id, number: n === number ? -1 : n, again: done }), refresh());
        return element("button", { className: done ? "done" : "", ariaPressed: String(n === number), onclick }, element("b", {}, done ? "✓" : `${n + 1}`), reason);
      });
      byId("patches").replaceChildren(...(scanned ? rows : [span("quiet", "They are chosen when the scan has ended.")]));
    }
    if (number < 0) return undefined;
    const { image, rings } = patches[number];
    return { image, rings, words: `Piece ${number + 1} of ${patches.length}. Inside the frame, reject wrong boxes and draw missing ones. The rest will be accepted.` };
  };
}
