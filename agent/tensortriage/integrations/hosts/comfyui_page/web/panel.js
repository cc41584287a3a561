// The side bar's tab.

import { consentForm } from "./consent.js";
import { ask, el, fill, fold, follow, note, problem, redrawer, when } from "./dom.js";
import { changeList, diagnosisView, failureView } from "./failure.js";
import { size } from "./pictures.js";

const section = (title, ...parts) => el("section", {}, el("h3", {}, title), ...parts);

export function panelView() {
  const [failures, plugIns, places] = [el("div"), el("div"), el("div")];
  const view = el("div", { class: "tt tt-panel" });
  const sections = [
    section("Recent failures", failures),
    plugIns,
    section("This install", fold("What has changed since it last worked", changesView), fold("Check the model files", modelsView)),
    places,
  ];
  const drawFailures = entryList(failures, "Nothing has failed.");
  const drawPlugIns = redrawer(plugIns, (all) => all.length > 0 && section("Node packs that failed to load", all.map(entryView)));
  const drawPlaces = redrawer(places, (all) =>
    section("Reports", all.length ? all.map(consentForm) : note("No server is set, so nothing leaves this machine.")),
  );
  async function update() {
    try {
      const overview = await ask("overview");
      drawFailures(overview.failures);
      drawPlugIns(overview.plug_ins);
      drawPlaces(overview.destinations);
      if (!view.contains(failures)) fill(view, sections);
    } catch (error) {
      fill(view, section("Failures", problem(error)));
    }
  }
  follow(view, update);
  update();
  return view;
}

// An entry that is open stays open when a new one comes.
function entryList(node, ifEmpty) {
  let views = new Map();
  return redrawer(node, (entries) => {
    views = new Map(entries.map((it) => [it.id, views.get(it.id) ?? entryView(it)]));
    return views.size ? [...views.values()] : note(ifEmpty);
  });
}

function entryView({ id, name, node, time, count, title, cause }) {
  const facts = [name ?? node, !name && when(time), count > 1 && `${count} times`].filter(Boolean).join(" · ");
  const summary = [el("span", {}, (cause ?? title).replaceAll("`", "")), el("small", {}, facts)];
  return fold(summary, () => [el("p", {}, el("code", {}, title)), failureView({ id })], { class: "tt-entry" });
}

async function changesView() {
  const { worked_at, changes, more } = await ask("changes");
  if (!worked_at) return note("No earlier run of ComfyUI is known to have worked.");
  const since = `since the run that worked on ${when(worked_at)}`;
  if (!changes.length) return note(`No package or node pack has changed ${since}.`);
  return [note(`These have changed ${since}.`), changeList(changes), more > 0 && note(`There are ${more} more.`)];
}

async function modelsView() {
  const { models, more } = await ask("models");
  if (!models.length) return note("ComfyUI's folders hold no model files.");
  const faulty = models.filter((it) => it.problems.length);
  const sound = models.slice(faulty.length);
  const heading = ({ name }, ...facts) => [el("span", {}, name), el("small", {}, facts.filter(Boolean).join(" · "))];
  const faultyView = (it) =>
    fold(heading(it, it.problems[0].summary.replaceAll("`", "")), () => it.problems.map(diagnosisView), { class: "tt-entry" });
  const soundView = (it) =>
    el("p", {}, heading(it, it.what, it.size_bytes && size(it.size_bytes / 2 ** 20), it.fits === false && "more than the GPU has free"));
  return [
    note(`Models with a problem: ${faulty.length} of ${models.length + more}.`),
    faulty.map(faultyView),
    sound.length > 0 && fold("Those in which no problem was found", () => sound.map(soundView)),
    more > 0 && note(`${more} more were checked and are not listed.`),
  ];
}
