// The view for reviewing: one example of somebody else's at a time. The model's answer never comes to this page.

import { call, get } from "./api.js";
import { byId, fill, h, reveal } from "./dom.js";
import { labelPicker } from "./label.js";
import { MODES } from "./modes.js";
import { passage } from "./passage.js";
import classification from "./sequence_classification.js";
import { empty, failure, note, waiting } from "./states.js";
import { figure, labelName } from "./text.js";

const DONE = { agree: "Agreed", disagree: "Disagreed", flag: "Flagged" };

/** `{ task, earlier, waiting, isBusy }`, with `earlier` the examples that were shown before this one. */
let visit;

export function showReview(task) {
  visit = { task, earlier: [] };
  fill(byId("example-shown"), waiting("Finding an example…"));
  fill(byId("review-remark"));
  fill(byId("queue"));
  showNext();
}

/** Keys and buttons do nothing meanwhile, so no verdict lands on an example that nobody has seen. */
async function busy(action) {
  const own = visit;
  if (own.isBusy) return;
  own.isBusy = byId("review").ariaBusy = true;
  const then = await action().catch((error) => () => {
    byId("example-shown").querySelector(".waiting")?.remove();
    fill(byId("review-remark"), failure(error, () => busy(action)));
  });
  own.isBusy = false;
  if (own !== visit) return;
  byId("review").ariaBusy = false;
  then();
}

const showNext = (after = 0, remark = "") => busy(() => fetchNext(after, remark));

async function fetchNext(after, remark) {
  const { example, waiting } = await get("reviews", { task: visit.task, after });
  return () => {
    visit.waiting = waiting;
    fill(byId("queue"), waiting > 0 && `${figure(waiting)} waiting`);
    show(example, remark);
  };
}

/** `answer` has a `verdict`, or else the `label` for an example that has none. */
function give(example, answer) {
  const { earlier } = visit;
  busy(async () => {
    try {
      await call("POST", "reviews", { id: example.id, label: example.label, ...answer });
    } catch (error) {
      if (![404, 409].includes(error.status)) throw error;
      return fetchNext(example.id - 1, note(`Your review was not saved: ${error.message}.`));
    }
    const done = DONE[answer.verdict] ?? `Labelled “${labelName(answer.label)}”`;
    if (earlier.at(-1)?.id !== example.id) earlier.push({ ...example, done });
    return fetchNext(example.id, h("p.done", {}, `${done}, and saved.`));
  });
}

function skip(example) {
  if (visit.isBusy) return;
  visit.earlier.push(example);
  showNext(example.id);
}

function back() {
  if (visit.isBusy) return;
  const { done, ...example } = visit.earlier.pop();
  show(example, done && h("p.done", {}, `Your review of this one stands until you give another: ${done}.`));
}

function show(example, remark) {
  const hadFocus = byId("review").contains(document.activeElement);
  const previous = visit.earlier.length > 0 && keyed("b", "Back", back);
  fill(byId("review-remark"), remark);
  fill(byId("example-shown"), example ? [texts(example), question(example, previous)] : nothingLeft(previous));
  if (!hadFocus && !visit.earlier.length) return;
  byId("example-shown").focus({ preventScroll: true });
  reveal(byId("review"));
}

function texts({ mode, text, context, label }) {
  const titled = (name) => MODES[mode]?.fields.find((field) => field.name === name)?.title ?? "Text";
  const at = context !== null && MODES[mode]?.typedLabel && label ? context.indexOf(label) : -1;
  const start = at < 0 ? 0 : Array.from(context.slice(0, at)).length;
  const stretches = at < 0 ? [] : [{ start, end: start + Array.from(label).length }];
  const marked = context !== null && passage(context, stretches, (answer) => h("mark.answer", {}, answer));
  return [
    marked && [h("p.caption", {}, titled("context")), marked],
    [h("p.caption", {}, titled("hypothesis")), passage(text, [])],
  ];
}

function question(example, previous) {
  const verdict = (key, title, verdict) => keyed(key, title, () => give(example, { verdict }));
  const others = h("div.buttons", {}, keyed("s", "Skip", () => skip(example)), previous);
  const flag = verdict("f", "Flag", "flag");
  flag.title = "It is nonsense, unclear, or should not be kept";
  const row = (...buttons) => h("div.actions", {}, h("div.verdicts", {}, buttons, flag), others);
  if (example.label === undefined) return labelling(example, row);
  const label = h("p.found.meant", { dir: "auto" }, labelName(example.label));
  const asking = h("div.asking", {}, h("p.caption", {}, "Is this label right?"), label);
  return [asking, row(verdict("a", "Agree", "agree"), verdict("d", "Disagree", "disagree"))];
}

/** For recorded traffic. The first nine labels have the digits for keys. */
function labelling(example, row) {
  const mode = MODES[example.mode]?.typedLabel ? MODES[example.mode] : classification;
  const { labels = [], several } = mode.choices?.(example) ?? {};
  const asking = (nodes) => h("div.asking", {}, h("p.caption", {}, "Nobody has labelled this. What is right?"), nodes);
  const digit = (at) => (at < 9 ? `${at + 1}` : "");
  if (!mode.typedLabel && !several) {
    return [asking(), row(labels.map((label, at) => keyed(digit(at), label, () => give(example, { label }))))];
  }
  const picker = labelPicker(mode, example, undefined, { name: "proposed", mayPass: false });
  const chips = h("fieldset.chips", { ariaLabel: "The right label" }, picker.nodes);
  const boxes = chips.querySelectorAll("input");
  boxes.forEach((box, at) => hint(box, mode.typedLabel ? "n" : digit(at), box.parentElement));
  const area = chips.querySelector("textarea");
  if (area) hint(area, "t", area.previousElementSibling);
  const save = () => {
    if (picker.read() !== undefined) give(example, { label: picker.read() });
    else fill(byId("review-remark"), failure(new Error("Give the label first.")));
  };
  return [asking(chips), row(keyed("Enter", "Save the label", save))];
}

function nothingLeft(previous) {
  const again = keyed("r", "Look again", () => showReview(visit.task));
  const message = visit.waiting
    ? "You are at the end. Look again for those that you passed over."
    : `Nothing of ${visit.task} waits for your review. Your own examples go to the others.`;
  return [empty(message), h("div.actions", {}, h("div.buttons", {}, again, previous))];
}

function keyed(key, title, action) {
  // The next example may be there before the second click of a double-click.
  const button = h("button", { type: "button", onclick: ({ detail }) => detail > 1 || action() }, h("bdi", {}, title));
  return hint(button, key, button);
}

function hint(control, key, beside) {
  if (!key) return control;
  control.ariaKeyShortcuts = key;
  beside.append(h("kbd", { ariaHidden: true }, key === "Enter" ? "↵" : key.toUpperCase()));
  return control;
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (!byId("review").checkVisibility() || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const isTyping = target.matches("textarea");
  if (isTyping && key === "Escape") return byId("example-shown").focus();
  if (key === "Enter" ? event.shiftKey || target.matches("button") : isTyping) return;
  const controls = Array.from(byId("example-shown").querySelectorAll("[aria-keyshortcuts]"));
  const control = controls.find((each) => each.ariaKeyShortcuts.toLowerCase() === key.toLowerCase());
  if (!control) return;
  event.preventDefault();
  if (event.repeat) return;
  if (control.matches("textarea")) control.focus();
  else control.click();
});
