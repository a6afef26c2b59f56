// Reads requests from standard input, and prints for each every signature that Twilio's package accepts.
import crypto from "node:crypto";
import { readFileSync } from "node:fs";
import { parse } from "node:querystring";
import webhooks from "twilio/lib/webhooks/webhooks.js";

// While it refuses a wrong signature, it computes each one that it would have taken.
const computed = new Set();
const { digest } = crypto.Hmac.prototype;
crypto.Hmac.prototype.digest = function (encoding) {
  const signature = digest.call(this, encoding);
  computed.add(signature);
  return signature;
};

const accepted = JSON.parse(readFileSync(0, "utf8")).map(({ key, url, form, settings }) => {
  const algorithm = webhooks.getSignatureAlgorithm(settings);
  const accepts = (signature) => webhooks.validateRequest(key, signature, url, parse(form), algorithm);
  computed.clear();
  accepts("wrong");
  return [...computed].filter(accepts);
});
console.log(JSON.stringify(accepted));
