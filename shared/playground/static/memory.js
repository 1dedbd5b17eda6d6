// What a reload must not lose. It stays in this tab, and apart from any other playground behind the same gateway.

const keyOf = (name) => `roundserve.${name}.1 ${location.pathname}`;
const held = new Map();

export function recall(name) {
  try {
    return held.has(name) ? held.get(name) : (JSON.parse(sessionStorage.getItem(keyOf(name))) ?? undefined);
  } catch {
    return undefined;
  }
}

export function remember(name, value) {
  held.set(name, value);
  try {
    sessionStorage.setItem(keyOf(name), JSON.stringify(value ?? null));
  } catch {
    // Storage is full or forbidden, so the value lasts until the next load.
  }
}
