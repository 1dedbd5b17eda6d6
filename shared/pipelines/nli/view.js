// As any classifier, with two texts.

import classification from "./sequence_classification.js";

export default {
  ...classification,
  challenge: "Write a pair that fools the model",
  fields: [
    { name: "context", title: "Premise", rows: 2 },
    { name: "hypothesis", title: "Hypothesis", rows: 1 },
  ],
  examples: () => [
    { context: "All the cups are blue.", hypothesis: "No cup is blue.", meant: "contradiction" },
    { context: "The cat that chased the dog is asleep.", hypothesis: "The dog is asleep.", meant: "neutral" },
  ],
};
