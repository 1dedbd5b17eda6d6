// Who is at the page. A token stays in this tab, and goes with each call.

import { call, gate } from "./api.js";
import { byId, fill, h } from "./dom.js";
import { recall, remember } from "./memory.js";
import { failure } from "./states.js";

let restart;

/** `start()` draws the page anew, for whoever is there by then. */
export function onPersonChange(start) {
  restart = start;
}

/** There is a `person` only where a team signs in. */
export function showPerson(person) {
  const signOut = () => {
    remember("token", undefined);
    location.reload();
  };
  const button = h("button", { type: "button", onclick: signOut }, "Sign out");
  fill(byId("person"), person && [h("bdi", {}, person), button]);
}

function askForToken(why) {
  [byId("door").hidden, byId("rooms").hidden, byId("tasks").hidden] = [false, true, true];
  fill(byId("person"));
  fill(byId("door-failure"), why && failure(new Error(why)));
  byId("token").focus();
}

gate.addEventListener("refused", () => {
  const why = recall("token") && "Your token was revoked. Your draft is kept in this tab.";
  remember("token", undefined);
  if (byId("door").hidden) askForToken(why);
});

byId("door").onsubmit = async (event) => {
  event.preventDefault();
  const token = byId("token").value.trim();
  const unknown = new Error("That token is not known here. Check that you pasted all of it.");
  try {
    if (!/^[!-~]+$/.test(token)) throw unknown;
    await call("GET", "session", undefined, { token });
  } catch (error) {
    return fill(byId("door-failure"), failure(error.status === 401 ? unknown : error));
  }
  byId("token").value = "";
  remember("token", token);
  restart();
};
