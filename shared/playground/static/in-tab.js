// Attempts that last as long as the tab, where the playground has no store. in-store.js has the same methods.
//
// An attempt is `{ id, request, label, answers }`. An answer is `{ round, reply, signature }`, with the round by name,
// and a second answer is the comparison.

import { askAll } from "./api.js";
import { same } from "./text.js";

const STORAGE_KEY = `roundserve.attempts.2 ${location.pathname}`;

let attempts = restore();

const keyOf = ({ request, answers }) => [answers[0].round, request.hypothesis, request.context];
const isOf = (task) => (attempt) => attempt.answers[0].round.startsWith(`${task}/`);
const update = (attempt) => save(attempts.map((each) => (each.id === attempt.id ? attempt : each)));

export default {
  /** Resolves to `{ answers, attempt }`. Only the first round's failure fails it; another's answer is `{ error }`. */
  async run(rounds, { request, meant }) {
    const answers = await askAll(rounds, request);
    const named = answers.map((answer, at) => ({ round: rounds[at].name, ...answer }));
    const attempt = { request, label: meant, answers: named.filter(({ error }) => !error) };
    const old = attempts.find((each) => same(keyOf(each), keyOf(attempt)));
    attempt.id = old?.id ?? (attempts.at(-1)?.id ?? 0) + 1;
    attempt.label ??= old?.label;
    if (same(old?.request, request) && attempt.answers.length === 1) attempt.answers.push(...old.answers.slice(1));
    if (old) update(attempt);
    else save([...attempts, attempt]);
    return { answers, attempt };
  },

  /** Newest first. A store also gives `next`, to pass for the page after, and a `tally` of all pages. */
  list: async (task) => ({ attempts: attempts.filter(isOf(task)).toReversed() }),

  /** The attempt as it is now. */
  open: async (attempt) => attempt,

  async relabel(attempt, label) {
    update({ ...attempt, label });
    return { ...attempt, label };
  },

  remove: async ({ id }) => save(attempts.filter((each) => each.id !== id)),

  clear: async (task) => save(attempts.filter((each) => !isOf(task)(each))),
};

function restore() {
  try {
    const read = (key) => JSON.parse(sessionStorage.getItem(key));
    return read(STORAGE_KEY) ?? read("roundserve.attempts.1")?.map(fromVersion1) ?? [];
  } catch {
    return [];
  }
}

function fromVersion1({ row: { request, label, round, reply } }, index) {
  return { id: index + 1, request, label, answers: [{ round, reply, signature: null }] };
}

function save(all) {
  attempts = all;
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(attempts));
    onbeforeunload = null;
  } catch {
    // Storage is full or forbidden, so a reload would lose attempts: have the browser ask first.
    onbeforeunload = (event) => event.preventDefault();
  }
}
