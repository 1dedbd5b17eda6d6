// The page's own server, which holds the model's token and checks signatures. URLs are relative, so any mount works.

import { recall } from "./memory.js";

const MOST_BODY_BYTES = 2 * 2 ** 20;

/** Fires "refused" when the server wants a token, or another one. */
export const gate = new EventTarget();

/** `route` is "predictions" or "explanations". Resolves to `{ reply, signature }`. */
export const ask = (route, round, request, signal) => call("POST", `${route}/${round.name}`, request, { signal });

/** A round's answer, and its rival's, which may be `{ error }`. */
export function askAll([round, ...rivals], request) {
  const failed = ({ message, status }) => ({ error: { message, code: status } });
  const others = rivals.map((rival) => ask("predictions", rival, request).catch(failed));
  return Promise.all([ask("predictions", round, request), ...others]);
}

export const get = (route, query = {}) => call("GET", `${route}?${new URLSearchParams(query)}`.replace(/\?$/, ""));

/** An error has the reply's `status`, if there was one. */
export async function call(method, url, value, { signal, token = recall("token") } = {}) {
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const body = value === undefined ? undefined : new Blob([JSON.stringify(value)]);
  if (body?.size > MOST_BODY_BYTES) throw refusal(413, "Together these texts are over 2 MB. Shorten them.");
  let response, reply;
  try {
    response = await fetch(url, { method, headers, body, signal });
    reply = await response.json();
  } catch {
    if (response?.status === 413) throw refusal(413, "The gateway takes no text of this length. Shorten it.");
    throw new Error("The playground does not answer. Is it still running?");
  }
  if (reply?.type === "Unauthorized" && token === recall("token")) gate.dispatchEvent(new Event("refused"));
  if (!response.ok) throw refusal(response.status, reply.message);
  return reply;
}

const refusal = (status, message) => Object.assign(new Error(message), { status });
