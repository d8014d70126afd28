"""What the API server's refusals mean."""

import json
import random

from wherry.errors import Permanent, Transient, WherryError
from wherry.resources.objects import dig


class NotFound(Permanent):
    """The server looked, and the object is not there."""


class NotServed(Transient):
    """The server does not know the kind: its CRD is absent, or the server is starting."""


class Conflict(Transient):
    """The name is taken, or the object changed since it was read."""


class Forbidden(Transient):
    """wherry's role lacks the right."""


class Expired(Transient):
    """The resourceVersion is too old to watch or page from."""


class Throttled(Transient):
    """The server has not carried the request out, and says when to come back."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__("KubernetesBusy", message)
        self.seconds = seconds


# Admission answers with any status code, 403 and 409 among them.
_REFUSALS = ("denied the request", "denied request", "exceeded quota", "is being terminated")
_LONGEST_RETRY_AFTER = 60


def translate(code: int, body: str, path: str, retry_after: str = "") -> WherryError:
    try:
        status = json.loads(body)
    except ValueError:
        status = None
    message = dig(status, "message", default=body.strip()[:200])
    if code == 429 or (code == 503 and retry_after):
        seconds = int(retry_after) if retry_after.isdecimal() else 1
        # Spread out, or all who were turned away together would come back together.
        return Throttled(message, min(seconds, _LONGEST_RETRY_AFTER) * random.uniform(1, 1.5))
    if code in (400, 413, 422) or any(words in message for words in _REFUSALS):
        return Permanent("Rejected", message)
    if code == 404 and dig(status, "details", "name"):
        return NotFound("NotFound", message)
    if code == 404:
        return NotServed("NotServed", f"the cluster does not serve {path}; is its CRD installed?")
    if code == 409:
        return Conflict("Conflict", message)
    if code == 410:
        return Expired("Expired", message)
    if code in (401, 403):
        return Forbidden("Forbidden", f"{message}; check wherry's Kubernetes permissions")
    return Transient("KubernetesUnavailable", f"Kubernetes API answered {code}: {message}")
