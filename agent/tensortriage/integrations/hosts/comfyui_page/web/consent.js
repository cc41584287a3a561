// The question of consent for one destination, and the way to withdraw it.

import { announce, ask, button, el, fill, fold, note, problem } from "./dom.js";

const HOLDS =
  "A report holds the error, where in the code it happened, your hardware, the versions of packages and node packs, " +
  "the model's name, the sampler's settings and a random id. It holds no prompts, images, workflows or paths of your own. " +
  "The server also sees your IP address.";
const USAGE =
  "Also send usage data: how many loads and generations worked or failed, with the GPU, the model's format and " +
  "ComfyUI's version, and which versions or settings had changed when a failure went away.";

// `place.event` is the failure that the question is asked beside, if there is one.
export function consentForm(place) {
  const { plug_in, address, event } = place;
  const what = plug_in ? `failures in the node pack ${plug_in}` : "ComfyUI's failures";
  const outcome = el("div");
  const box = el("input", { type: "checkbox", checked: place.has_usage });
  const usage = place.offers_usage && el("label", {}, box, el("span", {}, USAGE));
  const answer = (consent) => async () => {
    try {
      await ask("consent", { plug_in, address, event, consent, usage: box.checked });
      announce();
    } catch (error) {
      box.checked = place.has_usage;
      fill(outcome, problem(error));
    }
  };
  const form = (...parts) => el("div", { class: "tt-consent" }, ...parts, outcome);
  const server = el("strong", {}, address);
  const state = el("p", {}, `Reports of ${what} are ${place.is_on ? "" : "not "}sent to `, server, ".");

  if (place.is_fixed) {
    const reason = "TENSORTRIAGE_CONSENT or the command that started ComfyUI decides this. Change it there.";
    return form(state, note(reason), preview(place, false));
  }
  if (place.is_on) {
    box.addEventListener("change", answer(true));
    return form(state, preview(place, false), usage, row(button("Stop sending", answer(false))));
  }
  const yes = button(event ? "Send this and later reports" : "Send reports", answer(true));
  if (!place.should_ask) return form(state, note(HOLDS), preview(place, false), usage, row(yes));
  return form(
    el("p", {}, `Send reports of ${what} to `, server, "? Its maintainers may answer with a fix."),
    note(HOLDS, " You can stop at any time in the Failures tab."),
    preview(place, true),
    usage,
    row(yes, button("Do not send", answer(false))),
  );
}

const row = (...buttons) => el("div", { class: "tt-row" }, ...buttons);

function preview({ plug_in, address, event }, open) {
  const load = async () => {
    const { is_example, payload } = await ask("preview", { plug_in, address, event });
    const about = is_example ? "Nothing has failed yet, so this is for a made-up error." : "This is for the newest failure.";
    return [!event && note(about), el("pre", { tabindex: 0, class: "tt-payload" }, JSON.stringify(payload, null, 2))];
  };
  return fold("Exactly what is sent", load, { open });
}
