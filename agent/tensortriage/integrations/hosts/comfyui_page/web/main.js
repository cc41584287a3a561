// Shows a failure's cause when it happens, marks its node, and adds the side bar's tab.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { announce, ask, button, el, fill } from "./dom.js";
import { failureView } from "./failure.js";
import { panelView } from "./panel.js";

const DIALOG_WAIT_MS = 400;

let card = null;
let unmark = () => {};
let partlyRefused; // the run whose start must not take away the card about its refused part
let seen = null; // the ids of the failures that need no card

function clear() {
  card?.remove();
  card = null;
  unmark();
}

// An id such as "12:5" is that of a node inside the subgraph 12.
function mark(nodeId, text) {
  const node = nodeId && (app.rootGraph ?? app.graph).getNodeById(String(nodeId).split(":")[0]);
  if (!node?.badges || !window.LGraphBadge) return node;
  const badge = new window.LGraphBadge({ text, fgColor: "#fff", bgColor: "#b42318" });
  node.badges.push(badge);
  unmark = () => {
    node.badges = node.badges.filter((it) => it !== badge);
    node.setDirtyCanvas(true, true);
  };
  node.setDirtyCanvas(true, true);
  return node;
}

async function show(advice, nodeId) {
  announce();
  clear();
  const node = mark(nodeId, advice.diagnoses?.[0]?.id ?? "failed");
  const actions = node ? [button("Show the node", () => app.canvas.centerOnNode(node))] : [];
  const close = el("button", { type: "button", "aria-label": "Close", onclick: () => own.remove() }, "×");
  const heading = el("header", {}, el("h3", {}, node?.title ? `What went wrong in ${node.title}` : "What went wrong"), close);
  const own = (card = el("aside", { class: "tt tt-card", "aria-label": "tensortriage" }, heading));
  await new Promise((resolve) => setTimeout(resolve, DIALOG_WAIT_MS));
  if (card !== own || !(await hasSomethingToSay(advice))) return;
  // A modal dialog would cover the card, so it then goes inside, above the dialog's buttons.
  const dialog = [...document.querySelectorAll(".comfy-error-report")].at(-1);
  if (dialog?.lastElementChild) dialog.lastElementChild.before(own);
  else document.body.append(own);
  own.append(failureView(advice, dialog ? [] : actions));
}

async function hasSomethingToSay({ id, diagnoses }) {
  if (diagnoses?.length) return true;
  const failure = await ask("failure", { id }).catch(() => null);
  return Boolean(failure?.diagnoses.length || failure?.reports.some((it) => it.should_ask || it.is_on));
}

// A black image raises nothing, and a crash leaves nobody to tell the page. The history is the only word of those.
async function lookForUnannounced() {
  const failures = await ask("unannounced").catch(() => null);
  if (!failures) return;
  const fresh = seen && failures.find((it) => !seen.has(it.id));
  seen = new Set([...(seen ?? []), ...failures.map((it) => it.id)]);
  if (fresh) await show({ id: fresh.id }, fresh.node_id);
  else announce();
}

// The page has no event for a workflow that ComfyUI refuses, in whole or in part.
function watchRefusals() {
  const queuePrompt = api.queuePrompt;
  api.queuePrompt = function (...given) {
    const answer = queuePrompt.apply(this, given);
    Promise.resolve(answer).then(showRefusal, (error) => showRefusal(error?.response));
    return answer;
  };
}

function showRefusal(answer) {
  const ofNodes = Object.entries(answer?.node_errors ?? {}).flatMap(([id, it]) => (it.errors ?? []).map((error) => [id, error]));
  const all = [[answer?.error?.extra_info?.node_id, answer?.error], ...ofNodes];
  const [nodeId, error] = all.find(([, it]) => it?.tensortriage) ?? [];
  if (error) {
    show(error.tensortriage, nodeId);
    partlyRefused = answer.prompt_id;
  } else if (answer?.error) clear(); // The card of an earlier failure would pass for this one's cause.
}

app.registerExtension({
  name: "tensortriage",
  setup() {
    document.head.append(el("link", { rel: "stylesheet", href: new URL("style.css", import.meta.url) }));
    api.addEventListener("execution_start", ({ detail }) => detail.prompt_id === partlyRefused || clear());
    api.addEventListener("execution_success", lookForUnannounced);
    api.addEventListener("execution_error", ({ detail }) => {
      if (detail.tensortriage) show(detail.tensortriage, detail.node_id);
      else announce();
    });
    api.addEventListener("reconnected", lookForUnannounced);
    watchRefusals();
    lookForUnannounced();
    let panel = null;
    app.extensionManager?.registerSidebarTab({
      id: "tensortriage",
      type: "custom",
      icon: "pi pi-wrench",
      title: "Failures",
      tooltip: "Failures (tensortriage)",
      // The page calls this again whenever it redraws the side bar.
      render: (holder) => holder.contains(panel) || fill(holder, (panel = panelView())),
    });
  },
  afterConfigureGraph: () => unmark(),
});
