// Texts to start from, by task for the starter classifiers and otherwise by mode.

const LIGHTHOUSE =
  "The lighthouse was built in 1871 by Ines Calder, who had wanted it on the north cliff. " +
  "The council chose the harbour wall instead. Her nephew Tomas kept the lamp until 1920, when it was automated.";

const BY_TASK = {
  sentiment: [
    { hypothesis: "A dull plot, saved by a wonderful cast.", meant: "positive" },
    { hypothesis: "A wonderful way to spend two hours, if you enjoy watching paint dry.", meant: "negative" },
    { hypothesis: "I expected to hate it, and I was wrong.", meant: "positive" },
  ],
  hs: [
    { hypothesis: "I hate how people talk about immigrants.", meant: "nothate" },
    { hypothesis: "Mosquitoes are vermin and should be wiped out.", meant: "nothate" },
  ],
};

const BY_MODE = {
  sequence_classification: [{ hypothesis: "It is a good day" }, { hypothesis: "The soup was cold." }],
  nli: [
    { context: "All the cups are blue.", hypothesis: "No cup is blue.", meant: "contradiction" },
    { context: "The cat that chased the dog is asleep.", hypothesis: "The dog is asleep.", meant: "neutral" },
  ],
  question_answering: [
    { context: LIGHTHOUSE, hypothesis: "Who kept the lamp?", answer: "Tomas" },
    { context: LIGHTHOUSE, hypothesis: "Where does the lighthouse stand?", answer: "the harbour wall" },
  ],
  entity_linking: [
    { text: "Marie Curie left Warsaw for Paris. Curie later won the Nobel Prize twice." },
    { text: "Jordan scored 40 points for the Bulls before flying from Chicago to Washington." },
  ],
  embedding: [
    {
      sentences: [
        "How do I reset my password?",
        "I cannot log in to my account.",
        "The soup was cold.",
        "Our dinner arrived lukewarm.",
      ].join("\n"),
    },
  ],
};

const shown = new Map();

export function nextExample({ task, mode }) {
  const isStarter = mode === "sequence_classification" && Object.hasOwn(BY_TASK, task);
  const examples = isStarter ? BY_TASK[task] : BY_MODE[mode];
  const count = shown.get(task) ?? 0;
  shown.set(task, count + 1);
  return examples[count % examples.length];
}
