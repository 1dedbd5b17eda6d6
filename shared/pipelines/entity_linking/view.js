// Entity linking: each mention marked inline with the entity that it names, and the relations between them.

import { h } from "./dom.js";
import { passage } from "./passage.js";
import { clipped } from "./text.js";

const NO_ENTITY = "--NME--";

export default {
  challenge: "Link the names in a text",
  fields: [{ name: "text", title: "Text", rows: 3 }],
  empty: "People, places and organisations will be marked in your text here.",
  // A round may count words unless told otherwise.
  request: ({ text }) => ({ text, annotation_type: "char" }),
  examples: () => [
    { text: "Marie Curie left Warsaw for Paris. Curie later won the Nobel Prize twice." },
    { text: "Jordan scored 40 points for the Bulls before flying from Chicago to Washington." },
  ],
  drawnFrom: "spans",
  view,
};

function view({ request, reply }) {
  const mentions = reply.spans.map(([start, end, label]) => ({ start, end, label }));
  const linked = new Set(mentions.map(({ label }) => label).filter((label) => label !== NO_ENTITY));
  const definitions = Array.from(linked, (label) => {
    const entity = reply.candidates.span.find(({ text }) => text === label);
    return [h("dt", {}, label), h("dd", {}, entity?.metadata?.definition)];
  });
  return [
    passage(request.text, mentions, mention),
    !mentions.length && h("p.hint", {}, "The model found no names in this text."),
    linked.size > 0 && h("dl.entities", {}, definitions),
    mentions.length > 0 && reply.candidates.triplet && relations(reply.triplets),
  ];
}

function relations(triplets) {
  if (!triplets.length) return h("p.hint", {}, "The model found none of this round's relations between these names.");
  const rows = triplets.map(([subject, relation, object, confidence]) => [
    h("dt", {}, `${clipped(subject[3])} → ${relation} → ${clipped(object[3])}`),
    h("dd", {}, `${Math.round(100 * confidence)}%`),
  ]);
  return h("dl.entities.triplets", { ariaLabel: "Relations" }, rows);
}

/** CSS draws the entity's name, so that a copy of the passage is the text as typed. */
function mention(text, { label }) {
  const element = h(label === NO_ENTITY ? "mark.entity.unlinked" : "mark.entity", {}, text);
  if (label !== text) element.dataset.entity = label === NO_ENTITY ? "not linked" : label;
  return element;
}
