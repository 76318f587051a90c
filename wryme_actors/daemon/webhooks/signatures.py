"""The two forms of signature, both HMAC-SHA256: GitHub's, and that of Standard Webhooks. No I/O.

Headers are looked up by their lower-case names.
"""

import base64
import hmac
import re
from collections.abc import Mapping


class Unproven(Exception):
    """A request does not show that it is from whoever has the secret. The text says why."""


def standard_key(secret: str) -> bytes:
    """Raises ValueError unless it is base64, after an optional `whsec_`."""
    encoded = secret.removeprefix("whsec_").rstrip("=")
    if not (key := base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)):
        raise ValueError("it is empty")
    return key


def sign(secret: str, id: str, body: bytes, now: float) -> dict[str, str]:
    """The headers of Standard Webhooks."""
    timestamp = str(int(now))
    signature = _standard(secret, id, timestamp, body)
    return {"webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": signature}


def check_standard(
    secret: str, headers: Mapping[str, str], body: bytes, now: float, tolerance: float
) -> str:
    """Returns the sender's id for the message. While it changes secrets, it signs with several."""
    id, timestamp, given = _all_of(headers, "webhook-id", "webhook-timestamp", "webhook-signature")
    expected = _standard(secret, id, timestamp, body)
    if not any(_same(expected, one) for one in given.split()):
        raise Unproven("webhook-signature does not match")
    if not (re.fullmatch("[0-9]{1,18}", timestamp) and abs(now - int(timestamp)) <= tolerance):
        raise Unproven(
            f"webhook-timestamp is not within {tolerance:g} s of now (Limits.webhook_tolerance)"
        )
    return id


def check_github(secret: str, headers: Mapping[str, str], body: bytes) -> str:
    """Returns the sender's id for the message. GitHub signs only the body."""
    given, id = _all_of(headers, "x-hub-signature-256", "x-github-delivery")
    if not _same(f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}", given):
        raise Unproven("x-hub-signature-256 does not match")
    return id


def _standard(secret: str, id: str, timestamp: str, body: bytes) -> str:
    signed = f"{id}.{timestamp}.".encode("latin-1") + body  # This gives a header's own bytes.
    return "v1," + base64.b64encode(hmac.digest(standard_key(secret), signed, "sha256")).decode()


def _all_of(headers: Mapping[str, str], *names: str) -> list[str]:
    for name in names:
        if not headers.get(name):
            raise Unproven(f"the header {name} is missing")
    return [headers[name] for name in names]


def _same(expected: str, given: str) -> bool:
    return hmac.compare_digest(expected.encode(), given.encode())
