// The texts that a mode asks for, and the label that the writer means. A draft is their values, with `meant`.

import { byId, fill, h } from "./dom.js";
import { labelPicker } from "./label.js";
import { figure, isBlank } from "./text.js";

let picker;

export function showForm(mode, round, draft) {
  byId("challenge").textContent = mode.challenge;
  const valueOf = ({ name, initial }) => draft[name] ?? initial?.(round) ?? "";
  fill(byId("fields"), mode.fields.map((field) => textField(field, valueOf(field))));
  showLabel(mode, round, draft.meant);
}

export function showLabel(mode, round, meant) {
  picker = labelPicker(mode, round, meant);
  fill(byId("meant"), picker.nodes);
}

export function readDraft() {
  const texts = Array.from(byId("fields").querySelectorAll("textarea"), ({ name, value }) => [name, value]);
  return { ...Object.fromEntries(texts), meant: picker.read() };
}

/** `values` is a draft, or the request of a mode that keeps attempts. */
export const textsOf = (mode, values) => mode.fields.map(({ name, title }) => ({ name, title, text: values[name] }));

/** What a draft asks of some rounds. Throws an error that is for the writer to read. */
export function questionOf(mode, { meant, ...values }, rounds) {
  const texts = textsOf(mode, values);
  const request = mode.request?.(values, meant) ?? values;
  const blank = texts.find(({ text }) => isBlank(text));
  if (blank) throw new Error(`Write the ${nounOf(blank)} first, or try an example.`);
  const [strictest] = rounds.toSorted((a, b) => a.characters - b.characters);
  for (const each of texts) checkLength(nounOf(each), request[each.name] ?? each.text, strictest);
  if (mode.typedLabel && meant) checkLength(nounOf({ title: mode.typedLabel }), meant, strictest);
  return { request, texts, meant };
}

/** A server's refusal names the fields of the request, which the writer has never seen. */
export function inPageWords(mode, message) {
  return message.replace(/"(\w+)(?:\[\d+\])?"/g, (quoted, name) => {
    const field = mode.fields.find((each) => each.name === name);
    return field ? `“${field.title.split(",")[0]}”` : quoted;
  });
}

const nounOf = ({ title }) => title.split(",")[0].toLowerCase().replace(/^the /, "");

/** In a list, each text has the whole limit. The server counts code points. */
function checkLength(noun, value, { name, characters }) {
  for (const [index, text] of [value].flat().entries()) {
    const length = text.length > characters ? Array.from(text).length : 0;
    if (length <= characters) continue;
    const what = Array.isArray(value) ? `Number ${index + 1} of the ${noun}` : `The ${noun}`;
    const limit = `${name} takes at most ${figure(characters)}`;
    throw new Error(`${what} has ${figure(length)} characters, and ${limit}. Cut ${figure(length - characters)}.`);
  }
}

function textField({ name, title, rows }, value) {
  const area = h("textarea", { name, rows, value, dir: "auto", "--rows": rows });
  return h(rows > 1 ? "label.field" : "label.field.short", {}, h("span", {}, title), area);
}
