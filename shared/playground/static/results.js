// The cards under the form. They follow it: an edit of the texts makes them stale, and a new label is a correction.

import { byId, fill, h, reveal } from "./dom.js";
import { readDraft, showLabel } from "./form.js";
import { MODES } from "./modes.js";
import { ResultCard } from "./result.js";
import { failure, note } from "./states.js";
import { clipped, counted, labelName, same } from "./text.js";

export class Results {
  #keeper;
  #onKept;
  #running = new AbortController();
  /** What was asked, with its `cards`, and once it is answered and kept, its `attempt`. */
  #shown;

  /** `onKept()` is called when an attempt was added or changed. */
  constructor(keeper, onKept) {
    [this.#keeper, this.#onKept] = [keeper, onKept];
  }

  /** Drops whatever is still on its way, so that no late reply stands under another text. */
  replace(node) {
    this.#running.abort();
    [this.#running, this.#shown] = [new AbortController(), undefined];
    fill(byId("results"), node).classList.remove("stale");
    fill(byId("remark"));
  }

  /** `asked` has `rounds`, `request` and `texts`. `get()` resolves as the keeper's `run` does. */
  async show(asked, get) {
    this.replace();
    const { signal } = this.#running;
    const cards = asked.rounds.map((round) => new ResultCard({ ...asked, mode: MODES[round.mode], round, signal }));
    const shown = (this.#shown = { ...asked, cards, isWaiting: true });
    fill(byId("results"), cards.map(({ element }) => element));
    reveal(byId("outcome"));
    const failed = ({ message, status }) => ({ answers: cards.map(() => ({ error: { message, code: status } })) });
    const { answers, attempt, unsaved } = await Promise.resolve(get()).catch(failed);
    if (attempt && !asked.isRecalled) this.#onKept();
    if (shown !== this.#shown) return;
    Object.assign(shown, { attempt, unsaved, isWaiting: false, retry: () => this.show(asked, get) });
    cards.forEach((card, at) => card.show(answers[at], shown.retry));
    // The label may have been changed during the wait. Opening an attempt never changes it.
    const isCorrection = !asked.isRecalled && !same(asked.meant, readDraft().meant);
    byId("status").textContent = this.follow({ isCorrection });
    if (!this.#isStale()) reveal(byId("outcome"));
  }

  isWaitingFor(rounds, texts) {
    return this.#shown?.isWaiting && same([this.#shown.rounds, this.#shown.texts], [rounds, texts]);
  }

  holds({ id }) {
    return this.#shown?.attempt?.id === id;
  }

  /** Call it when the form has changed. Returns the verdicts in words. */
  follow({ isCorrection = false } = {}) {
    const shown = this.#shown;
    if (!shown || shown.isWaiting) return "";
    const [{ meant }, isStale, { attempt }] = [readDraft(), this.#isStale(), shown];
    const isMislabelled = attempt && !isStale && !sameLabel(attempt.label, meant);
    if (attempt && !isStale && isCorrection && !attempt.reviews) this.#correct(shown, meant);
    const isSaved = this.#keeper.isStore && attempt && !isStale && !isMislabelled && !shown.isSaving;
    const verdicts = shown.cards.map((card, at) => card.judge(isStale ? undefined : meant, isSaved && !at));
    byId("results").classList.toggle("stale", isStale);
    fill(
      byId("remark"),
      shown.unsaved && failure(new Error(`Not saved: ${shown.unsaved}`), shown.retry),
      isMislabelled && !shown.isSaving ? this.#offerToSave(shown) : this.#offerToUndo(shown),
      isStale && note("The result below is of the text before your edit."),
    );
    return verdicts.join(" ");
  }

  #isStale() {
    const draft = readDraft();
    return this.#shown.texts.some(({ name, text }) => draft[name] !== text);
  }

  /** One save at a time, so that the last label given is the last one stored. Reviews go only with consent. */
  async #correct(shown, label, { dropsReviews = false } = {}) {
    shown.wanted = label;
    shown.first ??= shown.attempt;
    if (shown.isSaving) return;
    Object.assign(shown, { isSaving: true, error: undefined });
    try {
      shown.attempt = await this.#keeper.open(shown.attempt); // it may have been reviewed since it was shown
      while ((dropsReviews || !shown.attempt.reviews) && !sameLabel(shown.attempt.label, shown.wanted)) {
        const { wanted } = shown;
        shown.attempt = { ...(await this.#keeper.relabel(shown.attempt, wanted)), label: wanted };
      }
    } catch (error) {
      shown.error = error;
    }
    shown.isSaving = false;
    this.follow();
    this.#onKept();
  }

  #offerToSave(shown) {
    const { attempt, error } = shown;
    const save = () => this.#correct(shown, readDraft().meant, { dropsReviews: attempt.reviews > 0 });
    if (error) return failure({ message: `The label was not saved: ${error.message}`, status: error.status }, save);
    const loss = attempt.reviews ? ` Another label drops its ${counted(attempt.reviews, "review")}.` : "";
    return offer(`This attempt is kept with ${described(attempt.label)}.${loss}`, "Change its label", save);
  }

  /** A writer may have picked the label of the next text, and not meant to change this one's. */
  #offerToUndo(shown) {
    const { first, attempt, rounds } = shown;
    if (!first || sameLabel(first.label, attempt.label)) return null;
    const undo = () => {
      if (!this.#isStale()) showLabel(MODES[rounds[0].mode], rounds[0], first.label);
      this.#correct(shown, first.label);
      // So that the draft is kept with this label.
      byId("form").dispatchEvent(new Event("input"));
    };
    return offer(`This attempt now has ${described(attempt.label)}.`, "Undo", undo);
  }
}

/** As a store keeps them: a list in any order, and an answer without the space around it. */
const sameLabel = (...labels) => same(...labels.map((label) => label?.toSorted?.() ?? label?.trim()));

const described = (label) => (label === undefined ? "no label" : `the label “${clipped(labelName(label))}”`);

const offer = (message, action, onclick) =>
  h("p.offer", {}, h("span", {}, message), h("button", { type: "button", onclick }, action));
