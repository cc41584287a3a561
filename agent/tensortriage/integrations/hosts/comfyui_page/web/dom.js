// Building blocks. Text from a failure or a server only ever becomes a text node.

import { api } from "../../scripts/api.js";

export function el(tag, attributes = {}, ...children) {
  const isDrawing = ["svg", "polyline"].includes(tag);
  const node = isDrawing ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

export const note = (...text) => el("p", { class: "tt-note" }, ...text);
export const problem = (error) => el("p", { class: "tt-problem", role: "alert" }, error.message);
export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export const button = (label, onclick) => el("button", { type: "button", onclick }, label);

export function copyButton(label, text) {
  const node = button(label, async () => {
    try {
      await navigator.clipboard.writeText(text);
      node.textContent = "Copied";
    } catch {
      node.after(el("pre", { tabindex: 0 }, text));
      node.textContent = "Select and copy this";
    }
    setTimeout(() => (node.textContent = label), 2000);
  });
  return node;
}

export const command = (line) => el("span", { class: "tt-command" }, el("code", {}, line), copyButton("Copy", line));

// Advice marks code with backticks.
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => {
    if (index % 2 === 0) return part;
    return /\b(pip|git|tensortriage) .*\S/.test(part) ? command(part) : el("code", {}, part);
  });
}

// `load` is called each time that the fold opens.
export function fold(summary, load, attributes = {}) {
  const body = el("div");
  let wasOpen = false;
  const ontoggle = async () => {
    if (wasOpen === (wasOpen = node.open) || !node.open) return;
    fill(body, note("Reading…"));
    try {
      fill(body, await load());
    } catch (error) {
      fill(body, problem(error));
    }
  };
  const node = el("details", { ontoggle, ...attributes }, el("summary", {}, summary), body);
  return node;
}

export async function ask(question, given = {}) {
  const headers = { "Content-Type": "application/json" };
  const response = await api.fetchApi(`/tensortriage/${question}`, { method: "POST", headers, body: JSON.stringify(given) });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  throw Object.assign(new Error(answer.error ?? `ComfyUI answered ${response.status}.`), { status: response.status });
}

// Every view that shows consent or the history listens for this.
export const news = new EventTarget();
export const announce = () => news.dispatchEvent(new Event("change"));

// Calls `update` on each announcement, for as long as `node` is in the page.
export function follow(node, update) {
  const listener = () => (node.isConnected ? update() : news.removeEventListener("change", listener));
  news.addEventListener("change", listener);
}

// Gives a function that redraws `node` only for new data, so that open folds and ticked boxes stay as they are.
export function redrawer(node, draw) {
  let shown;
  return (data) => {
    if (shown !== (shown = JSON.stringify(data))) fill(node, draw(data));
  };
}
