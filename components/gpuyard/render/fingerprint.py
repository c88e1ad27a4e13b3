"""A short digest, to tell whether something has changed since the last run."""

import hashlib
import json


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def digest_of(value: object) -> str:
    """A shorter one, for names and labels."""
    return fingerprint(value)[:10]
