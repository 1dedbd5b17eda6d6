// Token classification: each entity marked in the text, and on request the words behind its label.

import { fill, h, press } from "./dom.js";
import { Explanation } from "./explanation.js";
import { passage } from "./passage.js";
import { clipped } from "./text.js";

export default {
  challenge: "Tag the names in a text",
  fields: [{ name: "text", title: "Text", rows: 3 }],
  empty: "What the model finds will be marked in your text here.",
  examples: () => [
    { text: "Marie Curie left Warsaw for Paris, where she taught at the Sorbonne." },
    { text: "Jordan flew from Washington to Jordan with Washington." },
  ],
  drawnFrom: "entities",
  view,
};

function view(attempt) {
  const { request, reply } = attempt;
  const explanation = new Explanation(attempt);
  const panel = h("div");
  const explain = (index) => {
    const { start, text, label } = reply.entities[index];
    press(buttons, index);
    explanation.show(`${label} on ${text}`, { target: start });
    fill(panel, explanation.element);
  };
  const buttons = reply.entities.map(({ text, score }, index) => {
    const name = [h("bdi", {}, clipped(text)), ` ${(score * 100).toFixed(1)}%`];
    return h("button", { type: "button", onclick: () => explain(index) }, name);
  });
  return [
    passage(request.text, reply.entities, mark),
    h("p.hint", {}, buttons.length ? "Pick an entity to explain its label." : "The model found nothing in this text."),
    buttons.length > 0 && h("div.switch", { role: "group", ariaLabel: "Entities" }, buttons),
    panel,
  ];
}

/** CSS draws the label, so that a copy of the passage is the text as typed. */
function mark(text, { label }) {
  const element = h("mark.entity", {}, text);
  element.dataset.entity = label;
  return element;
}
