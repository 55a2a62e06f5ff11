"""Numbers, shares and values as people read them."""

from seqbeam.schemas.errors import printable

_VALUE_CHARACTERS = 40


def number(value: int | float, digits: int = 4) -> str:
    """Integers in full, and floats to about so many digits."""
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"


def ratio(value: float) -> str:
    return f"{value:,.2f}" if value >= 0.1 else f"{value:.2g}"


def percent(part: float, whole: float = 1) -> str:
    """Never rounds to all or to nothing."""
    share = round(100 * part / whole, 9) if whole else 0
    if share in (0, 100):
        return f"{share:.0f}%"
    return "<0.1%" if share < 0.1 else ">99.9%" if share > 99.9 else f"{share:.1f}%"


def category(value: bytes) -> str:
    text = printable(value.decode(errors="backslashreplace"))
    return f"'{text[:_VALUE_CHARACTERS]}{'...' if text[_VALUE_CHARACTERS:] else ''}'"
