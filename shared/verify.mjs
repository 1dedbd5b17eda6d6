// Verifies roundserve's signed replies. It has no dependencies: copy this file into your backend or your site.
// A JWKS may go anywhere. A secret is for servers only, because whoever holds it can also sign.

// A browser cannot import node:crypto, and awaiting the import would stop CommonJS from requiring this file.
const node = globalThis.process?.getBuiltinModule?.("node:crypto");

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
 * @param {string|string[]} [options.secret] One secret or several, for HMACs.
 * @param {object} [options.jwks] The parsed JWKS, for Ed25519. In a browser, use `verifyAsync`.
 * @param {number} [options.maxAge] In seconds.
 * @param {object} [options.expect] Fields that the request must have, such as a user's id.
 * @param {number} [options.taskId]
 * @param {string} [options.model] The round's digest, or at least its first 12 digits.
 */
export function verify(request, reply, options) {
  const keys = keysIn(options);
  demand(node || options.jwks === undefined, "a JWKS needs verifyAsync here: only Node 20.16 and later can use verify");
  const { key, message, signature } = claimOf(request, reply, keys);
  const holds = key.jwk
    ? node.verify(null, message, { key: key.jwk, format: "jwk" }, signature)
    : isMac(key.secret, message, signature);
  return accept(holds, request, reply, options);
}

/** `verify` through WebCrypto, for browsers too. Await it: it resolves to `reply`, or rejects. */
export async function verifyAsync(request, reply, options) {
  const { key, message, signature } = claimOf(request, reply, keysIn(options));
  if (!key.jwk) return accept(isMac(key.secret, message, signature), request, reply, options);
  const subtle = globalThis.crypto?.subtle;
  demand(subtle, "WebCrypto is missing: a page must come over HTTPS or from localhost, and Node must be 20 or later");
  const publicKey = await subtle.importKey("jwk", key.jwk, "Ed25519", false, ["verify"]);
  return accept(await subtle.verify("Ed25519", publicKey, signature, message), request, reply, options);
}

/** Checks the options, and returns the keys. Each key has its own scheme, which no reply can change. */
function keysIn({ task, roundId, secret, jwks, maxAge, expect = {}, taskId, model, ...others }) {
  // A misspelt option would otherwise turn its check off.
  demand(!Object.keys(others).length, `unknown options: ${Object.keys(others).join(", ")}`);
  demand(typeof task === "string", "task is required");
  demand(roundId === null || Number.isInteger(roundId), "roundId must be a whole number, or null for any round");
  demand(model === undefined || model.length >= SHORTEST_DIGEST, `model needs ${SHORTEST_DIGEST} digits or more`);
  demand(isPlain(expect), "expect must be a plain object");
  if (jwks === undefined) return secretKeys(secret);
  return [...(secret === undefined ? [] : secretKeys(secret)), ...publicKeys(jwks)];
}

function secretKeys(secret) {
  const secrets = [secret].flat();
  demand(secrets.length && secrets.every((each) => each && typeof each === "string"), "secret is missing or empty");
  return secrets.map((each) => ({ id: toHex(hmac(each, utf8("key_id"))).slice(0, 8), digits: 64, secret: each }));
}

/** Keys of other types or uses are passed over, as RFC 7517 asks. */
function publicKeys(jwks) {
  demand(Array.isArray(jwks?.keys) && jwks.keys.every(isPlain), 'jwks must be a parsed JWKS: {"keys": [{...}]}');
  const ours = jwks.keys.filter(({ kty, crv, use = "sig" }) => kty === "OKP" && crv === "Ed25519" && use === "sig");
  demand(ours.length, "the JWKS has no Ed25519 key for signatures");
  return ours.map(({ kty, crv, x, kid, d }) => {
    demand(d === undefined, 'the JWKS holds a private key, in "d"; a verifier must have only the public one');
    const isWhole = typeof kid === "string" && typeof x === "string" && /^[\w-]{43}$/.test(x);
    demand(isWhole, 'each Ed25519 key of the JWKS needs a "kid", and an "x" of 32 bytes in base64url');
    return { id: kid, digits: 128, jwk: { kty, crv, x } };
  });
}

/** The key that the reply names, the bytes that it should have signed, and the signature. */
function claimOf(request, reply, keys) {
  check(isPlain(reply), "the reply is not a JSON object, so it is not signed");
  const missing = Object.keys(RECEIPT).filter((name) => typeof reply[name] !== RECEIPT[name]);
  check(!missing.length, `the reply is not signed: it lacks a valid ${missing.join(", ")}`);
  const key = keys.find((each) => each.id === reply.key_id);
  check(key, "the reply was signed with an unknown key, or a retired one");
  const { signed, ...unsigned } = reply;
  let message;
  try {
    message = utf8(canonical([reply.task_id, reply.round_id, request, unsigned]));
  } catch {
    throw new VerificationError("the request or reply holds a value that no server signs");
  }
  const isHex = signed.length === key.digits && /^[0-9a-f]+$/.test(signed);
  check(isHex, `"signed" is not ${key.digits} hex digits: is it of another scheme?`);
  return { key, message, signature: Uint8Array.from(signed.match(/../g), (pair) => parseInt(pair, 16)) };
}

function accept(signatureHolds, request, reply, { task, roundId, maxAge, expect = {}, taskId, model }) {
  check(signatureHolds, "the signature does not match: the request or the reply was changed");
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

/** Takes as long wherever the first difference lies. */
function isMac(secret, message, signature) {
  const expected = hmac(secret, message);
  if (node) return node.timingSafeEqual(expected, signature);
  return expected.reduce((differing, byte, at) => differing | (byte ^ signature[at]), 0) === 0;
}

function hmac(secret, message) {
  if (node) return node.createHmac("sha256", secret).update(message).digest();
  const key = utf8(secret).length > 64 ? sha256(utf8(secret)) : utf8(secret);
  const hashed = (pad, bytes) => {
    const joined = new Uint8Array(64 + bytes.length);
    for (let at = 0; at < 64; at++) joined[at] = (key[at] ?? 0) ^ pad;
    joined.set(bytes, 64);
    return sha256(joined);
  };
  return hashed(0x5c, hashed(0x36, message));
}

/** FIPS 180-4. Only for Node before 20.16, which has no way to reach its own without an import. */
function sha256(bytes) {
  const primes = [];
  for (let n = 2; primes.length < 64; n++) if (primes.every((prime) => n % prime)) primes.push(n);
  const fraction = (root) => ((root % 1) * 2 ** 32) | 0;
  const constants = primes.map((prime) => fraction(Math.cbrt(prime)));
  const turn = (word, bits) => (word >>> bits) | (word << (32 - bits));

  const padded = new Uint8Array(Math.ceil((bytes.length + 9) / 64) * 64);
  const view = new DataView(padded.buffer);
  padded.set(bytes);
  padded[bytes.length] = 0x80;
  view.setBigUint64(padded.length - 8, BigInt(bytes.length) * 8n);

  let state = primes.slice(0, 8).map((prime) => fraction(Math.sqrt(prime)));
  const words = new Int32Array(64);
  for (let start = 0; start < padded.length; start += 64) {
    let [a, b, c, d, e, f, g, h] = state;
    for (let at = 0; at < 64; at++) {
      if (at < 16) words[at] = view.getInt32(start + 4 * at);
      else {
        const [x, y] = [words[at - 15], words[at - 2]];
        const mixed = (turn(x, 7) ^ turn(x, 18) ^ (x >>> 3)) + (turn(y, 17) ^ turn(y, 19) ^ (y >>> 10));
        words[at] = words[at - 16] + words[at - 7] + mixed;
      }
      const first = h + (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) + ((e & f) ^ (~e & g)) + constants[at] + words[at];
      const second = (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      [a, b, c, d, e, f, g, h] = [(first + second) | 0, a, b, c, (d + first) | 0, e, f, g];
    }
    state = [a, b, c, d, e, f, g, h].map((word, at) => (state[at] + word) | 0);
  }
  return Uint8Array.from({ length: 32 }, (_, at) => state[at >> 2] >>> (24 - 8 * (at % 4)));
}

function utf8(text) {
  return new TextEncoder().encode(text);
}

function toHex(bytes) {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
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
