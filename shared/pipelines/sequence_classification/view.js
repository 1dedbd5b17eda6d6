// Classifiers: a bar for each label, which explains that label when pressed.

import { h, press } from "./dom.js";
import { Explanation } from "./explanation.js";
import { note } from "./states.js";

const STARTERS = {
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

const ANY_TASK = [{ hypothesis: "It is a good day" }, { hypothesis: "The soup was cold." }];

export default {
  challenge: "Write something that fools the model",
  fields: [{ name: "hypothesis", title: "Text", rows: 2 }],
  empty: "The model's answer, and the words behind it, will appear here.",
  examples: (task) => (Object.hasOwn(STARTERS, task) ? STARTERS[task] : ANY_TASK),
  choices,
  judge,
  drawnFrom: "labels",
  view,
};

/** What a writer can mean: one of `labels`, or with `several`, any number of them. */
function choices({ labels, scoring }) {
  if (labels.length !== 1) return { labels, several: scoring === "sigmoid" };
  return { labels: scoring === "sigmoid" ? [`not ${labels[0]}`, labels[0]] : [] };
}

function decision(round, reply) {
  if (round.scoring !== "sigmoid") return [reply.label];
  return reply.labels.length > 1 || reply.passed.length ? reply.passed : [`not ${reply.label}`];
}

function judge({ round, reply, meant }) {
  const decided = decision(round, reply);
  const folded = (labels) => labels.map((label) => label.toLowerCase());
  const [wanted, known, got] = [[meant ?? []].flat(), choices(round).labels, decided].map(folded);
  // A round that is compared may have other labels than those on the form.
  const comparable = meant !== undefined && wanted.every((label) => known.includes(label));
  const agrees = wanted.length === got.length && wanted.every((label) => got.includes(label));
  return { said: decided.join(", ") || "no label", fooled: comparable ? !agrees : null };
}

function view(attempt) {
  const { round, reply } = attempt;
  const explanation = new Explanation(attempt);
  const explain = (index) => {
    press(bars, index);
    explanation.show(reply.labels[index], { target: index });
  };
  const isRaw = round.scoring === "none";
  const full = isRaw ? Math.max(1, ...reply.prob.map(Math.abs)) : 1;
  const decided = decision(round, reply);
  const bars = reply.labels.map((label, index) => {
    const score = reply.prob[index];
    return h(
      decided.includes(label) ? "button.bar.decided" : "button.bar",
      { type: "button", onclick: () => explain(index), "--share": Math.max(score, 0) / full },
      h("span.name.clamped", {}, label),
      h("span.figure", {}, isRaw ? score.toFixed(3) : `${(score * 100).toFixed(1)}%`),
    );
  });
  const start = () => explain(reply.labels.indexOf(reply.label));
  if (attempt.isRecalled) explanation.offer(start);
  else start();
  const group = h("div.bars", { role: "group", ariaLabel: "Labels" }, bars);
  const hint = bars.length > 1 && h("p.hint", {}, "Pick a label to explain it.");
  return [
    h("div.split", {}, h("div", {}, group, hint), explanation.element),
    reply.label_set && note(`Not ruled out: ${reply.label_set.join(", ") || "no label"}.`),
    reply.truncated && note("The text was cut to the model's length. The grey part was not read."),
  ];
}
