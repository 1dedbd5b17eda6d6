// What stands in a result's place, or beside it: waiting, failure, emptiness, and caveats.

import { h } from "./dom.js";

export const waiting = (message) => h("p.waiting", {}, message);

export const empty = (message) => h("p.empty", {}, message);

export const note = (message) => h("p.note", {}, message);

/** What was refused for its content would be refused again, so it gets no button. */
export function failure(error, retry) {
  const mayPass = ![413, 422].includes(error.status);
  const button = retry && mayPass && h("button", { type: "button", onclick: retry }, "Try again");
  return h("div.failure", { role: "alert" }, h("p", {}, error.message), button);
}
