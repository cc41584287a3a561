// Conveniences on top of pages that work without them. It loads before the body, so that a chosen theme never flashes.
"use strict";

const root = document.documentElement;
const all = (selector, scope = document) => [...scope.querySelectorAll(selector)];

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

root.classList.add("scripted");
root.dataset.theme = document.cookie.match(/\btensortriage_theme=(light|dark)/)?.[1] ?? "system";

on("click", "[data-switch-theme]", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const current = root.dataset.theme === "system" ? system : root.dataset.theme;
  const next = current === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "system" : next;
  document.cookie = `tensortriage_theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
});

on("click", "[data-copy]", async (button) => {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(button.dataset.copy);
  } else {
    // Browsers offer the clipboard only over HTTPS or on localhost.
    const area = Object.assign(document.createElement("textarea"), { value: button.dataset.copy });
    button.after(area);
    area.select();
    document.execCommand("copy");
    area.remove();
    button.focus();
  }
  const label = button.querySelector("span");
  label.dataset.label ??= label.textContent;
  label.textContent = "Copied";
  setTimeout(() => (label.textContent = label.dataset.label), 1500);
});

const DOUBLE_CLICK_MS = 1000;
let sentAt = -Infinity;

on("submit", "form", (form, event) => {
  const question = event.submitter?.dataset.confirm ?? form.dataset.confirm;
  if (performance.now() - sentAt < DOUBLE_CLICK_MS || (question && !confirm(question))) event.preventDefault();
  else sentAt = performance.now();
});

// The second half of a double click may land on the next page, where Reopen has taken the place of Resolve.
on("click", "form button:not([type=button])", (_, event) => event.detail > 1 && event.preventDefault());

// A one-line box would join the lines of a pasted traceback.
on("paste", "[role=search] [name=q]", ({ form }, event) => {
  const text = event.clipboardData.getData("text").trim();
  if (!text.includes("\n")) return;
  event.preventDefault();
  form.elements.pasted.value = text;
  form.submit();
  form.elements.pasted.value = "";
});

// Menus

document.addEventListener("click", (event) => {
  for (const menu of all(".menu[open]")) menu.open = menu.contains(event.target);
});

on("click", ".menu > summary", (summary) =>
  requestAnimationFrame(() => {
    const menu = summary.parentElement;
    if (menu.open) menu.querySelector(".form input:not([type=hidden])")?.focus();
    if (menu.lastElementChild.getBoundingClientRect().right > root.clientWidth) menu.classList.add("right");
    if (menu.lastElementChild.getBoundingClientRect().left < 0) menu.classList.remove("right");
  }),
);

// Choosing groups for a bulk action

on("change", "[data-choose-all], [name=group_ids]", (box) => {
  const boxes = all("[name=group_ids]", box.form);
  const master = box.form.querySelector("[data-choose-all]");
  if (!master) return;
  if (box === master) for (const other of boxes) other.checked = master.checked;
  const chosen = boxes.filter((other) => other.checked).length;
  master.checked = chosen === boxes.length;
  master.indeterminate = chosen > 0 && !master.checked;
  box.form.querySelector("[data-chosen]").textContent = `${chosen} selected`;
});

// Dropping a log. Of a file and a text, the later one is meant.

function sendFile(form) {
  form.elements.text.value = "";
  form.requestSubmit();
}

on("input", "[data-drop] textarea", ({ form }) => (form.elements.file.value = ""));
addEventListener("pageshow", () => {
  // A refused log's page answered a POST, which Back and a reload would otherwise ask to repeat.
  if (document.querySelector("[data-drop]")) history.replaceState(null, "", location.href);
});

on("dragover", "[data-drop]", (zone, event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  zone.classList.add("dropping");
});
on("dragleave", "[data-drop]", (zone) => zone.classList.remove("dropping"));
on("drop", "[data-drop]", (zone, event) => {
  zone.classList.remove("dropping");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  const input = zone.querySelector("[type=file]");
  input.files = event.dataTransfer.files;
  sendFile(input.form);
});
on("submit", "[data-drop]", ({ elements: { text, file } }) => {
  if (file.files.length || text.value.length < 500_000) return;
  // The server takes a far longer log as a file than as a field.
  const transfer = new DataTransfer();
  transfer.items.add(new File([text.value], "pasted.log"));
  file.files = transfer.files;
  text.value = "";
});
on("change", "[data-drop] [type=file]", (input) => input.files.length && sendFile(input.form));

// An empty project shows its first event when that arrives.

document.addEventListener("DOMContentLoaded", () => {
  const address = document.querySelector("[data-await-groups]")?.dataset.awaitGroups;
  if (!address) return;
  setInterval(async () => {
    if (!document.hidden && (await (await fetch(address)).json()).groups) location.reload();
  }, 3000);
});

// Keys

function moveFocus(step) {
  const rows = all("[data-row]");
  const next = rows[rows.indexOf(document.activeElement.closest("[data-row]")) + step];
  next?.querySelector("a").focus();
}

document.addEventListener("keydown", (event) => {
  const field = event.target.closest("textarea, select, input:not([type=checkbox])");
  if (event.key === "Escape") {
    const menu = document.querySelector(".menu[open]");
    if (!menu) return field?.blur();
    menu.open = false;
    return menu.firstElementChild.focus();
  }
  // Enter in a menu presses that menu's button, where one form holds several menus.
  if (field && event.key === "Enter" && (event.ctrlKey || event.metaKey || field.matches(".menu input"))) {
    event.preventDefault();
    return (field.closest(".menu") ?? field.form)?.querySelector("button:not([type=button], :disabled)")?.click();
  }
  if (field || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (target) target.matches("input, textarea") ? target.focus() : target.click();
  else if (event.key === "j") moveFocus(1);
  else if (event.key === "k") moveFocus(-1);
  else if (event.key === "x") event.target.closest("[data-row]")?.querySelector("[type=checkbox]")?.click();
  else return;
  event.preventDefault();
});
