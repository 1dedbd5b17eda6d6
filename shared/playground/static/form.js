// The texts that a mode asks for, and the label that the writer means. A draft is their values, with `meant`.

import { byId, fill, h } from "./dom.js";

export function showForm(mode, round, draft) {
  byId("challenge").textContent = mode.challenge;
  const valueOf = ({ name, initial }) => draft[name] ?? initial?.(round) ?? "";
  fill(byId("fields"), mode.fields.map((field) => textField(field, valueOf(field))));
  const { labels = [], several } = mode.choices?.(round) ?? {};
  const isMeant = (label) => [draft.meant].flat().includes(label);
  const chip = (title, value, checked) =>
    h("label", {}, h("input", { type: several ? "checkbox" : "radio", name: "meant", value, checked }), title);
  const last = several
    ? chip("none of these", "", draft.meant?.length === 0)
    : chip("not saying", "", !labels.some(isMeant));
  const chips = labels.map((label) => chip(label, label, isMeant(label)));
  fill(byId("meant"), labels.length > 0 && [h("span", { ariaHidden: true }, "I mean"), chips, last]);
}

export function readDraft() {
  const texts = Array.from(byId("fields").querySelectorAll("textarea"), ({ name, value }) => [name, value]);
  const checked = Array.from(byId("meant").querySelectorAll(":checked"));
  const labels = checked.map(({ value }) => value).filter(Boolean);
  return { ...Object.fromEntries(texts), meant: checked[0]?.type === "checkbox" ? labels : labels[0] };
}

/** What a draft asks of a round. Throws an error that is for the writer to read. */
export function questionOf(mode, draft) {
  const filled = mode.fields.filter(({ name, isLabel }) => !isLabel || draft[name].trim());
  const values = Object.fromEntries(filled.map(({ name }) => [name, draft[name]]));
  const texts = filled.filter(({ isLabel }) => !isLabel).map(({ name, title }) => ({ name, title, text: draft[name] }));
  const request = mode.request?.(values) ?? values;
  const blank = texts.find(({ text }) => !text.trim());
  if (blank) throw new Error(`Write the ${blank.title.split(",")[0].toLowerCase()} first, or try an example.`);
  const label = filled.find(({ isLabel }) => isLabel);
  return { request, texts, meant: label ? draft[label.name] : draft.meant };
}

function textField({ name, title, rows, isLabel }, value) {
  const area = h("textarea", { name, rows, value, dir: "auto", "--rows": rows });
  return h(rows > 1 ? "label.field" : "label.field.short", {}, h("span", {}, title, isLabel && " (optional)"), area);
}
