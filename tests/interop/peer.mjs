// Reads a job from standard input, has a sender's own package do it, and prints the result.
import { readFileSync } from "node:fs";

const { sdk, action, key, body, headers, challenge, response } = JSON.parse(readFileSync(0, "utf8"));
const now = new Date();

const standardHeaders = (prefix, signature) => ({
  [`${prefix}-id`]: "msg_peer",
  [`${prefix}-timestamp`]: String(Math.floor(now / 1000)),
  [`${prefix}-signature`]: signature,
});

const standard = (prefix, receiver, sign) => ({
  sign: () => standardHeaders(prefix, sign()),
  verify: () => (receiver().verify(body, headers), true),
  answer: () => receiver().endpointVerificationResponse(challenge),
  check_answer: () => (receiver().verifyEndpointVerificationResponse(challenge, response), true),
});

const sdks = {
  async standard() {
    const { Webhook } = await import("standardwebhooks");
    return standard("webhook", () => new Webhook(key), () => new Webhook(key).sign("msg_peer", now, body));
  },
  async standard_v2a() {
    const { WebhookAsymmetric, WebhookAsymmetricSigner } = await import("standardwebhooks");
    const sign = () => new WebhookAsymmetricSigner(key).sign("ep_1", "msg_peer", now, body);
    return standard("webhook", () => new WebhookAsymmetric("ep_1", [key]), sign);
  },
  async svix() {
    const { Webhook } = await import("svix");
    return standard("svix", () => new Webhook(key), () => new Webhook(key).sign("msg_peer", now, body));
  },
  async stripe() {
    const { webhooks } = (await import("stripe")).default;
    return {
      sign: () => ({ "stripe-signature": webhooks.generateTestHeaderString({ payload: body, secret: key }) }),
      verify: () => webhooks.signature.verifyHeader(body, headers["stripe-signature"], key, 300),
    };
  },
  async github() {
    const { sign, verify } = await import("@octokit/webhooks-methods");
    return {
      sign: async () => ({ "x-hub-signature-256": await sign(key, body) }),
      verify: () => verify(key, body, headers["x-hub-signature-256"]),
    };
  },
};

const run = (await sdks[sdk]())[action];
try {
  console.log(JSON.stringify(await run()));
} catch (error) {
  if (!/VerificationError/.test(error.constructor.name + error.name)) throw error;
  console.log(false);
}
