// The dialog that downloads the boxes in an output format.

import { byId, element, number, plural, span } from "../../report/web/dom.js";
import { ask } from "./link.js";
import { ACCEPTED, OPEN } from "./table.js";
import { say, sentence } from "./toasts.js";

const TITLES = {
  ".gpkg": "GeoPackage", ".geojson": "GeoJSON", ".shp": "Shapefile", ".kml": "Google Earth", ".csv": "Table",
  ".html": "Report", ".png": "Picture", ".jpg": "Picture", ".zip": "DOTA task files",
};

function download({ name, content }) {
  const href = URL.createObjectURL(content);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  say(`Downloaded ${name}.`);
}

export function setUpExport({ store, table, classes }) {
  const dialog = byId("exporting"), complain = (error) => (byId("export-problem").textContent = sentence(error.message));

  async function listFormats() {
    const problems = Object.entries(await ask("formats")), first = problems.find(([, problem]) => !problem)?.[0];
    const choices = problems.map(([value, problem]) => {
      const choice = element("input", { type: "radio", name: "ending", value, disabled: Boolean(problem), checked: value === first, required: true });
      return element("label", { title: problem ?? "" }, choice, TITLES[value] ?? "", span("quiet", value));
    });
    byId("formats").replaceChildren(...choices);
  }

  byId("open-export").onclick = async () => {
    const { boxes: { state, label, score, overruled, count }, selection: { filter } } = table, ticked = new Set(classes.ticked);
    let [accepted, open] = [0, 0];
    for (let k = 0; k < count; k++) {
      if (!ticked.has(label[k])) continue;
      accepted += state[k] === ACCEPTED;
      open += state[k] === OPEN && !overruled[k] && score[k] >= filter.score;
    }
    byId("export-shown").nextSibling.textContent = `Accepted boxes, and ${number(open)} unchecked that score ${number(filter.score, 2)} or more`;
    byId("export-accepted").nextSibling.textContent = `Only the ${plural(accepted, "accepted box")}`;
    const unticked = classes.listed.filter((id) => !ticked.has(id)).map((id) => classes.nameOf(id));
    byId("export-problem").textContent = "";
    dialog.showModal();
    if (!byId("formats").childElementCount) await listFormats().catch(complain);
    const unplaced = byId("formats").querySelector(":disabled") ? "Map formats that are greyed out need images with a place on the Earth. " : "";
    byId("export-note").textContent = unplaced + (unticked.length ? `Unticked classes are left out: ${unticked.join(", ")}.` : "");
  };

  dialog.querySelector("form").onsubmit = async (event) => {
    event.preventDefault();
    const order = { ending: event.target.elements.ending?.value, labels: classes.ticked, min_score: byId("export-shown").checked ? table.selection.filter.score : null };
    const read = async (response) => ({ name: decodeURIComponent(response.headers.get("X-File-Name")), content: await response.blob() });
    Object.assign(byId("export"), { disabled: true, textContent: "Writing…" });
    try {
      if (store.unsaved.length) throw new Error("some edits are not saved yet, and would be missing");
      if (!order.labels.length) throw new Error("no class is ticked");
      download(await ask("export", order, read));
      dialog.close();
    } catch (error) {
      complain(error);
    }
    Object.assign(byId("export"), { disabled: false, textContent: "Export" });
  };
}
