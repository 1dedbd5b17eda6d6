// The heat map of an insight. ../heat_map.html has the same markup for `roundserve explain --html`.

import { h } from "./dom.js";
import { passage } from "./passage.js";
import { note } from "./states.js";
import { clipped } from "./text.js";
import { isUnknown } from "./unknown.js";

const LISTED_WORDS = 4;
const ROUGH = "The attribution did not converge, so take these colours as a rough guide.";
const IN_RUNS = "The weaker words were left out in runs, and the words of a run share one colour.";

/** `texts` is a list of `{ name, title, text }`, and `subject` is what the words speak for or against. */
export function heatMap(texts, spans, insight, subject) {
  const strongest = spans.reduce((most, span) => Math.max(most, Math.abs(span.importance)), 0) || 1;
  const shade = (word, span) => {
    const { importance } = span;
    const properties = { title: signed(importance), "--strength": Math.abs(importance) / strongest };
    const kind = `${importance < 0 ? "against" : "for"}${isUnknown(span, insight) ? ".unknown" : ""}`;
    return h(`mark.${kind}`, properties, word);
  };
  const partlyRead = Boolean(insight.truncated || insight.window);
  return [
    texts.map(({ name, title, text }) => [
      texts.length > 1 && h("p.caption", {}, title),
      passage(text, spans.filter((span) => span.field === name), shade, { partlyRead }),
    ]),
    h(
      "div.legend",
      {},
      h("span.scale", {}, "against", h("i.ramp"), h("span", {}, "for ", h("b", {}, clipped(subject)))),
      h("span.effort", {}, effort(insight)),
    ),
    strongestWords(spans, shade),
    !insight.converged && note(insight.method === "occlusion" ? IN_RUNS : ROUGH),
  ];
}

function effort({ method, steps, delta }) {
  if (method === "occlusion") return `Occlusion, ${steps.toLocaleString("en")} shortened text${steps === 1 ? "" : "s"}`;
  return `${steps} steps, completeness error ${(delta * 100).toFixed(1)}%`;
}

/** The figures, for those who have no pointer to hover with. */
function strongestWords(spans, shade) {
  const ranked = spans.toSorted((a, b) => Math.abs(b.importance) - Math.abs(a.importance)).slice(0, LISTED_WORDS);
  const word = (span) => h("bdi", {}, shade(clipped(span.text), span));
  const items = ranked.map((span) => h("li", {}, word(span), ` ${signed(span.importance)}`));
  return h("ul.strongest", { ariaLabel: "Strongest words" }, items);
}

const signed = (number) => (number < 0 ? "-" : "+") + Math.abs(number).toFixed(2);
