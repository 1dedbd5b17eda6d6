// Reranking: a bar for each document, best first, which explains that document's score when pressed.

import { h, press } from "./dom.js";
import { Explanation } from "./explanation.js";
import { note } from "./states.js";
import { clipped, lines } from "./text.js";

export default {
  challenge: "Put documents in order for a query",
  fields: [
    { name: "query", title: "Query", rows: 1 },
    { name: "documents", title: "Documents, one a line", rows: 4 },
  ],
  empty: "The documents will appear here, best first, with the words behind each score.",
  request: ({ query, documents }) => ({ query, documents: lines(documents) }),
  examples: () => [
    {
      query: "How long should an egg boil?",
      documents: [
        "Eggs keep for about four weeks in a fridge.",
        "Boil an egg for six minutes for a soft yolk, or ten for a firm one.",
        "Boil the pasta for as long as the packet says.",
      ].join("\n"),
    },
  ],
  drawnFrom: "results",
  view,
};

function view(attempt) {
  const { request, reply } = attempt;
  const explanation = new Explanation(attempt);
  const explain = (rank) => {
    const { index } = reply.results[rank];
    const document = { name: `documents[${index}]`, title: "Document", text: request.documents[index] };
    press(bars, rank);
    explanation.show("a higher score", { target: index }, "spans", [document]);
  };
  const scores = reply.results.map(({ score }) => score);
  const [least, most] = [Math.min(0, ...scores), Math.max(1, ...scores)];
  const bars = reply.results.map(({ index, score }, rank) =>
    h(
      rank ? "button.bar" : "button.bar.decided",
      { type: "button", onclick: () => explain(rank), "--share": (score - least) / (most - least) },
      h("span.name.clamped", { dir: "auto" }, clipped(request.documents[index], 300)),
      h("span.figure", {}, score.toFixed(3)),
    ),
  );
  explain(0);
  const group = h("div.bars", { role: "group", ariaLabel: "Documents" }, bars);
  const hint = bars.length > 1 && h("p.hint", {}, "Pick a document to explain its score.");
  return [
    h("div.split", {}, h("div", {}, group, hint), explanation.element),
    reply.results.some(({ truncated }) => truncated) && note("A document was cut to the model's length."),
  ];
}
