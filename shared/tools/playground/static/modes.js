// How the page treats each mode of round. A mode has:
//
//   challenge, empty   the form's heading, and what stands in the place of a result
//   fields             the form's texts; one with `isLabel` is optional, and is what the writer means
//   request(values)    the request, if it is not the form's values as they are
//   choices(round)     the labels that the writer can mean, if there is a fixed set
//   judge(attempt)     `{ said, fooled }`; a mode without it keeps no history
//   drawnFrom          a field of every reply that `view` can show
//   view(attempt)      the nodes that show a reply

import { answers } from "./answers.js";
import { classification, inference } from "./classification.js";
import { embeddings } from "./embeddings.js";
import { entities } from "./entities.js";

export const MODES = {
  sequence_classification: classification,
  nli: inference,
  question_answering: answers,
  entity_linking: entities,
  embedding: embeddings,
};
