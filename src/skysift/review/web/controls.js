// The toolbar and the keys.

import { byId } from "../../report/web/dom.js";
import { say } from "./toasts.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const TURN = 3; // Degrees for each press.

function hintOf({ tool, gesture }, chosen) {
  if (tool === "ground") return "Drag over ground where every object has its box. That accepts the boxes there. Click marked ground to unmark it.";
  if (tool === "draw") return gesture?.side ? "Now move sideways to give it its width, and click." : "Drag along the object, from end to end. With Shift, drag an upright box. Drag with the right button to pan.";
  return chosen === undefined ? "Click a box to change it. Drag to pan, and scroll to zoom." : "Accept or reject the chosen box. To mend it, drag its middle, its edges, or the blue knob that turns it.";
}

export function setUpControls({ table, map, deck, editor, classes, ground, actions }) {
  const { selection } = table;
  const chosenOnly = (work) => () => selection.chosen !== undefined && work(selection.chosen);

  function update() {
    const { tool } = editor, { chosen, boxes } = selection;
    for (const button of byId("tools").children) button.ariaPressed = String(button.value === tool);
    byId("hint").hidden = Boolean(ground.task) && tool === "select";
    byId("hint").firstChild.textContent = hintOf(editor, chosen);
    byId("mark-view").hidden = tool !== "ground";
    byId("class-choice").hidden = tool === "ground" || (tool === "select" && chosen === undefined);
    byId("class-choice").firstChild.textContent = tool === "draw" ? "Draw" : "Class";
    if (tool === "draw") classes.offer(byId("class"), classes.drawn, (id) => (classes.drawn = id));
    else classes.offer(byId("class"), boxes.label[chosen], (id) => selection.chosen !== undefined && actions.reclass(selection.chosen, id));
    if (tool === "draw" && classes.drawn === undefined) editor.use("select");
  }

  async function use(tool, ask = false) {
    if (tool === "draw") {
      const id = ask ? await classes.ask("Add a class") : (ground.task?.label ?? classes.drawn ?? (await classes.ask("What do you want to draw?")));
      if (id === undefined) return;
      classes.drawn = id;
    }
    if (tool !== "select") selection.choose(), showBoxes(true);
    editor.use(tool);
  }

  function showBoxes(shown) {
    map.showLayer("boxes", (byId("show-boxes").checked = shown));
  }

  function numbered(id) {
    if (id === undefined) say("The list of classes shows their keys.");
    else if (editor.tool === "draw") (classes.drawn = id), update();
    else classes.reveal([id]), deck.judge((k) => actions.reclass(k, id));
  }

  const undo = () => deck.reveal(actions.undo()), redo = () => deck.reveal(actions.redo());
  const widen = () => (byId("widen").ariaPressed = String(document.body.classList.toggle("wide")));
  const judge = (verdict) => () => (editor.tool === "select" || editor.use("select"), deck.judge(verdict));
  const remove = chosenOnly((k) => actions.remove(k));
  const keys = {
    a: judge((k) => actions.accept([k])), r: judge((k) => actions.reject(k)), A: () => deck.acceptPage(),
    v: () => use("select"), d: () => use("draw"), g: () => use("ground"), n: () => use("draw", true), c: () => ground.finish(),
    q: () => editor.turn(-TURN), e: () => editor.turn(TURN), Delete: remove, Backspace: remove,
    h: () => showBoxes(!byId("show-boxes").checked), w: widen, "?": () => byId("help").showModal(),
    PageUp: () => deck.turn(-1), PageDown: () => deck.turn(1),
    Escape: () => (editor.gesture ? editor.cancel() : editor.tool === "select" ? selection.choose() : editor.use("select")),
  };

  function workFor({ key, code, shiftKey, ctrlKey, metaKey, altKey, target, repeat }) {
    if (document.querySelector("dialog[open]") || altKey || !key) return undefined;
    // On a keyboard without Latin letters, a key goes by its place.
    const letter = /^[a-z]$/i.test(key) ? key.toLowerCase() : /^\p{L}$/u.test(key) && code.match(/^Key(.)$/)?.[1].toLowerCase();
    if (ctrlKey || metaKey) return { z: shiftKey ? redo : undo, y: redo }[letter];
    if (repeat && (letter === "c" || (letter === "a" && shiftKey))) return () => {};
    if (letter) return keys[shiftKey ? letter.toUpperCase() : letter];
    const digit = code.match(/^Digit([1-9])$/)?.[1] ?? key.match(/^[1-9]$/)?.[0];
    if (digit && key !== "-") return () => numbered(classes.listed[digit - 1]);
    if (!ARROWS[key]) return Object.hasOwn(keys, key) ? keys[key] : undefined;
    const [across, down] = ARROWS[key];
    if (shiftKey) return () => editor.nudge([across, down]);
    return target.matches("#map, select, input") ? undefined : () => deck.move(across + down, Boolean(down));
  }

  addEventListener("keydown", (event) => {
    const work = workFor(event);
    if (!work) return;
    event.preventDefault();
    event.stopPropagation();
    work();
  }, { capture: true });
  for (const button of byId("tools").children) button.onclick = () => use(button.value);
  for (const button of document.querySelectorAll("dialog .close")) button.onclick = () => button.closest("dialog").close();
  const clicks = { undo, redo, widen, "add-class": keys.n, "open-help": keys["?"], "mark-view": () => editor.markView() };
  for (const [id, work] of Object.entries(clicks)) byId(id).onclick = work;
  byId("show-boxes").onchange = ({ target }) => showBoxes(target.checked);
  for (const [source, name] of [[editor, "tool"], [selection, "choose"], [table, "rows"], [ground, "task"]]) source.addEventListener(name, update);
  update();
}
