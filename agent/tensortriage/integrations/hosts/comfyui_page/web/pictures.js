// Where the model's layers lay, and how memory was used before the failure.

import { el, note } from "./dom.js";

export const size = (mib) => (mib >= 1024 ? `${(mib / 1024).toFixed(1)} GiB` : `${Math.round(mib)} MiB`);
const swatch = (tone) => el("i", { class: `tt-swatch tt-${tone}` });
const legend = (entries) => note(entries.map(([tone, text]) => el("span", { class: "tt-key" }, swatch(tone), text)));

export function layerPicture({ rows, tones, sizes, failing }) {
  if (!rows.length) return null;
  const cell = ({ name, devices, is_failing }) =>
    el("i", { class: `tt-${tones[devices[0]]}${is_failing ? " tt-failing" : ""}`, title: `${name}: ${devices.join(", ")}` });
  const row = ({ names, cells }) => [el("span", { title: names.join(", ") }, names.join(", ")), el("div", {}, cells.map(cell))];
  return el(
    "figure",
    {},
    el("figcaption", {}, "Where the layers were"),
    el("div", { class: "tt-layers" }, rows.map(row)),
    legend(Object.entries(tones).map(([device, tone]) => [tone, sizes[device] ? `${device}, ${size(sizes[device] / 2 ** 20)}` : device])),
    failing && note("Outlined: ", el("code", {}, failing)),
  );
}

export function memoryPictures(samples) {
  const cards = [...new Set(samples.flatMap((it) => (it.gpus ?? []).map((gpu) => gpu.index)))];
  const ofCard = (index, field) => (it) => it.gpus?.find((gpu) => gpu.index === index)?.[field];
  const cardPlot = (index) =>
    plot(`GPU ${index} memory`, samples, [
      ["indigo", "ComfyUI", ofCard(index, "reserved_mib")],
      ["amber", "All programs", ofCard(index, "used_mib")],
    ]);
  const system = [
    ["indigo", "ComfyUI", (it) => it.rss_mib],
    ["teal", "Free", (it) => it.free_mib],
  ];
  return [...cards.map(cardPlot), plot("System memory", samples, system)];
}

function plot(title, samples, readings) {
  const pointsOf = (read) => samples.map((it) => [it.time_s, read(it)]).filter(([, mib]) => mib != null);
  const lines = readings.map(([tone, label, read]) => ({ tone, label, points: pointsOf(read) })).filter((it) => it.points.length > 1);
  if (!lines.length) return null;
  const span = Math.max(-samples[0].time_s, 1);
  const top = Math.max(1, ...lines.flatMap((it) => it.points.map(([, mib]) => mib)));
  const line = ({ tone, points }) =>
    el("polyline", { class: `tt-${tone}`, points: points.map(([s, mib]) => `${100 + (100 * s) / span},${98 - (94 * mib) / top}`).join(" ") });
  const caption = `${title} in the ${span < 120 ? `${Math.round(span)} seconds` : `${Math.round(span / 60)} minutes`} before`;
  return el(
    "figure",
    {},
    el("figcaption", {}, caption),
    el("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": caption }, lines.map(line)),
    legend(lines.map(({ tone, label, points }) => [tone, `${label}, ${size(points.at(-1)[1])} at the end`])),
  );
}
