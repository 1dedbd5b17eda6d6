// The view of a task's validated error rate, by round.

import { get } from "./api.js";
import { byId, fill, h } from "./dom.js";
import { empty, failure, waiting } from "./states.js";
import { counted, figure } from "./text.js";

const STATUSES = {
  validated: "validated",
  pending: "waiting for reviews",
  disputed: "disputed",
  unlabelled: "with no label",
  failed: "with a bad signature",
};
const MEANING =
  "The validated error rate is the share of a round's labelled attempts that fooled it and were then validated. " +
  "It can rise while attempts wait for reviews.";

let asked;

export async function showSummary(task) {
  const own = (asked = {});
  fill(byId("rates"), waiting("Counting…"));
  const content = await get("summary", { task }).then(
    ({ rounds, rule }) => {
      if (!rounds.length) return empty(`Nobody has tried to fool ${task} yet.`);
      return [h("ul.rates", {}, rounds.map((round) => rate(task, round))), h("p.hint", {}, `${MEANING} ${rule}`)];
    },
    (error) => failure(error, () => showSummary(task)),
  );
  if (own === asked) fill(byId("rates"), content);
}

function rate(task, counts) {
  const { round, total, judged, validated_fooled: errors, validated_error_rate: share } = counts;
  const present = Object.keys(STATUSES).filter((name) => counts[name]);
  const parts = present.map((name) => `${figure(counts[name])} ${STATUSES[name]}`);
  const percent = share === null ? "no rate yet" : `${(share * 100).toFixed(1)}%`;
  const basis = `${counted(errors, "validated error")} in ${counted(judged, "labelled attempt")}`;
  const title = [h("span.name", {}, `${task}/r${round}`), h("span.figure", {}, percent)];
  return h(
    "li",
    {},
    h("p.bar.decided", { "--share": share ?? 0 }, title),
    h("p", {}, basis),
    h("p.caption", {}, `${figure(total)} in all: ${parts.join(", ")}`),
  );
}
