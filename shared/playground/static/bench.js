// The view for writing: which rounds are picked, what Run does, and what each task's form holds when it is left.

import { askAll } from "./api.js";
import { byId, fill, reveal } from "./dom.js";
import { questionOf, readDraft, showForm, textsOf } from "./form.js";
import { History } from "./history.js";
import { recall, remember } from "./memory.js";
import { MODES } from "./modes.js";
import { Results } from "./results.js";
import { currentOf, named, roundOf, roundsOf } from "./rounds.js";
import { empty, failure } from "./states.js";

const examplesShown = new Map();
let keeper, results, history, memoryOf, picked;

const option = (round) => new Option(round.version + (round.current ? " (current)" : ""), round.name);

/** `attempts` is in-tab.js or in-store.js. Each person has drafts of their own. */
export function setUpBench(attempts, person) {
  [keeper, picked, memoryOf] = [attempts, undefined, (task) => `form ${person ?? ""} ${task}`];
  results?.replace();
  results = new Results(keeper, () => history.refresh());
  history = new History(keeper, person, open, (removed) => (!removed || results.holds(removed)) && showEmpty());
}

export function showBench(task) {
  if (picked?.task === task) return history.refresh();
  const { round, rival, draft = {} } = recall(memoryOf(task)) ?? {};
  fill(byId("round"), roundsOf(task).map(option));
  pick(named(round) ?? currentOf(task), rival, draft);
  history.show(task);
}

function pick(round, rivalName, draft) {
  picked = round;
  const rivals = roundsOf(round.task).filter((other) => other !== round && other.mode === round.mode);
  byId("round").value = round.name;
  fill(byId("rival"), new Option("none", ""), rivals.map(option));
  byId("rival").value = rivals.some(({ name }) => name === rivalName) ? rivalName : "";
  byId("compare").hidden = !rivals.length;
  showForm(MODES[round.mode], round, draft);
  keepForm();
  showEmpty();
}

const showEmpty = () => results.replace(empty(MODES[picked.mode].empty));

const keepForm = () =>
  remember(memoryOf(picked.task), { round: picked.name, rival: byId("rival").value, draft: readDraft() });

function run() {
  const mode = MODES[picked.mode];
  const asked = [picked, named(byId("rival").value)].filter(Boolean);
  let question;
  try {
    question = questionOf(mode, readDraft(), asked);
  } catch (error) {
    results.replace(failure(error));
    return reveal(byId("outcome"));
  }
  if (results.isWaitingFor(asked, question.texts)) return;
  const askOnly = async () => ({ answers: await askAll(asked, question.request) });
  results.show({ ...question, rounds: asked }, mode.judge ? () => keeper.run(asked, question) : askOnly);
}

async function open(chosen) {
  const attempt = await keeper.open(chosen);
  const { request, label, answers } = attempt;
  const rounds = answers.map(roundOf);
  if (rounds[0].task !== picked.task) return;
  pick(named(rounds[0].name) ?? picked, rounds[1]?.name, { ...request, meant: label });
  const texts = textsOf(MODES[rounds[0].mode], request);
  results.show({ rounds, request, texts, isRecalled: true }, () => ({ answers, attempt }));
  byId("outcome").focus({ preventScroll: true });
}

byId("round").onchange = ({ target }) => {
  const rival = byId("rival").value;
  pick(named(target.value), rival === target.value ? picked.name : rival, readDraft());
};
byId("form").oninput = ({ target }) => {
  if (target === byId("round")) return;
  keepForm();
  if (target !== byId("rival")) results.follow({ isCorrection: byId("meant").contains(target) });
};
byId("example").onclick = ({ detail: clicks }) => {
  if (clicks === 2) return;
  const [examples, shown] = [MODES[picked.mode].examples(picked.task), examplesShown.get(picked.task) ?? 0];
  examplesShown.set(picked.task, shown + 1);
  showForm(MODES[picked.mode], picked, examples[shown % examples.length]);
  keepForm();
  run();
};
// The reply may come between the two clicks of a double-click.
byId("run").onclick = (event) => {
  if (event.detail > 1) event.preventDefault();
};
byId("form").onsubmit = (event) => {
  event.preventDefault();
  run();
};
byId("form").onkeydown = (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.repeat) return;
  event.preventDefault();
  run();
};
