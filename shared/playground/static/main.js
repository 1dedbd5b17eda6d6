// Ties the page together: which task and rounds are picked, and what Run does.

import { listRounds } from "./api.js";
import { byId, fill, h } from "./dom.js";
import { questionOf, readDraft, showForm } from "./form.js";
import { record, showHistory } from "./history.js";
import { MODES, withViews } from "./modes.js";
import { resultCard } from "./result.js";
import { empty, failure, waiting } from "./states.js";

const drafts = new Map();
const examplesShown = new Map();
let rounds = [];
let picked;
let running = new AbortController();

const named = (name) => rounds.find((round) => round.name === name);
const option = (round) => new Option(round.version + (round.current ? " (current)" : ""), round.name);

async function start() {
  fill(byId("notice"), waiting("Finding the rounds that are served…"));
  try {
    rounds = await withViews(await listRounds());
    if (!rounds.length) throw new Error("No round is served. Start some with “roundserve serve”.");
  } catch (error) {
    fill(byId("notice"), failure(error, start));
    return;
  }
  const tasks = [...new Set(rounds.map(({ task }) => task))];
  const first = [location.hash.slice(1), "sentiment", tasks[0]].find((task) => tasks.includes(task));
  const tab = (task) => {
    const radio = h("input", { type: "radio", name: "task", checked: task === first, onchange: () => pickTask(task) });
    return h("label", {}, radio, task);
  };
  fill(byId("tasks"), tasks.map(tab));
  fill(byId("notice"));
  byId("bench").hidden = false;
  pickTask(first);
}

function pickTask(task) {
  const own = rounds.filter((round) => round.task === task);
  history.replaceState(null, "", `#${task}`);
  fill(byId("round"), own.map(option));
  pickRound(own.find(({ current }) => current) ?? own.at(-1));
  showHistory(task, reuse);
}

function pickRound(round) {
  if (picked) drafts.set(picked.task, readDraft());
  picked = round;
  const rivals = rounds.filter((other) => other !== round && other.task === round.task && other.mode === round.mode);
  byId("round").value = round.name;
  fill(byId("rival"), new Option("none", ""), rivals.map(option));
  byId("compare").hidden = !rivals.length;
  showForm(MODES[round.mode], round, drafts.get(round.task) ?? {});
  showResults(() => empty(MODES[round.mode].empty));
}

/** Drops whatever is still on its way, so that no late reply stands under another text. */
function showResults(make) {
  running.abort();
  running = new AbortController();
  fill(byId("results"), make(running.signal));
}

function run() {
  const mode = MODES[picked.mode];
  const asked = [picked, named(byId("rival").value)].filter(Boolean);
  try {
    const question = questionOf(mode, readDraft());
    showResults((signal) => asked.map((round) => resultCard(mode, round, question, signal, onJudged)));
  } catch (error) {
    showResults(() => failure(error));
  }
}

function onJudged(attempt) {
  record(attempt);
  showHistory(picked.task, reuse);
  byId("status").textContent = `${attempt.round.name} said ${attempt.said}${attempt.fooled ? ". You fooled it." : "."}`;
}

function reuse(draft) {
  showForm(MODES[picked.mode], picked, draft);
  byId("fields").querySelector("textarea").focus();
}

byId("round").onchange = ({ target }) => pickRound(named(target.value));
byId("example").onclick = () => {
  const [examples, shown] = [MODES[picked.mode].examples(picked.task), examplesShown.get(picked.task) ?? 0];
  examplesShown.set(picked.task, shown + 1);
  showForm(MODES[picked.mode], picked, examples[shown % examples.length]);
  run();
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

start();
