// What the tokenizer read as unknown. ../insights.py has the same for `roundserve explain`.

import { h } from "./dom.js";
import { clipped, figure } from "./text.js";

const LISTED = 8;

export const isUnknown = (word, { unknown = [] }) =>
  unknown.some(({ field, start, end }) => field === word.field && word.start < end && start < word.end);

/** A note that quotes it, if there is any. */
export function unreadable(request, reply) {
  if (!Array.isArray(reply.unknown) || !reply.unknown.length) return null;
  // A zero-shot round may have supplied the labels itself.
  const sent = { ...request, candidate_labels: reply.labels };
  const quotes = reply.unknown.slice(0, LISTED).map(({ field, start, end }, at) => {
    const [name, index] = field.replace("]", "").split("[");
    const text = (index ? sent[name]?.[index] : sent[name]) ?? "";
    return [at > 0 && ", ", h("bdi.unknown", {}, clipped(Array.from(text).slice(start, end).join(""), 40))];
  });
  const more = reply.unknown.length > LISTED && ` and ${figure(reply.unknown.length - LISTED)} more`;
  return h("p.note", {}, "The model could not read ", quotes, more, ".");
}
