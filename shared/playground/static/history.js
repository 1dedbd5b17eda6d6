// The attempts made in this tab. A task's download is what `roundserve verify` and `roundserve score` read.

import { byId, fill, h } from "./dom.js";
import { verdictBadge } from "./result.js";

const FORMAT = 1;
const STORAGE_KEY = `roundserve.attempts.${FORMAT}`;

let attempts = restore();

export function record({ round, request, reply, meant, said, fooled }) {
  const { hypothesis, context } = request;
  const row = { format: FORMAT, hypothesis, context, label: meant, fooled, round: round.name, request, reply };
  attempts.push({ task: round.task, said, row });
  save();
}

/** `onReuse(draft)` is called when the writer picks an attempt to work on again. */
export function showHistory(task, onReuse) {
  const own = attempts.filter((attempt) => attempt.task === task);
  const judged = own.filter(({ row }) => row.fooled !== null);
  const fooled = judged.filter(({ row }) => row.fooled);
  byId("history").hidden = !own.length;
  byId("tally").textContent = judged.length ? `${fooled.length} of ${judged.length} fooled the model` : "";
  fill(byId("attempts"), own.toReversed().map((attempt) => item(attempt, onReuse)));
  byId("download").onclick = () => download(`${task}-attempts.jsonl`, own);
  byId("clear").onclick = () => {
    if (!confirm(`Forget the attempts at ${task}?`)) return;
    attempts = attempts.filter((attempt) => attempt.task !== task);
    save();
    showHistory(task, onReuse);
  };
}

function item({ said, row }, onReuse) {
  const onclick = () => onReuse({ ...row.request, meant: row.label });
  const meant = row.label !== undefined && [", you meant ", h("bdi", {}, listed(row.label))];
  return h(
    "li",
    {},
    h("button.reuse", { type: "button", dir: "auto", title: "Put this back in the form", onclick }, row.hypothesis),
    h("span.muted", {}, `${row.round} said `, h("bdi", {}, said), meant),
    verdictBadge(row.fooled),
  );
}

const listed = (label) => [label].flat().join(", ") || "no label";

function download(name, own) {
  const lines = own.map(({ row }) => `${JSON.stringify(row)}\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function restore() {
  try {
    return JSON.parse(sessionStorage.getItem(STORAGE_KEY)) ?? [];
  } catch {
    return [];
  }
}

function save() {
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(attempts));
    onbeforeunload = null;
  } catch {
    // Storage is full or forbidden, so a reload would lose attempts: have the browser ask first.
    onbeforeunload = (event) => event.preventDefault();
  }
}
