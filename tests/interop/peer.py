"""Reads a job from standard input, has a sender's own package do it, and prints the result."""

import json
import sys
from datetime import datetime, timezone
from urllib.parse import parse_qsl

from slack_sdk.signature import SignatureVerifier
from standardwebhooks import Webhook, WebhookAsymmetric, WebhookAsymmetricSigner, WebhookVerificationError
from twilio.request_validator import RequestValidator

job = json.load(sys.stdin.buffer)
key, body, headers, url = job["key"], job.get("body"), job.get("headers"), job.get("url")
now = datetime.now(timezone.utc)
timestamp = str(int(now.timestamp()))


def passes(check, *arguments):
    try:
        check(*arguments)
    except WebhookVerificationError:
        return False
    return True


def standard_actions(receiver, sign):
    return {
        "sign": lambda: {"webhook-id": "msg_peer", "webhook-timestamp": timestamp, "webhook-signature": sign()},
        "verify": lambda: passes(receiver().verify, body, headers),
        "answer": lambda: receiver().endpoint_verification_response(job["challenge"]),
        "check_answer": lambda: passes(
            receiver().verify_endpoint_verification_response, job["challenge"], job["response"]
        ),
    }


def standard():
    return standard_actions(lambda: Webhook(key), lambda: Webhook(key).sign("msg_peer", now, body))


def standard_v2a():
    return standard_actions(
        lambda: WebhookAsymmetric("ep_1", [key]),
        lambda: WebhookAsymmetricSigner(key).sign("ep_1", "msg_peer", now, body),
    )


def slack():
    verifier = SignatureVerifier(key)
    return {
        "sign": lambda: {
            "x-slack-request-timestamp": timestamp,
            "x-slack-signature": verifier.generate_signature(timestamp=timestamp, body=body),
        },
        "verify": lambda: verifier.is_valid_request(body, headers),
    }


def twilio():
    validator = RequestValidator(key)
    is_json = body.startswith("{")
    form = {} if is_json else dict(parse_qsl(body, keep_blank_values=True))
    return {
        "sign": lambda: {
            "content-type": "application/json" if is_json else "application/x-www-form-urlencoded",
            "x-twilio-signature": validator.compute_signature(url, form),
        },
        "verify": lambda: validator.validate(url, body if is_json else form, headers["x-twilio-signature"]),
    }


print(json.dumps(globals()[job["sdk"]]()[job["action"]]()))
