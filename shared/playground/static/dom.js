// Builds the page from nodes. No string is ever parsed as markup, so a user's text stays text.

export const byId = (id) => document.getElementById(id);

/** `h("p.note", { title: "..." }, "text", child)`. Properties whose name starts with "--" are CSS variables. */
export function h(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("--")) element.style.setProperty(name, value);
    else element[name] = value;
  }
  return fill(element, children);
}

/** Replaces the children. Lists are flattened, and what is false, null or empty is left out. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

/** Marks one button of a group as the chosen one. */
export function press(buttons, chosen) {
  buttons.forEach((button, index) => (button.ariaPressed = index === chosen));
}

/** Scrolls only if the element's beginning is out of sight, as under a form on a phone. */
export function reveal(element) {
  const { top, height } = element.getBoundingClientRect();
  const seen = visualViewport.offsetTop + visualViewport.height;
  if (top >= 0 && top + Math.min(height, 240) <= seen) return;
  element.scrollIntoView({ block: top < 0 || height > visualViewport.height ? "start" : "end" });
}
