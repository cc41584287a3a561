// One failure: its cause and steps, the maintainers' answer, its remedy and its reports.

import { consentForm } from "./consent.js";
import { announce, ask, button, command, copyButton, el, fold, follow, note, problem, prose, redrawer } from "./dom.js";
import { layerPicture, memoryPictures } from "./pictures.js";

const FIRST_WAIT_MS = 1000;
const LONGEST_WAIT_MS = 60000;
const SURE = { certain: "Cause", likely: "Likely cause", possible: "Possible cause" };

export function diagnosisView({ id, confidence, summary, because = [], steps = [], avoid = [] }) {
  const list = (tag, entries) => entries.length > 0 && el(tag, {}, entries.map((it) => el("li", {}, prose(it))));
  return el(
    "div",
    { class: "tt-diagnosis" },
    el("h4", {}, SURE[confidence], " ", el("code", {}, id)),
    el("p", { class: "tt-summary" }, prose(summary)),
    because.length > 0 && note(prose(because.join(" "))),
    steps.length > 0 && [el("h4", {}, "What to do"), list("ol", steps)],
    avoid.length > 0 && [el("h4", {}, "What to avoid"), list("ul", avoid)],
  );
}

export function changeList(changes) {
  const words = ({ before, after }) => (before && after ? `${before} → ${after}` : before ? "removed" : `added ${after ?? ""}`);
  return el("ul", {}, changes.map((it) => el("li", {}, el("code", {}, it.name), ` ${words(it)}`)));
}

// `advice` came with ComfyUI's own message, and is all that a browser on another machine gets.
export function failureView({ id, diagnoses }, actions = []) {
  const [body, reports, end] = [el("div"), el("div"), el("div")];
  const view = el("div", {}, body, reports, end);
  const drawBody = redrawer(body, bodyOf);
  const drawReports = redrawer(reports, (all) => all.map(reportView));
  const drawEnd = redrawer(end, (failure) => endOf(failure, actions));
  let timer;
  async function update(waitMs = FIRST_WAIT_MS) {
    try {
      const { reports, layers, memory, report, ...failure } = await ask("failure", { id });
      drawBody(failure);
      drawReports(reports);
      drawEnd({ layers, memory, report });
      clearTimeout(timer);
      if (reports.some((it) => it.waiting)) {
        timer = setTimeout(() => view.isConnected && update(Math.min(waitMs * 1.5, LONGEST_WAIT_MS)), waitMs);
      }
    } catch (error) {
      if (!body.hasChildNodes()) body.append(problem(error));
    }
  }
  if (diagnoses) drawBody({ diagnoses });
  follow(view, update);
  update();
  return view;
}

function bodyOf({ diagnoses, replies = [], changes = [], remedy }) {
  return [
    replies.map((text) => el("p", { class: "tt-reply", role: "status" }, prose(text))),
    diagnoses.length ? diagnoses.map(diagnosisView) : note("tensortriage does not know the cause of this failure."),
    changes.length > 0 && [el("h4", {}, "Changed since it last worked"), changeList(changes)],
    remedy && remedyView(remedy),
  ];
}

function remedyView({ plans, by_hand, command: line, has_command }) {
  const fix = has_command
    ? "This command tries each plan in turn, checks the result and can undo it:"
    : "If you also install tensortriage with pip, its own command tries each plan, checks the result and can undo it:";
  const ways = [
    [note(fix), command(line)],
    [note("This command carries out the first plan, without a check:"), command(by_hand)],
  ];
  return el(
    "div",
    { class: "tt-remedy" },
    el("h4", {}, "Remedy"),
    el("ol", {}, plans.map((it) => el("li", {}, prose(it)))),
    note("This page never changes your install. Close ComfyUI and use a terminal."),
    has_command ? ways : ways.reverse(),
  );
}

function reportView(report) {
  const { plug_in, address, event, has_usage } = report;
  if (report.sent) return note(`This was reported to ${address}.`);
  if (report.waiting) return note(`The report is waiting to go to ${address}.`);
  if (report.should_ask) return consentForm(report);
  if (!report.is_on || report.is_fixed) return null;
  const send = () => ask("consent", { plug_in, address, event, consent: true, usage: has_usage }).then(announce);
  return el("div", { class: "tt-row" }, button(`Send this report to ${address}`, send));
}

function endOf({ layers, memory, report }, actions) {
  const pictures = [layerPicture(layers), ...memoryPictures(memory)].filter(Boolean);
  return [
    pictures.length > 0 && fold(layers.rows.length ? "Layers and memory" : "Memory", () => pictures),
    el("div", { class: "tt-row" }, copyButton("Copy report", report), actions),
  ];
}
