// The review app: the project, joined to the map, the gallery and the panels of its three steps.

import { byId } from "../../report/web/dom.js";
import { paintFootprints, paintNames } from "../../report/web/ground.js";
import { SceneMap } from "../../report/web/map.js";
import { Actions } from "./actions.js";
import { setUpCheck } from "./check.js";
import { Classes } from "./classes.js";
import { setUpControls } from "./controls.js";
import { Deck } from "./deck.js";
import { Editor } from "./editor.js";
import { setUpEstimate } from "./estimate.js";
import { setUpExport } from "./exporting.js";
import { Ground } from "./ground.js";
import { Imagery } from "./imagery.js";
import { News, ask } from "./link.js";
import { alarm, setUpStatus } from "./status.js";
import { Store } from "./store.js";
import { Table } from "./table.js";
import { setUpTeach } from "./teach.js";
import { say, sentence, warn } from "./toasts.js";

/** The parts, which each take what they need of the others. Tests and the benchmark look at them too. */
const app = (window.app = {});

function makeMap({ project, table, imagery }) {
  const map = new SceneMap(byId("map"), table.selection, { imagery: imagery.tilesOf, progressive: true });
  Object.assign(map.leaflet.options, { zoomSnap: 0.25, wheelPxPerZoomLevel: 90 });
  for (const handler of [map.leaflet.doubleClickZoom, map.leaflet.boxZoom]) handler.disable();
  if (project.scenes.length > 1) {
    map.addLayer("names", 8, (view) => paintNames(view, map.sheet, project.sites));
    map.addLayer("footprints", 2, (view) => paintFootprints(view, map.places));
  }
  map.arrange();
  return map;
}

/** Gives the table each round's boxes as they come. */
function followResults({ project, news, table, deck }) {
  let shown;
  return ({ results, guidance }) => {
    const { round } = news, another = round.id !== shown;
    if (another) {
      for (const scene of project.scenes) scene.headed = round.headed;
      table.selection.filter.score = round.min_score;
      if (shown !== undefined) say(`Showing the results of ${round.taught ? `round ${round.id}` : round.name}. Your decisions are unchanged.`);
    }
    if (results) table.setDetections(news.detections, news.guidance.overruled);
    else if (guidance) table.setOverruled(news.guidance.overruled);
    if (another) deck.restart();
    shown = round.id;
  };
}

function setUpSteps() {
  const { news, table, ground, store } = app, { dataset } = document.body;
  app.refresh = () => ground.show(panels[dataset.step]());
  const panels = { check: () => undefined, teach: setUpTeach(app), estimate: setUpEstimate(app) };
  const dismiss = () => (byId("welcome").hidden = true);
  for (const button of byId("steps").children) {
    button.onclick = () => {
      dataset.step = button.value;
      for (const other of byId("steps").children) {
        other.ariaPressed = String(other === button);
        byId(`${other.value}-panel`).hidden = other !== button;
      }
      app.editor.use("select");
      app.refresh();
    };
  }
  for (const [source, name] of [[news, "news"], [table, "rows"], [store, "saved"]]) source.addEventListener(name, () => queueMicrotask(app.refresh));
  byId("welcome").hidden = store.undos.length > 0;
  byId("dismiss").onclick = dismiss;
  app.map.leaflet.on("dragstart", dismiss);
  for (const [source, name] of [[store, "saving"], [app.editor, "tool"]]) source.addEventListener(name, dismiss);
}

async function start() {
  const project = (app.project = await ask("project"));
  document.title = `${project.name} · skysift review`;
  byId("title").textContent = project.name;
  app.store = new Store(project);
  const news = (app.news = new News(app.store));
  app.table = new Table(project.scenes, project.palette, app.store);
  app.imagery = new Imagery(project.scenes, project.tile);
  app.actions = new Actions(app.store, news, app.table);
  app.order = (name, order) => ask(name, order).catch((error) => warn(sentence(error.message))).finally(() => news.hurry());
  app.map = makeMap(app);
  app.classes = new Classes(app);
  app.deck = new Deck(app);
  app.ground = new Ground(app);
  app.editor = new Editor(app, { label: () => app.classes.drawn, labels: () => app.classes.ticked });
  const follow = followResults(app);
  news.addEventListener("news", ({ detail }) => follow(detail));
  const first = new Promise((done) => news.addEventListener("news", done, { once: true }));
  news.addEventListener("lost", () => news.status || alarm("The project cannot be opened.", sentence(news.trouble.message)));
  news.follow();
  await first;
  for (const setUp of [setUpStatus, setUpCheck, setUpControls, setUpExport, setUpSteps]) setUp(app);
  document.body.dataset.ready = "";
}

start().catch((error) => {
  alarm("The project cannot be opened.", sentence(error.message));
  throw error;
});
