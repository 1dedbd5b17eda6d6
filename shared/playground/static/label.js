// The control for the label that somebody means: a writer in the form, or a reviewer of an example that has none.

import { h } from "./dom.js";
import { isBlank } from "./text.js";

/** Returns `{ nodes, read }`. `read()` is undefined while no label is meant. */
export function labelPicker(mode, round, meant, { name = "meant", mayPass = true } = {}) {
  if (mode.typedLabel) return typed(mode.typedLabel + (mayPass ? " (optional)" : ""), meant, name);
  const { labels = [], several } = mode.choices?.(round) ?? {};
  if (!labels.length) return { nodes: [], read: () => undefined };
  const isMeant = (label) => [meant].flat().some((each) => each?.toLowerCase() === label.toLowerCase());
  const box = (value, checked) => h("input", { type: several ? "checkbox" : "radio", name, value, checked });
  const boxes = labels.map((label) => box(label, isMeant(label)));
  const last = box("", several ? meant?.length === 0 : !labels.some(isMeant));
  if (several) {
    last.oninput = () => boxes.forEach((each) => (each.checked = false));
    boxes.forEach((each) => (each.oninput = () => (last.checked = false)));
  }
  const read = () => {
    const checked = boxes.filter((each) => each.checked).map(({ value }) => value);
    if (!several) return checked[0];
    return checked.length || last.checked ? checked : undefined;
  };
  const nodes = [
    h("span", { ariaHidden: true }, "I mean"),
    boxes.map((each) => h("label", {}, each, each.value)),
    (several || mayPass) && h("label", {}, last, several ? "none of these" : "not saying"),
  ];
  return { nodes, read };
}

/** An empty string means that there is no answer. */
function typed(title, meant, name) {
  const area = h("textarea", { name, rows: 1, value: meant ?? "", dir: "auto", disabled: meant === "", "--rows": 1 });
  const none = h("input", { type: "checkbox", checked: meant === "", oninput: () => (area.disabled = none.checked) });
  const read = () => (none.checked ? "" : isBlank(area.value) ? undefined : area.value);
  const nodes = [h("label.field.short", {}, h("span", {}, title), area), h("label.none", {}, none, "no answer")];
  return { nodes, read };
}
