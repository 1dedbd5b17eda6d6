// The page's own server, which holds the token and checks signatures. URLs are relative, so any mount works.

export const listRounds = () => call("rounds", {});

/** `route` is "predictions" or "explanations". Resolves to `{ reply, signature }`. */
export function ask(route, round, request, signal) {
  const headers = { "Content-Type": "application/json" };
  return call(`${route}/${round.name}`, { method: "POST", headers, body: JSON.stringify(request), signal });
}

async function call(url, options) {
  let response, body;
  try {
    response = await fetch(url, options);
    body = await response.json();
  } catch {
    throw new Error("The playground does not answer. Is it still running?");
  }
  if (!response.ok) throw new Error(body.message);
  return body;
}
