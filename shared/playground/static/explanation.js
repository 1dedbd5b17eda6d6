// A panel that asks for insights. They are slow, so each is asked for once, and only when wanted.

import { ask } from "./api.js";
import { fill, h, press } from "./dom.js";
import { heatMap } from "./heat.js";
import { passage } from "./passage.js";
import { failure, waiting } from "./states.js";

const METHODS = { integrated_gradients: "Integrated gradients", occlusion: "Occlusion" };

/** The method last picked, which later panels start with. */
let preferred;

export class Explanation {
  #map = h("div");
  element = h("div.explanation", {}, this.#map);
  #attempt;
  #insights = new Map();
  #method;
  #mark;
  #shown;
  #start;

  constructor(attempt) {
    this.#attempt = attempt;
    const methods = attempt.round.methods.filter((method) => Object.hasOwn(METHODS, method));
    this.#method = methods.includes(preferred) ? preferred : methods[0];
    if (methods.length > 1) this.element.prepend(this.#choiceOf(methods));
  }

  /** Shows the texts unshaded, with a button that calls `start`. */
  offer(start) {
    const { texts, round } = this.#attempt;
    this.#start = start;
    const button = h("button", { type: "button", onclick: start }, "Show the words behind it");
    const plain = texts.map(({ title, text }) => [texts.length > 1 && h("p.caption", {}, title), passage(text, [])]);
    fill(this.#map, plain, round.isServed !== false && h("div.switch", {}, button));
  }

  /** `options` join the attempt's request, and `spans` names the insight's field to draw over `texts`. */
  async show(subject, options, spans = "spans", texts = this.#attempt.texts) {
    const { round, request, signal } = this.#attempt;
    const shown = (this.#shown = [subject, options, spans, texts]);
    // With none named, a server that lacks torch is asked for occlusion.
    const asked = this.#method === "occlusion" ? { ...options, method: this.#method } : options;
    const key = JSON.stringify(asked);
    if (!this.#insights.has(key)) {
      this.#insights.set(key, ask("explanations", round, { ...request, ...asked }, signal));
    }
    fill(this.#map, waiting(`Finding the words behind ${subject}…`));
    let content;
    try {
      const { reply } = await this.#insights.get(key);
      if (this.#shown === shown) this.#mark?.(reply.method ?? this.#method);
      content = heatMap(texts, reply[spans], reply, subject);
    } catch (error) {
      this.#insights.delete(key);
      content = failure(error, () => this.show(...shown));
    }
    if (this.#shown === shown) fill(this.#map, content);
  }

  #choiceOf(methods) {
    const pick = (index) => {
      preferred = this.#method = methods[index];
      this.#mark(this.#method);
      if (this.#shown) this.show(...this.#shown);
      else this.#start();
    };
    const buttons = methods.map((name, at) => h("button", { type: "button", onclick: () => pick(at) }, METHODS[name]));
    this.#mark = (method) => press(buttons, methods.indexOf(method));
    this.#mark(this.#method);
    return h("div.switch.methods", { role: "group", ariaLabel: "Method" }, buttons);
  }
}
