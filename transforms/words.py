"""Wording that messages share."""


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def abridged(name: str, most: int = 200) -> str:
    """A name from a record, which may be of any length, as a message can show it."""
    return name if len(name) <= most else f"{name[:most]}... ({len(name):,} characters)"
