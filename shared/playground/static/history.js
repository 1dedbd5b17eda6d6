// A task's attempts under the results. Its download is what `roundserve verify` and `roundserve score` read.

import { byId, fill, h } from "./dom.js";
import { MODES } from "./modes.js";
import { verdictBadge } from "./result.js";
import { roundOf } from "./rounds.js";
import { failure } from "./states.js";
import { clipped, counted, figure, labelName } from "./text.js";

const DOWNLOAD_FORMAT = 1;

export class History {
  #keeper;
  #author;
  #task;
  #pages = 1;
  #asked;

  /** `onOpen(attempt)` and `onRemoved(attempt)` tell what the writer did; the last has none after Clear. */
  constructor(keeper, person, onOpen, onRemoved) {
    [this.#keeper, this.#author] = [keeper, person ?? undefined];
    Object.assign(this, { onOpen, onRemoved });
    byId("clear").hidden = !keeper.clear;
    byId("clear").onclick = () =>
      confirm(`Forget the attempts at ${this.#task}?`) && this.#remove(() => keeper.clear(this.#task));
    byId("download").onclick = () => this.#trying(() => this.#download(this.#task));
    byId("older").onclick = () => this.refresh(++this.#pages);
  }

  show(task) {
    [this.#task, this.#pages] = [task, 1];
    byId("history").hidden = true;
    fill(byId("attempts"));
    this.refresh();
  }

  refresh() {
    const asked = (this.#asked = {});
    return this.#trying(async () => {
      const { attempts, next, tally = tallyOf(attempts) } = await this.#read(this.#task, this.#pages);
      if (asked !== this.#asked) return;
      byId("history").hidden = !attempts.length;
      byId("older").hidden = !next;
      const { fooled, judged } = tally;
      byId("tally").textContent = judged ? `${figure(fooled)} of ${figure(judged)} fooled the model` : "";
      fill(byId("attempts"), attempts.map((attempt) => this.#item(attempt)));
    });
  }

  async #read(task, pages) {
    let read = await this.#keeper.list(task);
    for (let count = 1; count < pages && read.next; count++) {
      const { attempts, next } = await this.#keeper.list(task, read.next);
      read = { ...read, next, attempts: read.attempts.concat(attempts) };
    }
    return read;
  }

  async #trying(action) {
    try {
      fill(byId("history-failure"));
      await action();
    } catch (error) {
      byId("history").hidden = false;
      fill(byId("history-failure"), failure(error, () => this.#trying(action)));
    }
  }

  #item(attempt) {
    const verdicts = attempt.answers.map((answer) => verdictOf(answer, attempt.label));
    const text = clipped(attempt.request.hypothesis, 300);
    const open = () => this.#trying(() => this.onOpen(attempt));
    const remove = () =>
      confirm(`Delete this attempt${attempt.reviews ? ", and its reviews" : ""}?`) &&
      this.#remove(() => this.#keeper.remove(attempt), attempt);
    const quoted = (label) => h("bdi", {}, clipped(label, 60));
    const said = attempt.answers.map(({ round }, at) => [at && ", ", `${round} said `, quoted(verdicts[at].said)]);
    const meant = attempt.label !== undefined && [", you meant ", quoted(labelName(attempt.label))];
    return h(
      "li",
      {},
      h("button.reuse", { type: "button", dir: "auto", title: "Open this attempt", onclick: open }, text),
      h("span.muted", {}, said, meant),
      h(
        "span.badges",
        {},
        standing(attempt),
        verdictBadge(fooledBy(attempt)),
        attempt.answers.some(isUnsound) && h("span.badge.unverified", {}, "Bad signature"),
      ),
      h("button.remove", { type: "button", ariaLabel: "Delete", title: "Delete", onclick: remove }, "×"),
    );
  }

  #remove(action, attempt) {
    return this.#trying(async () => {
      await action();
      this.onRemoved(attempt);
      await this.refresh();
      byId("status").textContent = "Deleted.";
      (byId("attempts").querySelector("button") ?? byId("fields").querySelector("textarea")).focus();
    });
  }

  async #download(task) {
    const { attempts } = await this.#read(task, Infinity);
    const rows = attempts.toReversed().flatMap(rowsOf);
    const lines = rows.map((row) => `${JSON.stringify({ ...row, author: this.#author })}\n`);
    const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
    h("a", { href, download: `${task}-attempts.jsonl` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}

const isUnsound = ({ signature }) => signature?.verified === false;

/** A reply whose signature failed proves nothing, so it counts neither way. */
function verdictOf(answer, meant) {
  const [round, { reply }] = [roundOf(answer), answer];
  const mode = MODES[round.mode];
  if (!mode.judge || reply?.[mode.drawnFrom] === undefined) return { said: "something else", fooled: null };
  const { said, fooled } = mode.judge({ round, reply, meant });
  return { said, fooled: isUnsound(answer) ? null : fooled };
}

/** An attempt is made against its first round. */
const fooledBy = ({ answers, label }) => verdictOf(answers[0], label).fooled;

function standing({ status, reviews }) {
  if (status === "validated") return h("span.badge.verified", {}, "Validated");
  if (status === "disputed") return h("span.badge.unverified", {}, "Disputed");
  return reviews > 0 && h("span.badge", {}, counted(reviews, "review"));
}

function tallyOf(attempts) {
  const judged = attempts.map(fooledBy).filter((fooled) => fooled !== null);
  return { judged: judged.length, fooled: judged.filter(Boolean).length };
}

function rowsOf({ request, label, answers }) {
  const { hypothesis, context } = request;
  return answers.map((answer) => {
    const row = { format: DOWNLOAD_FORMAT, hypothesis, context, label, fooled: verdictOf(answer, label).fooled };
    return { ...row, round: answer.round, request, reply: answer.reply, ...(isUnsound(answer) && { verified: false }) };
  });
}
