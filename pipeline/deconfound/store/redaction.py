"""Keeps credentials that users wrote into their settings out of stored files."""

import re
from typing import Any

_SECRET_NAME = r"(?:api[-_]?key|\btoken|[-_]token|secret|password|authorization|access[-_]key|secret[-_]key)"
_SECRET_KEY = re.compile(rf"{_SECRET_NAME}$", re.IGNORECASE)
_USER_INFO = re.compile(r"^(\w+://)[^/@\s]*:[^@\s]*@")
_SECRET_PARAMETER = re.compile(rf"^(\w+://\S*?[?&][\w-]*?{_SECRET_NAME}=)[^&]*", re.IGNORECASE)


def redact(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: "..." if _SECRET_KEY.search(str(k)) else redact(v) for k, v in value.items()}
    if isinstance(value, list):
        return [redact(item) for item in value]
    if isinstance(value, str):
        return _SECRET_PARAMETER.sub(r"\1...", _USER_INFO.sub(r"\1", value))
    return value
