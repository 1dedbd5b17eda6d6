// One round's card: it waits, then shows the reply or the failure.

import { fill, h } from "./dom.js";
import { inPageWords } from "./form.js";
import { failure, note, waiting } from "./states.js";
import { unreadable } from "./unknown.js";

export class ResultCard {
  #badges = h("div.badges");
  #body = h("div");
  #shown;
  #answer;

  /** `shown` is `{ mode, round, request, texts, signal, isRecalled }`. */
  constructor(shown) {
    const { name, model } = (this.#shown = shown).round;
    const title = h("h2", {}, name, " ", h("span.muted", {}, model));
    this.element = h("article.card.result", {}, h("div.heading", {}, title, this.#badges), this.#body);
    fill(this.#body, waiting(`Asking ${name}…`));
  }

  /** `answer` is `{ reply, signature }`, or `{ error }`. */
  show(answer, retry) {
    const { mode } = this.#shown;
    const { reply, signature, error } = answer;
    if (error) {
      fill(this.#body, failure({ message: inPageWords(mode, error.message), status: error.code }, retry));
    } else if (reply?.[mode.drawnFrom] === undefined) {
      const asItIs = h("p.passage", {}, JSON.stringify(reply, null, 2));
      fill(this.#body, note("This round's handler replies in a shape of its own, shown here as it is."), asItIs);
    } else {
      const doubt = signature?.verified === false && note(`Not verified: ${signature.detail}.`);
      fill(this.#body, doubt, unreadable(this.#shown.request, reply), mode.view({ ...this.#shown, reply }));
      this.#answer = answer;
    }
  }

  /** Gives the verdict on what is meant now, and returns it in words. */
  judge(meant, isSaved) {
    if (!this.#answer) return "";
    const [{ mode, round }, { reply, signature }] = [this.#shown, this.#answer];
    const verdict = mode.judge?.({ round, reply, meant });
    // A reply whose signature failed proves nothing.
    const fooled = signature?.verified === false ? null : (verdict?.fooled ?? null);
    const detail = verdict?.detail && h("span.caption", {}, verdict.detail);
    const saved = isSaved && h("span.saved", {}, "Saved");
    fill(this.#badges, detail, verdictBadge(fooled), signature && signatureBadge(signature), saved);
    return `${round.name} ${verdict ? `said ${verdict.said}` : "has answered"}${fooled ? ". You fooled it." : "."}`;
  }
}

export function verdictBadge(fooled) {
  if (fooled === null) return null;
  return fooled ? h("span.badge.fooled", {}, "Fooled") : h("span.badge", {}, "Not fooled");
}

function signatureBadge({ verified, detail }) {
  if (!verified) return h("span.badge.unverified", {}, "Signature not verified");
  return h("span.badge.verified", { title: detail }, "Signature verified");
}
