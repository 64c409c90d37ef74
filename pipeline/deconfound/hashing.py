"""Fingerprints and seeds. Stored results are named by these values, so they must never change."""

import hashlib
import json


def digest(*parts: object) -> str:
    """A 128-bit fingerprint of JSON values, the same in every process and on every machine."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def derive_seed(*parts: object) -> int:
    """A seed of 31 bits, which every engine and library accepts."""
    return int(digest(*parts)[:8], 16) >> 1
