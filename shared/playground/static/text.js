// Small facts about texts and labels.

const SEEN = /[^\p{White_Space}\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cf}\u2800]/u;

/** `trim` would leave zero-width spaces, fillers and the like. ../attempts.py has the same rule. */
export const isBlank = (text) => !SEEN.test(text);

export const lines = (text) => text.split("\n").filter((line) => !isBlank(line));

export const figure = (number) => number.toLocaleString("en");

export const counted = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;

/** A label is a name, a list of names, or an answer. */
export const labelName = (label) => (label === "" ? "no answer" : [label].flat().join(", ") || "no label");

export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** For a text that stands as a label of something. */
export function clipped(text, most = 120) {
  const characters = Array.from(text.slice(0, 2 * most + 2));
  return characters.length > most ? `${characters.slice(0, most).join("")}…` : text;
}
