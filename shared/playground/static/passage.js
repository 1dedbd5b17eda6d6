// A text as it was typed, with some stretches of it marked.

import { h } from "./dom.js";

/**
 * `stretches` are `{ start, end }` in order, and `mark(text, stretch)` makes the node of each.
 * With `partlyRead`, all before the first and after the last is greyed.
 */
export function passage(text, stretches, mark, { partlyRead = false } = {}) {
  // The server counts code points, where a string's own indices count an emoji twice.
  const characters = Array.from(text);
  const slice = (start, end) => characters.slice(start, end).join("");
  const margin = (part) => (partlyRead && part ? h("span.unread", {}, part) : part);
  const parts = [];
  let position = 0;
  for (const stretch of stretches) {
    const before = slice(position, stretch.start);
    parts.push(position ? before : margin(before), mark(slice(stretch.start, stretch.end), stretch));
    position = stretch.end;
  }
  const element = h("p.passage", { dir: "auto" }, parts, margin(slice(position)));
  requestAnimationFrame(() => revealFirstMark(element));
  return element;
}

/** A long passage scrolls inside its box, and what matters may be at its end. */
function revealFirstMark(element) {
  const first = element.querySelector("mark");
  if (first && first.offsetTop + first.offsetHeight > element.clientHeight) {
    element.scrollTop = first.offsetTop - element.clientHeight / 3;
  }
}
