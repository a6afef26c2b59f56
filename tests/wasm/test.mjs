// `node test.mjs GLUE`: deliveries that Node.js signs, through the layer in WebAssembly.
import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { createRequire } from "node:module";
import { resolve } from "node:path";

const { deliver, generate_secret } = createRequire(import.meta.url)(resolve(process.argv[2]));
const secret = generate_secret();

function headers(body, age = 0) {
  const time = String(Math.floor(Date.now() / 1000) - age);
  const mac = createHmac("sha256", Buffer.from(secret.slice(6), "base64")).update(`msg_1.${time}.${body}`);
  return ["webhook-id", "msg_1", "webhook-timestamp", time, "webhook-signature", `v1,${mac.digest("base64")}`];
}

assert.equal(await deliver(secret, headers("{}"), "{}", false), "200 {}");
assert.equal(await deliver(secret, headers("{}"), "[]", false), "400 no_matching_signature");
assert.equal(await deliver(secret, headers("{}", 400), "{}", false), "400 timestamp_too_old");

const started = performance.now();
assert.equal(await deliver(secret, headers("{}"), "{", true), "408 body_timeout");
assert.ok(performance.now() - started >= 200);
console.log("the layer works in WebAssembly");
