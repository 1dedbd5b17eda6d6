// One round's card: it waits, then shows the reply or the failure.

import { ask } from "./api.js";
import { fill, h } from "./dom.js";
import { failure, note, waiting } from "./states.js";

/** `onJudged(attempt)` is called once the round has answered, if its mode judges replies. */
export function resultCard(mode, round, question, signal, onJudged) {
  const badges = h("div.badges");
  const body = h("div");
  const title = h("h2", {}, round.name, " ", h("span.muted", {}, round.model));

  async function load() {
    fill(body, waiting(`Asking ${round.name}…`));
    try {
      const { reply, signature } = await ask("predictions", round, question.request, signal);
      if (reply?.[mode.drawnFrom] === undefined) {
        const asItIs = h("p.passage", {}, JSON.stringify(reply, null, 2));
        fill(body, note("This round's handler replies in a shape of its own, shown here as it is."), asItIs);
        return;
      }
      const attempt = { ...question, round, reply, signature, signal };
      const verdict = mode.judge?.(attempt);
      fill(body, signature?.verified === false && note(`Not verified: ${signature.detail}.`), mode.view(attempt));
      fill(badges, verdict && verdictBadge(verdict.fooled), signature && signatureBadge(signature));
      if (verdict) onJudged({ ...attempt, ...verdict });
    } catch (error) {
      fill(body, failure(error, load));
    }
  }

  load();
  return h("article.card.result", {}, h("div.heading", {}, title, badges), body);
}

export function verdictBadge(fooled) {
  if (fooled === null) return null;
  return fooled ? h("span.badge.fooled", {}, "Fooled") : h("span.badge", {}, "Not fooled");
}

function signatureBadge({ verified, detail }) {
  if (!verified) return h("span.badge.unverified", {}, "Signature not verified");
  return h("span.badge.verified", { title: detail }, "Signature verified");
}
