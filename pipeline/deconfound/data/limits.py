"""Bounds far above real use, so that a damaged or hostile file is refused before it fills memory."""

from deconfound.errors import InputError

MAX_FIELD_CHARACTERS = 1_000_000
MAX_LINE_CHARACTERS = 16_000_000
MAX_DEPTH = 32
TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it."
MAX_ROWS = 5_000_000
MAX_FILE_BYTES = 2**30
MAX_EXPANSION = 500
"""Unpacked over packed size. Tables reach about 20, and a run of one byte 1,000."""
_HARMLESS_BYTES = 2**25


def check_size(file: str, size: int, packed: int | None = None) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{file}: holds more than the limit of 1 GiB. Split it, and name the parts' folder.")
    if packed is not None and size > max(_HARMLESS_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"{file}: unpacks to more than the limit of {MAX_EXPANSION} times its size. "
            "If it is sound, save it uncompressed, as CSV or JSON Lines."
        )


def check_rows(file: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{file}: has more than the limit of {MAX_ROWS:,} rows. Use a sample of it.")


def too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True
