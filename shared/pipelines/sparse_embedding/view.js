// Sparse embeddings: the terms that weigh most in a text's vector.

import { h } from "./dom.js";
import { note } from "./states.js";

const TERMS_SHOWN = 30;

export default {
  challenge: "See which terms a text calls up",
  fields: [{ name: "text", title: "Text", rows: 2 }],
  empty: "The heaviest terms of the text's vector will appear here.",
  request: ({ text }) => ({ sentences: [text], return_tokens: true, receipt: true }),
  examples: () => [{ text: "How long should an egg boil?" }, { text: "The soup was cold." }],
  drawnFrom: "sparse_embeddings",
  view,
};

function view({ reply }) {
  const [terms] = reply.sparse_embeddings;
  const heaviest = terms.toSorted((a, b) => b.value - a.value).slice(0, TERMS_SHOWN);
  const items = heaviest.map(({ token, value }) => {
    const mark = h("mark.for", { "--strength": value / heaviest[0].value }, token);
    return h("li", {}, h("bdi", {}, mark), ` ${value.toFixed(2)}`);
  });
  return [
    h("p.hint", {}, `${terms.length.toLocaleString("en")} terms have a weight.`),
    h("ul.strongest", { ariaLabel: "Heaviest terms" }, items),
    reply.truncated[0] && note("The text was cut to the model's length."),
  ];
}
