// Embeddings: the cosine similarity of each pair of a few sentences.

import { h } from "./dom.js";
import { note } from "./states.js";
import { clipped, lines } from "./text.js";

const MOST_SENTENCES = 8;

export default {
  challenge: "See which sentences are alike",
  fields: [{ name: "sentences", title: `Sentences, one a line (2 to ${MOST_SENTENCES})`, rows: 4 }],
  empty: "The similarity of each pair of sentences will appear here.",
  request,
  examples: () => [
    {
      sentences: [
        "How do I reset my password?",
        "I cannot log in to my account.",
        "The soup was cold.",
        "Our dinner arrived lukewarm.",
      ].join("\n"),
    },
  ],
  drawnFrom: "sentence_embeddings",
  view,
};

function request(values) {
  const sentences = lines(values.sentences);
  if (sentences.length < 2 || sentences.length > MOST_SENTENCES) {
    throw new Error(`Write 2 to ${MOST_SENTENCES} sentences, one a line; this has ${sentences.length}.`);
  }
  return { sentences };
}

function view({ request, reply }) {
  const vectors = reply.sentence_embeddings;
  const columns = vectors.map((_, index) => h("th", { scope: "col" }, `${index + 1}`));
  const rows = request.sentences.map((sentence, index) => {
    const name = [h("b", {}, `${index + 1}`), h("bdi", {}, clipped(sentence, 300))];
    const heading = h("th", { scope: "row" }, h("span.clamped", {}, name));
    return h("tr", {}, heading, vectors.map((other) => cell(cosine(vectors[index], other))));
  });
  const table = h("table.grid", {}, h("thead", {}, h("tr", {}, h("td"), columns)), h("tbody", {}, rows));
  return [
    h("div.scrolls", {}, table),
    h("p.hint", {}, `Cosine similarity of vectors of ${vectors[0].length} numbers.`),
    reply.truncated.map((cut, index) => cut && note(`Sentence ${index + 1} was cut to the model's length.`)),
  ];
}

const cell = (value) => h(value < 0 ? "td.against" : "td.for", { "--strength": Math.abs(value) }, value.toFixed(2));

const dot = (a, b) => a.reduce((sum, each, index) => sum + each * b[index], 0);

const cosine = (a, b) => dot(a, b) / (Math.sqrt(dot(a, a) * dot(b, b)) || 1);
