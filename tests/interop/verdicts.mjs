// Reads deliveries from standard input, and prints "ok" or the refusal of each one's sender's package.
// Every account setting is "1", as in tests/support/presets.rs. Box and Pusher also want fixed
// headers that are not signed, and that a `Signer` does not write.
import { createPublicKey, X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import https from "node:https";
import { createRequire } from "node:module";
import { Socket } from "node:net";
import { Readable } from "node:stream";
import { promisify } from "node:util";

Socket.prototype.connect = () => {
  throw new Error("a test must contact no host");
};
const require = createRequire(import.meta.url);
const adyen = () => new (require("@adyen/api-library/lib/src/utils/hmacValidator").default)();

// Each refuses by returning `false` or by throwing.
const sdks = {
  adyen: ({ key, body }) => adyen().validateHMAC(JSON.parse(body).notificationItems[0].NotificationRequestItem, key),
  adyen_header: ({ key, headers, body }) => adyen().validateHMACSignature(key, headers.hmacsignature, body),
  app_store({ key, body }) {
    const { Environment, SignedDataVerifier } = require("@apple/app-store-server-library");
    const verifier = new SignedDataVerifier([new X509Certificate(key).raw], false, Environment.PRODUCTION, "1", 1);
    return verifier.verifyAndDecodeNotification(JSON.parse(body).signedPayload);
  },
  box({ key, headers, body }) {
    return require("box-node-sdk/managers").WebhooksManager.validateMessage(body, headers, key);
  },
  braintree({ key, body }) {
    const { BraintreeGateway, Environment } = require("braintree");
    const account = { environment: Environment.Development, merchantId: "1", publicKey: "1", privateKey: key };
    const form = new URLSearchParams(body);
    return new BraintreeGateway(account).webhookNotification.parse(form.get("bt_signature"), form.get("bt_payload"));
  },
  coinbase_commerce: ({ key, headers, body }) =>
    require("coinbase-commerce-node").Webhook.verifySigHeader(body, headers["x-cc-webhook-signature"], key),
  contentful: ({ key, target, headers, body }) =>
    require("@contentful/node-apps-toolkit").verifyRequest(key, { method: "POST", path: target, headers, body }, 300),
  elevenlabs({ key, headers, body }) {
    const { WebhooksClient } = require("@elevenlabs/elevenlabs-js/wrapper/webhooks");
    return new WebhooksClient({ apiKey: "unused" }).constructEvent(body, headers["elevenlabs-signature"], key);
  },
  gocardless: ({ key, headers, body }) => require("gocardless-nodejs/webhooks").parse(body, key, headers["webhook-signature"]),
  async google_pubsub({ key, headers }) {
    const client = new (require("google-auth-library").OAuth2Client)();
    const pem = (jwk) => createPublicKey({ key: jwk, format: "jwk" }).export({ type: "spki", format: "pem" });
    const certs = Object.fromEntries(JSON.parse(key).keys.map((jwk) => [jwk.kid, pem(jwk)]));
    client.getFederatedSignonCertsAsync = async () => ({ certs });
    const ticket = await client.verifyIdToken({ idToken: headers.authorization.split(" ")[1], audience: "1" });
    return ticket.getPayload().email === "1" && ticket.getPayload().email_verified === true;
  },
  async livekit({ key, headers, body }) {
    const { WebhookReceiver } = await import("livekit-server-sdk");
    return new WebhookReceiver("1", key).receive(body, headers.authorization);
  },
  mercadopago: ({ key, origin, target, headers }) =>
    require("mercadopago").WebhookSignatureValidator.validate({
      xSignature: headers["x-signature"],
      xRequestId: headers["x-request-id"],
      dataId: new URL(target, origin).searchParams.get("data.id"),
      secret: key,
      toleranceSeconds: 300,
    }),
  orb: ({ key, headers, body }) => new (require("orb-billing").Orb)({ apiKey: "unused" }).webhooks.verifySignature(body, headers, key),
  pusher({ key, headers, body }) {
    const pusher = new (require("pusher"))({ appId: "1", key: "1", secret: key });
    const unsigned = { "x-pusher-key": "1", "content-type": "application/json" };
    return pusher.webhook({ headers: { ...headers, ...unsigned }, rawBody: body }).isValid();
  },
  qstash({ key, origin, target, headers, body }) {
    const receiver = new (require("@upstash/qstash").Receiver)({ currentSigningKey: key, nextSigningKey: key, devMode: false });
    return receiver.verify({ signature: headers["upstash-signature"], body, url: origin + target });
  },
  sns({ key, body }) {
    // It caches a certificate by its URL, which is the same for every test key.
    delete require.cache[require.resolve("sns-validator")];
    https.get = (_, respond) => {
      const response = Object.assign(Readable.from([Buffer.from(key)]), { statusCode: 200, setTimeout() {} });
      respond(response);
      return response;
    };
    const validator = new (require("sns-validator"))();
    return promisify(validator.validate).call(validator, body);
  },
  vonage: ({ key, headers }) => require("@vonage/jwt").verifySignature(headers.authorization.split(" ")[1], key),
};

const verdicts = [];
for (const delivery of JSON.parse(readFileSync(0, "utf8"))) {
  try {
    verdicts.push((await sdks[delivery.sdk](delivery)) === false ? "refused" : "ok");
  } catch (error) {
    verdicts.push(`${error.constructor.name}: ${error.message}`);
  }
}
console.log(JSON.stringify(verdicts));
