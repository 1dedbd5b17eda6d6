// Question answering: the answer marked in its passage, and on request the words behind its two ends.

import { fill, h, press } from "./dom.js";
import { Explanation } from "./explanation.js";
import { passage } from "./passage.js";
import { note } from "./states.js";

const LIGHTHOUSE =
  "The lighthouse was built in 1871 by Ines Calder, who had wanted it on the north cliff. " +
  "The council chose the harbour wall instead. Her nephew Tomas kept the lamp until 1920, when it was automated.";

export default {
  challenge: "Ask a question that fools the model",
  fields: [
    { name: "context", title: "Passage", rows: 3 },
    { name: "hypothesis", title: "Question", rows: 1 },
    { name: "answer", title: "The right answer", rows: 1, isLabel: true },
  ],
  empty: "The answer will be marked in your passage here.",
  judge: ({ reply, meant }) => ({
    said: reply.text || "no answer",
    fooled: meant === undefined ? null : !reply.model_is_correct,
  }),
  examples: () => [
    { context: LIGHTHOUSE, hypothesis: "Who kept the lamp?", answer: "Tomas" },
    { context: LIGHTHOUSE, hypothesis: "Where does the lighthouse stand?", answer: "the harbour wall" },
  ],
  drawnFrom: "start",
  view,
};

function view(attempt) {
  const { request, reply } = attempt;
  const explanation = new Explanation(attempt);
  const stretches = reply.text ? [reply] : [];
  const panel = h("div");
  const explain = (...how) => {
    explanation.show(...how);
    return explanation.element;
  };
  const views = {
    Passage: () => passage(request.context, stretches, (text) => h("mark.answer", {}, text)),
    "Why it starts there": () => explain("the answer's start", {}),
    "Why it ends there": () => explain("the answer's end", { compute_end_importances: true }, "end_spans"),
  };
  const show = (index) => {
    press(buttons, index);
    fill(panel, Object.values(views)[index]());
  };
  const buttons = Object.keys(views).map((name, at) => h("button", { type: "button", onclick: () => show(at) }, name));
  show(0);
  const f1 = "eval_f1" in reply ? `, F1 ${reply.eval_f1.toFixed(2)} against yours` : "";
  return [
    h("p.found", { dir: "auto" }, reply.text || "The passage does not answer this."),
    h("p.hint", {}, `Probability ${(reply.prob * 100).toFixed(1)}%${f1}`),
    reply.text && h("div.switch", { role: "group", ariaLabel: "View" }, buttons),
    panel,
    reply.truncated && note("The question was cut to the model's length."),
  ];
}
