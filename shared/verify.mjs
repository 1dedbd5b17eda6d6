// Verifies roundserve's signed replies. It has no dependencies: copy this file into your backend.
// It is for servers only, because whoever holds the secret can also sign.

import { createHmac, timingSafeEqual } from "node:crypto";

const RECEIPT = {
  task: "string",
  task_id: "number",
  round_id: "number",
  model: "string",
  key_id: "string",
  issued_at: "number",
  signed: "string",
};
const CLOCK_SKEW_SECONDS = 60;
const SHORTEST_DIGEST = 12;
const LONE_SURROGATE = /\p{Surrogate}/u;

/** The reply must not be trusted. A mistake in the options is a TypeError instead. */
export class VerificationError extends Error {
  name = "VerificationError";
}

/**
 * Returns `reply` if that task and round gave it for `request`; else throws VerificationError.
 *
 * @param {object|string} request The parsed body that was sent, or its plain text.
 * @param {object} reply The parsed reply.
 * @param {object} options What you expect. Never copy it from the reply.
 * @param {string} options.task
 * @param {number|null} options.roundId null accepts any round of the task.
 * @param {string|string[]} options.secret One secret, or several.
 * @param {number} [options.maxAge] In seconds.
 * @param {object} [options.expect] Fields that the request must have, such as a user's id.
 * @param {number} [options.taskId]
 * @param {string} [options.model] The round's digest, or at least its first 12 digits.
 */
export function verify(request, reply, { task, roundId, secret, maxAge, expect = {}, taskId, model, ...others }) {
  const secrets = [secret].flat();
  // A misspelt option would otherwise turn its check off.
  demand(!Object.keys(others).length, `unknown options: ${Object.keys(others).join(", ")}`);
  demand(typeof task === "string", "task is required");
  demand(roundId === null || Number.isInteger(roundId), "roundId must be a whole number, or null for any round");
  demand(secrets.length && secrets.every((each) => each && typeof each === "string"), "secret is missing or empty");
  demand(model === undefined || model.length >= SHORTEST_DIGEST, `model needs ${SHORTEST_DIGEST} digits or more`);
  demand(isPlain(expect), "expect must be a plain object");

  checkSignature(request, reply, secrets);
  check(
    reply.task === task && (roundId === null || reply.round_id === roundId),
    `the reply is from ${reply.task}/r${reply.round_id}, not ${roundId === null ? task : `${task}/r${roundId}`}`,
  );
  check(taskId === undefined || reply.task_id === taskId, `the reply has task id ${reply.task_id}, not ${taskId}`);
  check(model === undefined || reply.model.startsWith(model), `the reply is from model ${reply.model}, not ${model}`);
  if (maxAge !== undefined) {
    const age = Date.now() / 1000 - reply.issued_at;
    check(age <= maxAge, `the reply is ${Math.round(age)} seconds old, past the limit of ${maxAge}`);
    check(age >= -CLOCK_SKEW_SECONDS, `the reply is dated ${Math.round(-age)} seconds ahead; check the clocks`);
  }
  for (const [name, value] of Object.entries(expect)) {
    check(isPlain(request) && Object.hasOwn(request, name), `the request lacks the expected field "${name}"`);
    check(canonical(request[name]) === canonical(value), `the request's "${name}" is not the expected one`);
  }
  return reply;
}

/** The secrets that are not retired, from the text of a secrets file. */
export function liveSecrets(text) {
  let file;
  try {
    file = JSON.parse(String(text).replace(/^\uFEFF/, ""));
  } catch {
    throw new TypeError("the secrets file is not valid JSON"); // the parser's own message quotes the text
  }
  const { format, keys } = file;
  demand(format === 1, `the secrets file has format ${format}, and this verifier reads 1`);
  return keys.filter((key) => key.retired_at == null).map((key) => key.secret);
}

/** RFC 8785, which is JSON.stringify with sorted keys. Throws TypeError for what JSON cannot carry. */
export function canonical(value) {
  if (Array.isArray(value)) return `[${Array.from(value, canonical).join(",")}]`;
  if (isPlain(value)) {
    const names = Object.keys(value).filter((name) => value[name] !== undefined); // as when it was sent
    return `{${names.sort().map((name) => `${canonical(name)}:${canonical(value[name])}`).join(",")}}`;
  }
  const isText = typeof value === "string" && !LONE_SURROGATE.test(value);
  demand(isText || value === null || typeof value === "boolean" || Number.isFinite(value), "not a JSON value");
  return JSON.stringify(value);
}

function checkSignature(request, reply, secrets) {
  check(isPlain(reply), "the reply is not a JSON object, so it is not signed");
  const missing = Object.keys(RECEIPT).filter((name) => typeof reply[name] !== RECEIPT[name]);
  check(!missing.length, `the reply is not signed: it lacks a valid ${missing.join(", ")}`);
  const secret = secrets.find((each) => hmac(each, "key_id").slice(0, 8) === reply.key_id);
  check(secret, "the reply was signed with an unknown key, or a retired one");
  const { signed, ...unsigned } = reply;
  let message;
  try {
    message = canonical([reply.task_id, reply.round_id, request, unsigned]);
  } catch {
    throw new VerificationError("the request or reply holds a value that no server signs");
  }
  check(/^[0-9a-f]{64}$/.test(signed), '"signed" is not 64 hex digits: is it of another scheme?');
  check(
    timingSafeEqual(Buffer.from(hmac(secret, message)), Buffer.from(signed)),
    "the signature does not match: the request or the reply was changed",
  );
}

function hmac(secret, message) {
  return createHmac("sha256", secret).update(message).digest("hex");
}

function isPlain(value) {
  return Object.prototype.toString.call(value) === "[object Object]";
}

function check(holds, message) {
  if (!holds) throw new VerificationError(message);
}

function demand(holds, message) {
  if (!holds) throw new TypeError(message);
}
