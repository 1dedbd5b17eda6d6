// A panel that asks for insights. They are slow, so each is asked for once, and only when wanted.

import { ask } from "./api.js";
import { fill, h } from "./dom.js";
import { heatMap } from "./heat.js";
import { failure, waiting } from "./states.js";

export class Explanation {
  element = h("div.explanation");
  #attempt;
  #insights = new Map();
  #wanted;

  constructor(attempt) {
    this.#attempt = attempt;
  }

  /** `options` join the attempt's request, and `spans` names the insight's field to draw. */
  async show(subject, options, spans = "spans") {
    const { round, request, texts, signal } = this.#attempt;
    const key = (this.#wanted = JSON.stringify(options));
    if (!this.#insights.has(key)) {
      this.#insights.set(key, ask("explanations", round, { ...request, ...options }, signal));
    }
    fill(this.element, waiting(`Finding the words behind ${subject}…`));
    let content;
    try {
      const { reply } = await this.#insights.get(key);
      content = heatMap(texts, reply[spans], reply, subject);
    } catch (error) {
      this.#insights.delete(key);
      content = failure(error, () => this.show(subject, options, spans));
    }
    if (this.#wanted === key) fill(this.element, content);
  }
}
