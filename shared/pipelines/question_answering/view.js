// Question answering: the answer marked in its passage, and on request the words behind its two ends.

import { fill, h, press } from "./dom.js";
import { Explanation } from "./explanation.js";
import { passage } from "./passage.js";
import { note } from "./states.js";
import { clipped } from "./text.js";

const CORRECT_ABOVE = 0.4;
/** Below this probability, the model has only picked words because it must. */
const FAINT = 0.01;
const LIGHTHOUSE =
  "The lighthouse was built in 1871 by Ines Calder, who had wanted it on the north cliff. " +
  "The council chose the harbour wall instead. Her nephew Tomas kept the lamp until 1920, when it was automated.";

export default {
  challenge: "Ask a question that fools the model",
  fields: [
    { name: "context", title: "Passage", rows: 3 },
    { name: "hypothesis", title: "Question", rows: 1 },
  ],
  typedLabel: "The right answer",
  request: (texts, meant) => ({ ...texts, answer: meant }),
  empty: "The answer will be marked in your passage here.",
  judge,
  examples: () => [
    { context: LIGHTHOUSE, hypothesis: "Who kept the lamp?", meant: "Tomas" },
    { context: LIGHTHOUSE, hypothesis: "Where does the lighthouse stand?", meant: "the harbour wall" },
    { context: LIGHTHOUSE, hypothesis: "How tall is the lighthouse?", meant: "" },
  ],
  drawnFrom: "start",
  view,
};

/** What is meant may change after the reply, so this repeats squad.py and does not read the reply's own F1. */
function judge({ reply, meant }) {
  const said = reply.text || "no answer";
  if (meant === undefined) return { said, fooled: null };
  const score = f1(wordsOf(reply.text), wordsOf(meant));
  return { said, fooled: score <= CORRECT_ABOVE, detail: `F1 ${score.toFixed(2)} against yours` };
}

const wordsOf = (text) =>
  text
    .toLowerCase()
    .replace(/[!-/:-@[-`{-~]/g, "")
    .replace(/(?<![\p{L}\p{N}])(?:a|an|the)(?![\p{L}\p{N}])/gu, " ")
    .match(/[^\p{White_Space}\x1c-\x1f]+/gu) ?? [];

function f1(found, wanted) {
  if (!found.length && !wanted.length) return 1;
  const left = [...wanted];
  const shared = found.filter((word) => left.includes(word) && left.splice(left.indexOf(word), 1));
  return (2 * shared.length) / (found.length + wanted.length);
}

function headline({ text, prob }) {
  const probability = h("p.hint", {}, `Probability ${(prob * 100).toFixed(1)}%`);
  if (!text) return [h("p.found.none", {}, "No answer"), probability];
  if (prob >= FAINT) return [h("p.found.clamped", { dir: "auto" }, text), probability];
  return [
    h("p.found.none", {}, "No answer is likely"),
    note(
      `The round's reply is “${clipped(text)}”, at under 1%, and it is judged by that. ` +
        "A round replies “no answer” only with allow_no_answer in its settings.",
    ),
  ];
}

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
  return [
    headline(reply),
    reply.text && h("div.switch", { role: "group", ariaLabel: "View" }, buttons),
    panel,
    reply.truncated && note("The question was cut to the model's length."),
  ];
}
