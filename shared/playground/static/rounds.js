// The rounds that are served.

import { get } from "./api.js";
import { withViews } from "./modes.js";

let rounds = [];

/** Resolves to their tasks. */
export async function loadRounds() {
  rounds = await withViews(await get("rounds"));
  if (!rounds.length) throw new Error("No round is served. Start some with “roundserve serve”.");
  return [...new Set(rounds.map(({ task }) => task))];
}

export const named = (name) => rounds.find((round) => round.name === name);

export const roundsOf = (task) => rounds.filter((round) => round.task === task);

export const currentOf = (task) => roundsOf(task).find(({ current }) => current) ?? roundsOf(task).at(-1);

/** An old attempt's round may be served no more. Its reply then tells what the page needs of it. */
export function roundOf({ round: name, reply }) {
  const [task, version] = name.split("/");
  const scoring = reply?.passed ? "sigmoid" : "softmax";
  const gone = { name, version, model: "no longer served", methods: [], labels: reply?.labels ?? [], scoring };
  return named(name) ?? { ...currentOf(task), ...gone, current: false, isServed: false };
}
