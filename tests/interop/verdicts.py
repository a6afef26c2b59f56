"""Reads deliveries from standard input, and prints "ok" or the refusal of each one's sender's package."""

import json
import socket
import sys
from base64 import b64decode

from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from mailgun.security import SecurityGuard
from mollie.utils.webhooks.signature_validator import SignatureValidator
from paypalrestsdk.notifications import WebhookEvent

# A test must contact no host.
socket.socket.connect = None


def mailgun(key, headers, body):
    return SecurityGuard.verify_webhook(key, **json.loads(body)["signature"])


def mollie(key, headers, body):
    return SignatureValidator(key).validate_payload(body, headers["x-mollie-signature"])


def paypal(key, headers, body):
    """The package supplies only the signed text: its own check needs a chain to DigiCert."""
    text = WebhookEvent._get_expected_sig(headers["paypal-transmission-id"], headers["paypal-transmission-time"], "1", body)
    signature = b64decode(headers["paypal-transmission-sig"])
    load_pem_public_key(key.encode()).verify(signature, text.encode(), PKCS1v15(), SHA256())
    return True


def verdict(delivery):
    try:
        return "ok" if globals()[delivery["sdk"]](delivery["key"], delivery["headers"], delivery["body"]) else "refused"
    except Exception as error:
        return repr(error)


print(json.dumps([verdict(delivery) for delivery in json.load(sys.stdin.buffer)]))
