// As any classifier, with labels that the writer makes up.

import classification from "./sequence_classification.js";
import { isBlank } from "./text.js";

export default {
  challenge: "Try labels that the model was never trained on",
  fields: [
    { name: "text", title: "Text", rows: 2 },
    { name: "candidate_labels", title: "Labels, with commas between", rows: 1, initial: ({ labels }) => labels?.join(", ") },
  ],
  empty: classification.empty,
  request,
  examples: () => [
    { text: "The soup was cold, and the waiter never came back.", candidate_labels: "food, travel, sport" },
    { text: "Click here to claim your prize before midnight!", candidate_labels: "spam, a complaint, a question" },
  ],
  drawnFrom: "labels",
  view: (attempt) => {
    const scoring = attempt.reply.passed ? "sigmoid" : "softmax";
    return classification.view({ ...attempt, round: { ...attempt.round, scoring }, texts: attempt.texts.slice(0, 1) });
  },
};

function request({ text, candidate_labels: typed }) {
  const labels = typed.split(",").filter((label) => !isBlank(label));
  if (!labels.length) throw new Error("Write the labels first, or try an example.");
  return { text, candidate_labels: labels.map((label) => label.trim()) };
}
